//! The rows of `gate_states` and of the gate registry.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::{
    AttemptId, CheckName, GateName, LastSuspension, Reason, State, StepKind, TaskKey, Timestamp,
    WorkerId,
};

/// A row of `gate_states`: a gate cycle that is under way. A task has at most one, so the table is
/// keyed by the task alone.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct GateState {
    /// The gate that is running, or whose verdict led to the pending step.
    pub gate: GateName,
    pub since: Timestamp,
    pub step: GateStep,
}

/// How far a gate cycle has got.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum GateStep {
    /// The gate is running. `subagent` names the running check, and no rule reads it.
    InProgress {
        #[serde(rename = "token")]
        attempt_id: AttemptId,
        subagent: Option<CheckName>,
    },
    /// The next step waits for a worker or an agent.
    DispatchPending { next_action: Action },
}

/// A step, with all that a worker needs to know to run it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Action {
    Write,
    Correct(Arc<Correction>),
    RunGate(GateName),
    Publish,
    Rebase,
    Merge,
    BuildCandidate,
    GateCandidate { gate: GateName, reviews: bool },
    FindClash { gate: GateName, has_agent: bool },
}

/// A request to the dev agent to change its work.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Correction {
    /// The gate that asked for it, or else [`GateName::user`] or [`GateName::merge`].
    pub gate: GateName,
    /// Who asked for it, in short.
    pub reason: Reason,
    /// What to correct: the findings, the person's comment or the conflict.
    pub diagnosis: Reason,
    /// Whether the agent starts from the work merged with the base's present tip, including the
    /// conflicts.
    pub rebases: bool,
}

/// An entry of the gate registry: a step and its one owner.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct RegistryEntry {
    pub task: TaskKey,
    pub worker: WorkerId,
    pub action: Action,
    #[serde(rename = "wait")]
    pub last_suspension: LastSuspension,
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
            Self::BuildCandidate => StepKind::BuildCandidate,
            Self::GateCandidate { gate, reviews } => {
                StepKind::GateCandidate { gate: gate.clone(), reviews: *reviews }
            }
            Self::FindClash { gate, has_agent } => {
                StepKind::FindClash { gate: gate.clone(), has_agent: *has_agent }
            }
        }
    }

    /// The action of a step that belongs to no gate's cycle, and so has no row in `gate_states`.
    pub(crate) fn without_row(step: StepKind) -> Option<Self> {
        Some(match step {
            StepKind::Correct | StepKind::Gate(_) => return None,
            StepKind::Write => Self::Write,
            StepKind::Publish => Self::Publish,
            StepKind::Rebase => Self::Rebase,
            StepKind::Merge => Self::Merge,
            StepKind::BuildCandidate => Self::BuildCandidate,
            StepKind::GateCandidate { gate, reviews } => Self::GateCandidate { gate, reviews },
            StepKind::FindClash { gate, has_agent } => Self::FindClash { gate, has_agent },
        })
    }

    /// Whether the step puts the work on the base's tip or, in a stack, on the work below.
    pub fn starts_on_tip(&self) -> bool {
        match self {
            Self::Correct(correction) => correction.rebases,
            _ => matches!(self, Self::Write | Self::Rebase),
        }
    }

    /// The gate whose cycle this step belongs to, if any.
    pub(crate) fn gate(&self) -> Option<&GateName> {
        match self {
            Self::Correct(correction) => Some(&correction.gate),
            Self::RunGate(gate) => Some(gate),
            _ => None,
        }
    }
}

impl State {
    /// A correction as the format in force stores it.
    pub(crate) fn correction(
        &self,
        gate: GateName,
        reason: Reason,
        diagnosis: Reason,
    ) -> Arc<Correction> {
        let rebases = gate == GateName::merge();
        let [reason, diagnosis] = [reason, diagnosis].map(|each| self.reason_to_store(each));
        Arc::new(Correction { gate, reason, diagnosis, rebases })
    }
}
