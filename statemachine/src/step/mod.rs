//! A task's steps, and the attempts at them.

mod assign;
mod failure;
mod ready;
mod report;
mod rescue;
mod spend;
pub(crate) mod suspension;

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::{AttemptId, GateName, Money, Status, Timestamp, WorkerName};

/// The piece of work that a task is at.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Step {
    pub kind: StepKind,
    /// Whether it runs the dev agent or a reviewer, so that budgets apply to it.
    pub is_paid: bool,
    #[serde(rename = "place")]
    pub state: StepState,
    /// How many of its attempts have ended in [`crate::Failure::Infra`].
    pub failures: u32,
    /// How often it was taken back from a worker that was gone.
    pub rescues: u32,
    /// How often its agent has crashed.
    pub crashes: u32,
    /// How often the forge or an outage has put it off. That never blocks a task.
    #[serde(default)]
    pub postponements: u32,
}

/// What a step does.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum StepKind {
    /// The dev agent writes the change.
    Write,
    /// The dev agent corrects work that was sent back.
    Correct,
    Gate(GateName),
    /// Opens or updates the pull request, or reads a submitted one for the first time.
    Publish,
    /// Moves the work to the base's present tip.
    Rebase,
    /// Puts the change on the base, alone or as the last of a candidate. In the merge line, this step
    /// is queued whenever the task has no other, and waits for the task's turn.
    Merge,
    /// Puts this change and the next in line on the chain of their merge line.
    BuildCandidate,
    /// Runs a gate on the candidate that ends with this change. Its reviewers run only with `reviews`.
    GateCandidate {
        gate: GateName,
        reviews: bool,
    },
    /// Looks for the commit of the base that makes the change fail this gate.
    FindClash {
        gate: GateName,
        has_agent: bool,
    },
}

/// Whether a step is delayed, queued or running.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum StepState {
    /// It waits before its next try, because the attempt `failed` reached no result. The leader
    /// times the delay on its monotonic clock.
    Delayed {
        failed: AttemptId,
        since: Timestamp,
        delay_ms: u64,
    },
    Queued,
    Running(AttemptId),
}

/// One try at a step, on one worker.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Attempt {
    #[serde(rename = "token")]
    pub attempt_id: AttemptId,
    pub step: StepKind,
    pub worker: WorkerName,
    pub started: Timestamp,
    /// The cost that its agents have reported, if any.
    pub cost: Option<Money>,
    /// Whether its agents may have spent more than `cost`.
    pub cost_is_partial: bool,
    /// How it ended. It is absent while the attempt owns its step.
    pub ending: Option<Ending>,
    /// The least that it counts as, since it has ended and its whole cost is unknown.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub assumed_cost: Option<Money>,
}

/// How an attempt ended. An accepted result is stored with its answer, which any retry of the
/// report gets again.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Ending {
    Verdict(Answer),
    Revision(Answer),
    Merge(Answer),
    PullRequest(Answer),
    Failure(Answer),
    /// Its step was taken from it before it had a result.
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

    /// The gate whose checks the step runs, on whichever commit.
    pub fn gate(&self) -> Option<&GateName> {
        match self {
            Self::Gate(gate) | Self::GateCandidate { gate, .. } | Self::FindClash { gate, .. } => {
                Some(gate)
            }
            _ => None,
        }
    }

    /// The step as a noun, such as "the gate qa".
    pub(crate) fn in_words(&self) -> String {
        match self {
            Self::Write => "the agent".into(),
            Self::Correct => "the agent's correction".into(),
            Self::Gate(gate) => format!("the gate {gate}"),
            Self::Publish => "the update of its pull request".into(),
            Self::Rebase => "the move to a newer base".into(),
            Self::Merge => "the merge".into(),
            Self::BuildCandidate => "the build of a candidate".into(),
            Self::GateCandidate { gate, .. } => format!("the gate {gate} on a candidate"),
            Self::FindClash { .. } => "the search for what it clashes with".into(),
        }
    }

    /// Whether the step builds or gates a candidate.
    pub fn is_for_candidate(&self) -> bool {
        matches!(self, Self::BuildCandidate | Self::GateCandidate { .. })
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
            Self::BuildCandidate => f.write_str("build_candidate"),
            Self::GateCandidate { gate, .. } => write!(f, "gate_candidate_{gate}"),
            Self::FindClash { .. } => f.write_str("find_clash"),
        }
    }
}
