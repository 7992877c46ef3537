//! Who may call the cluster. The state holds the hash of each token, and never the token.

mod rules;

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::{Actor, State, Timestamp, TokenHash};

/// What an access token allows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Role {
    Viewer,
    /// A worker's role. It can act only as the worker that has the token's name.
    Worker,
    Operator,
}

/// The name, the role and the hash of an access token.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Grant {
    pub name: Actor,
    pub role: Role,
    pub hash: TokenHash,
}

/// An access token's row.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct AccessToken {
    pub grant: Grant,
    pub created: Timestamp,
    /// Whether it was revoked. The row stays, so that a replica's file of first tokens cannot bring
    /// the token back.
    pub revoked: bool,
}

impl State {
    pub fn access_token(&self, hash: &TokenHash) -> Option<&AccessToken> {
        self.access_tokens.get(hash)
    }

    /// Every access token, including the revoked ones.
    pub fn access_tokens(&self) -> impl Iterator<Item = &AccessToken> {
        self.access_tokens.values()
    }
}

impl Role {
    /// The role with this name, in any letter case.
    pub fn named(word: &str) -> Option<Self> {
        let all = [Self::Viewer, Self::Worker, Self::Operator];
        all.into_iter().find(|role| role.to_string().eq_ignore_ascii_case(word))
    }
}

impl fmt::Display for Role {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Viewer => "viewer",
            Self::Worker => "worker",
            Self::Operator => "operator",
        })
    }
}
