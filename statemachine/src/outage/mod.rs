//! Outages: times in which a project's remote or a model's provider cannot be used. The steps that
//! need it stay queued, and use up no tries.

mod rules;

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::{AttemptId, GateName, ProjectId, State, StepKind, Task, Timestamp, limits};

/// Something outside the cluster that steps need.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Service {
    /// The project's `repo` or `handoff_repo`.
    Remote,
    /// The provider of the dev agent's model.
    Agent,
    /// The provider of the model of `[agent.fallback]`.
    Fallback,
    /// The provider of the model of one of this gate's reviewers.
    Reviewer(GateName),
}

/// What is known of a service that has failed, until a step gets through again.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Outage {
    /// The start of what the service said last, on one line.
    pub reason: Arc<str>,
    pub since: Timestamp,
    /// How many waits it has had.
    pub waits: u32,
    /// The present wait. Without one, steps may try the service again.
    pub wait: Option<OutageWait>,
}

/// A time in which no step that needs a service starts. The leader times it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct OutageWait {
    /// The attempt whose failure began it.
    pub failed: AttemptId,
    pub length_ms: u64,
    pub until: Timestamp,
}

impl State {
    /// Every service that steps are waiting for.
    pub fn outage_waits(
        &self,
    ) -> impl Iterator<Item = (&ProjectId, &Service, &Outage, OutageWait)> {
        self.outages.iter().filter_map(|((id, service), it)| Some((id, service, it, it.wait?)))
    }

    /// The service that keeps the task's step from starting, if one does.
    pub(crate) fn awaited_service(&self, task: &Task) -> Option<(Service, &Outage, OutageWait)> {
        if self.outages.is_empty() {
            return None;
        }
        let step = task.step()?;
        let services = services_of(&step.kind, self.goes_to_fallback(task));
        services.filter(|service| step.is_paid || *service == Service::Remote).find_map(|service| {
            let (outage, wait) = self.wait_for(&task.key.project, &service)?;
            Some((service, outage, wait))
        })
    }

    pub(crate) fn wait_for(
        &self,
        id: &ProjectId,
        service: &Service,
    ) -> Option<(&Outage, OutageWait)> {
        let outage = self.outages.get(&(id.clone(), service.clone()))?;
        Some((outage, outage.wait?))
    }

    /// Whether the service will have been out for long by the end of its present wait.
    pub(crate) fn is_out_for_long(&self, id: &ProjectId, service: &Service) -> bool {
        self.wait_for(id, service).is_some_and(|(outage, wait)| {
            wait.until.0.saturating_sub(outage.since.0) >= limits::LONG_OUTAGE_MS
        })
    }
}

/// The services that a step may use.
fn services_of(step: &StepKind, is_fallback: bool) -> impl Iterator<Item = Service> + use<> {
    let remote = (*step != StepKind::Publish).then_some(Service::Remote);
    remote.into_iter().chain(provider_of(step, is_fallback))
}

/// The provider that a step's agent calls, if the step can have an agent.
pub(crate) fn provider_of(step: &StepKind, is_fallback: bool) -> Option<Service> {
    match step {
        StepKind::Write | StepKind::Correct if is_fallback => Some(Service::Fallback),
        StepKind::Write | StepKind::Correct => Some(Service::Agent),
        StepKind::Gate(gate) | StepKind::GateCandidate { gate, reviews: true } => {
            Some(Service::Reviewer(gate.clone()))
        }
        _ => None,
    }
}

impl fmt::Display for Service {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Remote => f.write_str("the git remote"),
            Self::Agent => f.write_str("the agent's provider"),
            Self::Fallback => f.write_str("the fallback agent's provider"),
            Self::Reviewer(gate) => write!(f, "the provider of {gate}'s reviewer"),
        }
    }
}
