//! Giving a pending step to a worker.

use crate::index::Change;
use crate::{
    Action, Attempt, EventKind, GateState, GateStep, Outcome, Phase, Place, Rejection, Reply,
    Running, State, Task, TaskKey, Token, Wait, WorkerId,
};

impl State {
    /// Replaces `dispatch_pending` with a registry entry, and for a gate with `in_progress`.
    /// A second assignment of the same step finds nothing pending, so the step takes effect once.
    pub(super) fn assign(&mut self, key: &TaskKey, worker: WorkerId) -> Outcome {
        let mut task = self.edit(key)?;
        let cluster = self.incarnation.ok_or(Rejection::outdated("the cluster is not founded"))?;
        let action = self.queued_action(&task).ok_or(Rejection::outdated("no step is queued"))?;
        if self.free_slots(&worker) == 0 {
            return Err(Rejection::outdated("the worker has no free slot"));
        }
        if self.hindrance(&task).is_some() {
            return Err(Rejection::outdated("the step is held back"));
        }
        let needed = self.labels_needed(&task);
        if !self.worker(&worker).is_some_and(|worker| needed.is_subset(&worker.labels)) {
            return Err(Rejection::outdated("the worker lacks a label"));
        }

        let adopts = task.adopts_when_claimed();
        if task.needs_agent() {
            self.claim(&mut task);
        }
        if adopts {
            self.adopt_pipeline(&mut task);
        }
        self.last_token_sequence += 1;
        let token = Token { cluster, sequence: self.last_token_sequence };
        let step = action.kind();
        match &action {
            Action::RunGate(gate) => {
                let step = GateStep::InProgress { token, subagent: None };
                let row = GateState { gate: gate.clone(), since: self.now, step };
                self.gate_states.insert(key.clone(), row);
            }
            _ => drop(self.gate_states.remove(key)),
        }
        set_place(&mut task, Place::Running(token));
        task.attempts.push(Attempt {
            token,
            step: step.clone(),
            worker: worker.name.clone(),
            started: self.now,
            cost: None,
            cost_is_partial: false,
            ending: None,
        });
        task.record(self.now, EventKind::Assigned { step, worker: worker.name.clone(), token });
        let running = Running { task: key.clone(), worker, action, wait: Wait::default() };
        self.change_worker(&running.worker, |state| {
            state.index.update_running(Change::Add, token, &running);
        });
        self.registry.insert(token, running);
        self.store(task);
        Ok(Reply::Assigned(token))
    }

    pub(super) fn end_delay(&mut self, key: &TaskKey, failed: Token) -> Outcome {
        let mut task = self.edit(key)?;
        match task.step().map(|step| step.place) {
            Some(Place::Delayed { failed: last, .. }) if last == failed => {}
            _ => return Err(Rejection::outdated("the step is not delayed")),
        }
        set_place(&mut task, Place::Queued);
        self.store(task);
        Ok(Reply::Done)
    }

    fn queued_action(&self, task: &Task) -> Option<Action> {
        let step = task.step().filter(|step| step.place == Place::Queued)?;
        match self.gate_state(&task.key).map(|row| &row.step) {
            Some(GateStep::DispatchPending { next_action }) => Some(next_action.clone()),
            // These belong to no gate, and so have no row.
            _ => [Action::Write, Action::Publish, Action::Rebase, Action::Merge]
                .into_iter()
                .find(|action| action.kind() == step.kind),
        }
    }
}

fn set_place(task: &mut Task, place: Place) {
    if let Phase::Active(step) = &mut task.phase {
        step.place = place;
    }
}
