//! When a dev step goes to `[agent.fallback]` in place of the first agent.

use serde::{Deserialize, Serialize};

use crate::{AttemptId, Service, State, StepKind, Task, TaskEventKind};

/// Why the fallback agent runs a step.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum FallbackCause {
    /// The first agent's provider is out for long.
    Outage,
    /// It is the last correction that the cap allows.
    LastCorrection,
}

impl Task {
    /// Whether the attempt's work is that of `[agent.fallback]`.
    pub fn is_by_fallback(&self, attempt_id: AttemptId) -> bool {
        self.extras.as_ref().is_some_and(|extras| extras.by_fallback.contains(&attempt_id))
    }

    /// Whether its step has only to push what the fallback agent has finished.
    fn pushes_work_of_fallback(&self) -> bool {
        let held = self.held_draft().map(|held| &held.draft).filter(|draft| draft.is_finished);
        held.is_some_and(|draft| self.is_by_fallback(draft.revision.attempt_id))
            && self.step().is_some_and(|step| step.kind.is_dev())
    }

    /// Whether its step is a correction after which the gate that asked for it may ask for no other.
    pub(crate) fn is_at_last_correction(&self) -> bool {
        let asker = match &self.pending_correction {
            Some(correction) => Some(&correction.gate),
            None => self.verdicts.last().map(|verdict| &verdict.gate),
        };
        let used = asker.and_then(|gate| self.corrections.get(gate));
        self.step().is_some_and(|step| step.kind == StepKind::Correct)
            && used.zip(self.ceilings).is_some_and(|(used, it)| *used >= it.max_gate_corrections)
    }
}

impl State {
    /// Whether the task's step is the fallback agent's, or would be if it started now.
    pub(crate) fn goes_to_fallback(&self, task: &Task) -> bool {
        match task.running() {
            Some(attempt_id) => task.is_by_fallback(attempt_id),
            None => task.pushes_work_of_fallback() || self.fallback_cause(task).is_some(),
        }
    }

    /// Why the task's queued step would go to the fallback agent now, if it would.
    pub(crate) fn fallback_cause(&self, task: &Task) -> Option<FallbackCause> {
        task.step().filter(|step| step.kind.is_dev() && step.is_paid)?;
        self.config_of_step(task).agent.as_ref()?.fallback.as_ref()?;
        let is_out = |service| self.is_out_for_long(&task.key.project, &service);
        match (is_out(Service::Agent), is_out(Service::Fallback)) {
            (_, true) => None,
            _ if task.is_at_last_correction() => Some(FallbackCause::LastCorrection),
            (true, false) => Some(FallbackCause::Outage),
            (false, false) => None,
        }
    }

    /// Notes whose work a new attempt is. One that only pushes finished work stands for its writer.
    pub(crate) fn note_writer(
        &self,
        task: &mut Task,
        attempt_id: AttemptId,
        cause: Option<FallbackCause>,
    ) {
        if cause.is_some() || task.pushes_work_of_fallback() {
            task.extras().by_fallback.push(attempt_id);
        }
        cause.into_iter().for_each(|cause| task.record(self.now, TaskEventKind::Fallback(cause)));
    }
}
