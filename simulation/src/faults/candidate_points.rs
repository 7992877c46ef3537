//! The moments in the life of a candidate at which a fault can be injected. Each follows one attempt.

use gateraft_statemachine::{AttemptId, Stage, State, StepKind, Way};

use crate::world::World;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum CandidatePoint {
    /// A worker is putting changes on the base.
    Building,
    /// Their commits are in the log.
    Built,
    /// A gate runs on a candidate.
    Gating,
    /// A gate runs on a part of one that has failed.
    Splitting,
    /// A candidate's verdict is in the log.
    Judged,
    /// The landing of a candidate is in the log, and its worker has not been told.
    Landing,
    /// The base holds the candidate, and the worker has not reported it.
    Pushed,
    /// The change that a candidate has failed for is gated by itself.
    Suspected,
    /// A worker looks for the commit that it clashes with.
    FindingClash,
}

impl CandidatePoint {
    pub const ALL: [Self; 9] = [
        Self::Building,
        Self::Built,
        Self::Gating,
        Self::Splitting,
        Self::Judged,
        Self::Landing,
        Self::Pushed,
        Self::Suspected,
        Self::FindingClash,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::Building => "building",
            Self::Built => "built",
            Self::Gating => "gating",
            Self::Splitting => "splitting",
            Self::Judged => "judged",
            Self::Landing => "candidate-landing",
            Self::Pushed => "candidate-pushed",
            Self::Suspected => "suspected",
            Self::FindingClash => "finding-clash",
        }
    }

    /// Whether this running attempt is one that can reach the point.
    pub(super) fn is_of(self, state: &State, attempt_id: AttemptId) -> bool {
        let task = state.running(attempt_id).and_then(|running| state.active_task(&running.task));
        let Some((task, step)) = task.and_then(|task| Some((task, &task.step()?.kind))) else {
            return false;
        };
        let mut links = state.line_of(task).into_iter().flat_map(|line| &line.links);
        let is_gating = matches!(step, StepKind::GateCandidate { .. });
        match self {
            Self::Building | Self::Built => *step == StepKind::BuildCandidate,
            Self::Gating | Self::Judged => is_gating,
            Self::Splitting => is_gating && links.any(|link| link.stage == Stage::Failed),
            Self::Landing | Self::Pushed => state.lands_candidate(task),
            Self::Suspected => step.is_gate() && task.merge.iter().any(|it| it.way == Way::Suspect),
            Self::FindingClash => matches!(step, StepKind::FindClash { .. }),
        }
    }

    /// Whether the attempt is at this point. `is_held` says that the leader is held just before it
    /// delivers the attempt.
    pub(super) fn is_reached(self, world: &World, attempt_id: AttemptId, is_held: bool) -> bool {
        let running = world.history.state().running(attempt_id);
        match self {
            Self::Built | Self::Judged => world.history.answer(attempt_id).is_some(),
            Self::Landing => is_held,
            Self::Pushed => running.is_some_and(|it| world.observed.landed.contains_key(&it.task)),
            _ => running.is_some() && world.observed.started.contains(&attempt_id),
        }
    }
}
