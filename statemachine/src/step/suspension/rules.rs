//! Suspending a running step, and letting it go on. It stays the same attempt, on the same worker.

use gateraft_guards::{guard, planted};

use crate::{
    AttemptId, CheckName, GateStep, LastSuspension, Outcome, PermissionId, Rejection, Reply, State,
    Suspension, SuspensionCause, SuspensionStage, TaskEventKind, TaskKey,
};

/// How much of a suspension's text goes into the task's history.
const EVENT_CHARS: usize = 200;

impl State {
    pub(crate) fn suspend(
        &mut self,
        key: &TaskKey,
        attempt_id: AttemptId,
        number: u32,
        check: Option<CheckName>,
        cause: SuspensionCause,
    ) -> Outcome {
        if number <= self.last_suspension(key, attempt_id)?.number && guard!("suspension-in-order")
        {
            return Ok(Reply::Done);
        }
        let row = self.gate_states.get_mut(key).map(|row| &mut row.step);
        if let (Some(GateStep::InProgress { subagent, .. }), Some(_)) = (row, &check) {
            subagent.clone_from(&check);
        }
        let text = cause.text().chars().take(EVENT_CHARS).collect();
        let event = match cause {
            SuspensionCause::Permission(_) => {
                let id = PermissionId { attempt: attempt_id.sequence, number };
                TaskEventKind::PermissionAsked { id, request: text }
            }
            SuspensionCause::RateLimit { wait_ms, .. } => {
                TaskEventKind::RateLimited { reason: text, wait_ms }
            }
        };
        let stage = SuspensionStage::Open(Suspension { check, since: self.now, cause });
        self.set_suspension(attempt_id, LastSuspension { number, stage }, Some(event))
    }

    /// Ends a suspension for the worker, because its time has passed or the agent has dropped its
    /// request.
    pub(crate) fn end_wait(
        &mut self,
        key: &TaskKey,
        attempt_id: AttemptId,
        number: u32,
    ) -> Outcome {
        let last = self.last_suspension(key, attempt_id)?;
        if number < last.number {
            return Ok(Reply::Done);
        }
        let event =
            matches!(last.stage, SuspensionStage::Open(_)).then_some(TaskEventKind::Resumed);
        self.set_suspension(
            attempt_id,
            LastSuspension { number, stage: SuspensionStage::Over },
            event,
        )
    }

    pub(crate) fn answer_permission(&mut self, id: PermissionId, allowed: bool) -> Outcome {
        let attempt_id =
            self.incarnation.map(|cluster| AttemptId { cluster, sequence: id.attempt });
        let is_asking = |attempt_id: &AttemptId| {
            let running = self.running(*attempt_id).filter(|running| {
                running.last_suspension.number == id.number || planted!("answer-for-its-request")
            });
            let cause = running.and_then(|running| running.suspension()).map(|s| &s.cause);
            matches!(cause, Some(SuspensionCause::Permission(_)))
        };
        let attempt_id = attempt_id.filter(is_asking).ok_or(Rejection::NoSuchPermission(id))?;
        let suspension =
            LastSuspension { number: id.number, stage: SuspensionStage::Answered { allowed } };
        self.set_suspension(
            attempt_id,
            suspension,
            Some(TaskEventKind::PermissionAnswered { id, allowed }),
        )
    }

    /// The attempt's latest suspension. It is refused unless the attempt still owns the task's
    /// step.
    pub fn last_suspension(
        &self,
        key: &TaskKey,
        attempt_id: AttemptId,
    ) -> Result<&LastSuspension, Rejection> {
        let running = self.running(attempt_id).filter(|running| running.task == *key);
        let stale = || Rejection::StaleAttempt { task: key.clone(), attempt_id };
        running.map(|running| &running.last_suspension).ok_or_else(stale)
    }

    fn set_suspension(
        &mut self,
        attempt_id: AttemptId,
        suspension: LastSuspension,
        event: Option<TaskEventKind>,
    ) -> Outcome {
        let mut task = self.edit(&self.registry[&attempt_id].task)?;
        self.registry[&attempt_id].last_suspension = suspension;
        event.into_iter().for_each(|event| task.record(self.now, event));
        self.store(task);
        Ok(Reply::Done)
    }
}
