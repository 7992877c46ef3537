//! A running step that stands still: for a person's permission, or for a model's rate limit.
//!
//! This is part of the step's entry in the gate registry. So it outlives a leader, and whatever
//! takes the step from its owner makes the request void.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::{CheckName, Invalid, Running, State, Task, Timestamp};

/// An attempt has one wait at a time. Its worker numbers them, so a late repeat changes nothing.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Wait {
    pub number: u32,
    pub stage: WaitStage,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum WaitStage {
    #[default]
    Over,
    Open(Suspension),
    Answered {
        allowed: bool,
    },
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Suspension {
    /// The reviewer that waits. The dev agent has none.
    pub check: Option<CheckName>,
    pub since: Timestamp,
    pub cause: WaitCause,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum WaitCause {
    /// What the agent wants to do, in its own words.
    Permission(Arc<str>),
    RateLimit {
        reason: Arc<str>,
        wait_ms: u64,
    },
}

/// Names one request for a permission, such as `17-2`: the attempt, and the number of its wait.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ApprovalId {
    pub attempt: u64,
    pub number: u32,
}

impl WaitCause {
    pub fn text(&self) -> &str {
        match self {
            Self::Permission(text) | Self::RateLimit { reason: text, .. } => text,
        }
    }
}

impl Running {
    pub fn suspension(&self) -> Option<&Suspension> {
        match &self.wait.stage {
            WaitStage::Open(suspension) => Some(suspension),
            WaitStage::Over | WaitStage::Answered { .. } => None,
        }
    }
}

impl State {
    pub fn suspension(&self, task: &Task) -> Option<&Suspension> {
        self.running(task.running()?)?.suspension()
    }

    /// The requests that wait for a person, in the order of their attempts.
    pub fn approvals(&self) -> impl Iterator<Item = (ApprovalId, &Running, &Suspension)> {
        self.registry().filter_map(|(token, running)| {
            let id = ApprovalId { attempt: token.sequence, number: running.wait.number };
            let suspension = running.suspension()?;
            matches!(suspension.cause, WaitCause::Permission(_))
                .then_some((id, running, suspension))
        })
    }
}

impl fmt::Display for ApprovalId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{}", self.attempt, self.number)
    }
}

impl FromStr for ApprovalId {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let parse = |(attempt, number): (&str, &str)| {
            Some(Self { attempt: attempt.parse().ok()?, number: number.parse().ok()? })
        };
        let cause = "must be an id from `gateraft approval list`, such as 17-1";
        text.split_once('-').and_then(parse).ok_or_else(|| Invalid::new("approval", cause))
    }
}
