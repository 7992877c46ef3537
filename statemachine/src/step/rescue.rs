//! Taking a step back from an owner that is gone.

use crate::{
    Action, EventKind, Origin, Outcome, Place, Rejection, Reply, RescueCause, State, Step, Task,
    Token, WorkerId, limits,
};

impl State {
    pub(super) fn rescue(
        &mut self,
        token: Token,
        cause: RescueCause,
        seen_in_term: u64,
        entry_term: u64,
    ) -> Outcome {
        // A later leader has given every worker a new lease, so an older silence proves nothing.
        if seen_in_term != entry_term {
            return Err(Rejection::outdated("the rescue is from another term"));
        }
        let (mut task, step, action, owner) = self.owned_step(token)?;
        if cause == RescueCause::Replaced && self.worker(&owner).is_some() {
            return Err(Rejection::outdated("the owner was not replaced"));
        }
        let (kind, rescues) = (step.kind.clone(), step.rescues + 1);
        task.record(self.now, EventKind::Rescued { step: kind.clone(), worker: owner.name, cause });
        if rescues >= limits::RESCUES_PER_STEP {
            let reason =
                format!("{kind} lost its worker {rescues} times, and may be what kills it");
            self.block(&mut task, Origin::Infra, reason);
        } else {
            let step = Step { place: Place::Queued, rescues, ..step };
            self.await_dispatch(&mut task, step, action, None);
        }
        self.store(task);
        Ok(Reply::Done)
    }

    /// Queues a step that its worker gave up in good order. This does not count as a rescue.
    pub(super) fn hand_back(&mut self, token: Token) -> Result<(), Rejection> {
        let (mut task, step, action, owner) = self.owned_step(token)?;
        task.record(
            self.now,
            EventKind::HandedBack { step: step.kind.clone(), worker: owner.name },
        );
        self.await_dispatch(&mut task, Step { place: Place::Queued, ..step }, action, None);
        self.store(task);
        Ok(())
    }

    fn owned_step(&self, token: Token) -> Result<(Task, Step, Action, WorkerId), Rejection> {
        let ended = || Rejection::outdated("the attempt has ended");
        let running = self.running(token).ok_or_else(ended)?;
        let task = self.edit(&running.task)?;
        let step = task.step().ok_or_else(ended)?.clone();
        Ok((task, step, running.action.clone(), running.worker.clone()))
    }
}
