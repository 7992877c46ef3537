//! The rows of `gate_states` and of the gate registry.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::{
    CheckName, CommitId, GateName, Pipeline, StepKind, TaskKey, Timestamp, Token, Verdict, Wait,
    WorkerId,
};

/// A gate cycle in flight. A task has at most one, so the table is keyed by the task alone.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct GateState {
    /// The gate that is running, or whose verdict led to the pending step.
    pub gate: GateName,
    pub since: Timestamp,
    pub step: GateStep,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum GateStep {
    /// `subagent` names the running check, for diagnosis only.
    InProgress {
        token: Token,
        subagent: Option<CheckName>,
    },
    DispatchPending {
        next_action: Action,
    },
}

/// A step together with all that its call needs.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Action {
    Write,
    Correct(Arc<Correction>),
    RunGate(GateName),
    Publish,
    Rebase,
    Merge,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Correction {
    /// [`GateName::user`] or [`GateName::merge`] if no gate asked for it.
    pub gate: GateName,
    pub reason: String,
    pub diagnosis: String,
    /// The agent starts from the work merged with the base's present tip, conflicts and all.
    pub rebases: bool,
}

/// An entry of the gate registry: a step and its one owner.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Running {
    pub task: TaskKey,
    pub worker: WorkerId,
    pub action: Action,
    pub wait: Wait,
}

impl Action {
    pub fn kind(&self) -> StepKind {
        match self {
            Self::Write => StepKind::Write,
            Self::Correct(_) => StepKind::Correct,
            Self::RunGate(gate) => StepKind::Gate(gate.clone()),
            Self::Publish => StepKind::Publish,
            Self::Rebase => StepKind::Rebase,
            Self::Merge => StepKind::Merge,
        }
    }

    pub(crate) fn gate(&self) -> Option<&GateName> {
        match self {
            Self::Write | Self::Publish | Self::Rebase | Self::Merge => None,
            Self::Correct(correction) => Some(&correction.gate),
            Self::RunGate(gate) => Some(gate),
        }
    }
}

impl Correction {
    pub(crate) fn from_verdict(verdict: &Verdict) -> Self {
        let findings: Vec<String> = verdict.findings.iter().map(ToString::to_string).collect();
        Self {
            gate: verdict.gate.clone(),
            reason: verdict.summary(),
            diagnosis: findings.join("\n\n"),
            rebases: false,
        }
    }

    pub(crate) fn from_person(commit: &CommitId, comment: &str) -> Self {
        let reason = format!("a person asked for changes to {}", commit.short());
        Self { gate: GateName::user(), reason, diagnosis: comment.into(), rebases: false }
    }

    pub(crate) fn from_conflict(pipeline: &Pipeline, diagnosis: String) -> Self {
        let reason = format!("the change conflicts with what is now on {}", pipeline.base);
        Self { gate: GateName::merge(), reason, diagnosis, rebases: true }
    }
}
