//! Suspensions: a running step's wait for a person's permission, or for a model's rate limit to
//! end.
//!
//! A suspension is part of the step's entry in the gate registry. So it survives a change of
//! leader, and it ends when the step is taken from its owner.

mod rules;

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::{CheckName, Invalid, RegistryEntry, State, Task, Timestamp};

/// An attempt's latest suspension. It has one at a time, and its worker numbers them, so that a
/// late repeat changes nothing.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct LastSuspension {
    pub number: u32,
    pub stage: SuspensionStage,
}

/// How far a suspension has got.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum SuspensionStage {
    /// It has ended, or the attempt has had none.
    #[default]
    Over,
    Open(Suspension),
    /// A person has answered the permission request.
    Answered {
        allowed: bool,
    },
}

/// A suspension that is open.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Suspension {
    /// The reviewer that waits, or `None` for the dev agent.
    pub check: Option<CheckName>,
    pub since: Timestamp,
    pub cause: SuspensionCause,
}

/// What a suspended step waits for.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum SuspensionCause {
    /// A person's permission. The text is what the agent wants to do, in its own words.
    Permission(Arc<str>),
    RateLimit {
        reason: Arc<str>,
        wait_ms: u64,
    },
}

/// The id of a permission request, such as `17-2`: the attempt's sequence number, and the number of
/// its suspension.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PermissionId {
    pub attempt: u64,
    pub number: u32,
}

impl SuspensionCause {
    /// The agent's request, or the reason for the rate limit.
    pub fn text(&self) -> &str {
        match self {
            Self::Permission(text) | Self::RateLimit { reason: text, .. } => text,
        }
    }
}

impl RegistryEntry {
    /// The attempt's open suspension, if it has one.
    pub fn suspension(&self) -> Option<&Suspension> {
        match &self.last_suspension.stage {
            SuspensionStage::Open(suspension) => Some(suspension),
            SuspensionStage::Over | SuspensionStage::Answered { .. } => None,
        }
    }
}

impl State {
    /// The open suspension of the task's running step, if it has one.
    pub fn suspension(&self, task: &Task) -> Option<&Suspension> {
        self.running(task.running()?)?.suspension()
    }

    /// The requests that wait for a person, in the order of their attempts.
    pub fn permission_requests(
        &self,
    ) -> impl Iterator<Item = (PermissionId, &RegistryEntry, &Suspension)> {
        self.registry().filter_map(|(attempt_id, running)| {
            let id = PermissionId {
                attempt: attempt_id.sequence,
                number: running.last_suspension.number,
            };
            let suspension = running.suspension()?;
            matches!(suspension.cause, SuspensionCause::Permission(_))
                .then_some((id, running, suspension))
        })
    }
}

impl fmt::Display for PermissionId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{}", self.attempt, self.number)
    }
}

impl FromStr for PermissionId {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let parse = |(attempt, number): (&str, &str)| {
            Some(Self { attempt: attempt.parse().ok()?, number: number.parse().ok()? })
        };
        let cause = "must be an id from `gateraft approval list`, such as 17-1";
        text.split_once('-').and_then(parse).ok_or_else(|| Invalid::new("approval", cause))
    }
}
