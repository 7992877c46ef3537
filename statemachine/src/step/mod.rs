//! A task's steps, and the attempts at them.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::{GateName, Money, Status, Timestamp, Token, WorkerName};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Step {
    pub kind: StepKind,
    /// Whether it runs the dev agent or a reviewer, so that budgets apply to it.
    pub is_paid: bool,
    pub place: Place,
    pub failures: u32,
    pub rescues: u32,
    pub crashes: u32,
    /// How often GitHub has put it off. That never blocks a task.
    #[serde(default)]
    pub postponements: u32,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum StepKind {
    Write,
    Correct,
    Gate(GateName),
    /// Opens or updates the pull request, or takes the first look at a submitted one.
    Publish,
    /// Moves the work to the base's present tip.
    Rebase,
    Merge,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Place {
    /// The attempt `failed` reached no result. The leader times the delay on its monotonic clock.
    Delayed {
        failed: Token,
        since: Timestamp,
        delay_ms: u64,
    },
    Queued,
    Running(Token),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Attempt {
    pub token: Token,
    pub step: StepKind,
    pub worker: WorkerName,
    pub started: Timestamp,
    /// What its agents reported, if they did.
    pub cost: Option<Money>,
    /// Whether they may have spent more since.
    pub cost_is_partial: bool,
    pub ending: Option<Ending>,
}

/// How an attempt ended. An accepted result keeps its answer, for any retry however late.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Ending {
    Verdict(Answer),
    Revision(Answer),
    Merge(Answer),
    PullRequest(Answer),
    Failure(Answer),
    Superseded,
}

/// Where an accepted result left the task.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Answer {
    pub status: Status,
    pub next_action: Option<StepKind>,
}

impl StepKind {
    /// Whether the step runs the dev agent.
    pub fn is_dev(&self) -> bool {
        matches!(self, Self::Write | Self::Correct)
    }

    pub fn is_gate(&self) -> bool {
        matches!(self, Self::Gate(_))
    }
}

impl fmt::Display for StepKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Write => f.write_str("write"),
            Self::Correct => f.write_str("correct"),
            Self::Gate(gate) => write!(f, "run_{gate}"),
            Self::Publish => f.write_str("publish"),
            Self::Rebase => f.write_str("rebase"),
            Self::Merge => f.write_str("merge"),
        }
    }
}
