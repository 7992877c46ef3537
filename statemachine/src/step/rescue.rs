//! Taking a step back from an owner that is gone.

use gateraft_guards::guard;

use crate::{
    Action, AttemptId, Outcome, Reason, Rejection, Reply, RescueCause, State, Step, StepState,
    Task, TaskEventKind, WorkerId, limits,
};

impl State {
    /// Queues an attempt's step again, or blocks its task if the step was rescued too often.
    pub(crate) fn rescue(
        &mut self,
        attempt_id: AttemptId,
        cause: RescueCause,
        seen_in_term: u64,
        entry_term: u64,
    ) -> Outcome {
        // A later leader has given every worker a new lease, so an older silence proves nothing.
        if seen_in_term != entry_term && guard!("rescue-in-its-term") {
            return Err(Rejection::outdated("the rescue is from another term"));
        }
        let (mut task, step, action, owner) = self.owned_step(attempt_id)?;
        if cause == RescueCause::Replaced
            && self.worker(&owner).is_some()
            && guard!("rescue-only-replaced")
        {
            return Err(Rejection::outdated("the owner was not replaced"));
        }
        let (kind, rescues) = (step.kind.clone(), step.rescues + 1);
        task.record(
            self.now,
            TaskEventKind::Rescued { step: kind.clone(), worker: owner.name, cause },
        );
        if rescues >= limits::RESCUES_PER_STEP && guard!("rescues-of-a-step") {
            let reason = Reason::WorkersKeptDying { step: kind, rescues };
            self.give_up(&mut task, reason);
        } else {
            let step = Step { state: StepState::Queued, rescues, ..step };
            self.await_dispatch(&mut task, step, action, None);
        }
        self.store(task);
        Ok(Reply::Done)
    }

    /// Queues a step again that its worker gave up, or that a restore took from it. This does not
    /// count as a rescue.
    pub(crate) fn hand_back(&mut self, attempt_id: AttemptId) -> Result<(), Rejection> {
        let (mut task, step, action, owner) = self.owned_step(attempt_id)?;
        task.record(
            self.now,
            TaskEventKind::HandedBack { step: step.kind.clone(), worker: owner.name },
        );
        self.await_dispatch(&mut task, Step { state: StepState::Queued, ..step }, action, None);
        self.store(task);
        Ok(())
    }

    /// The task, step, action and worker of an attempt that is about to lose its step.
    fn owned_step(
        &self,
        attempt_id: AttemptId,
    ) -> Result<(Task, Step, Action, WorkerId), Rejection> {
        let ended = || Rejection::outdated("the attempt has ended");
        let running = self.running(attempt_id).ok_or_else(ended)?;
        let mut task = self.edit(&running.task)?;
        if guard!("note-unheard") {
            self.note_unheard(&mut task);
        }
        let step = task.step().ok_or_else(ended)?.clone();
        Ok((task, step, running.action.clone(), running.worker.clone()))
    }
}
