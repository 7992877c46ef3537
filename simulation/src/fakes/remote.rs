//! The fake git remote that every project shares. The base branch has a straight history.

use std::collections::{BTreeMap, BTreeSet};

pub struct Remote {
    /// Attempts' refs and tasks' branches, each with its commit.
    pub refs: BTreeMap<String, String>,
    /// Refs that an attempt pushed after it had lost its step.
    pub late_refs: BTreeSet<String>,
    /// The commits of the base branch, oldest first.
    pub base: Vec<String>,
    /// For each landing commit, the commit whose tree it has.
    pub trees: BTreeMap<String, String>,
    /// For each commit, the commit of the base that it was made on.
    pub parents: BTreeMap<String, String>,
    /// The time until which it cannot be reached.
    pub away_until: u64,
}

/// The failures of the remote that a worker can tell from any other.
#[derive(Debug, thiserror::Error)]
pub(super) enum RemoteError {
    #[error("the remote is away")]
    Away,
    #[error("the remote refuses the push")]
    Refuses,
}

impl Remote {
    pub fn new() -> Self {
        let mut remote = Self {
            refs: BTreeMap::new(),
            late_refs: BTreeSet::new(),
            base: Vec::new(),
            trees: BTreeMap::new(),
            parents: BTreeMap::new(),
            away_until: 0,
        };
        remote.push_by_hand();
        remote
    }

    pub fn tip(&self) -> String {
        self.base.last().cloned().unwrap_or_default()
    }

    pub fn push_by_hand(&mut self) {
        self.base.push(format!("b{:09}{:030}", self.base.len(), 0));
    }
}
