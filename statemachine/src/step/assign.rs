//! Giving a pending step to a worker.

use gateraft_guards::{guard, planted};

use crate::index::Change;
use crate::{
    Action, Attempt, AttemptId, Feature, GateState, GateStep, LastSuspension, Outcome, Phase,
    RegistryEntry, Rejection, Reply, State, StepState, Task, TaskEventKind, TaskKey, WorkerId,
};

impl State {
    /// Starts an attempt at the task's queued step. It replaces `dispatch_pending` with a registry
    /// entry, and for a gate also with `in_progress`. A second assignment finds nothing queued, so
    /// each step is given out once.
    pub(crate) fn assign(&mut self, key: &TaskKey, worker: WorkerId) -> Outcome {
        let mut task = self.edit(key)?;
        let cluster = self.incarnation.ok_or(Rejection::outdated("the cluster is not founded"))?;
        let action = self.queued_action(&task).ok_or(Rejection::outdated("no step is queued"))?;
        let is_spare = || {
            task.merge.is_some() && self.worker(&worker).is_some_and(|it| self.has_spare_slot(it))
        };
        if self.free_slots(&worker) == 0 && !is_spare() && guard!("assign-to-free-slot") {
            return Err(Rejection::outdated("the worker has no free slot"));
        }
        if self.held_back_by(&task).is_some() && guard!("assign-not-held-back") {
            return Err(Rejection::outdated("the step is held back"));
        }
        let needed = match self.has(Feature::PresentLabelsCount) {
            true => self.needs_of_step(&task),
            false => self.needs_by_own_config(&task),
        };
        let able = self
            .worker(&worker)
            .filter(|it| needed.labels.is_subset(&it.labels) || planted!("assign-with-labels"));
        let able = able.ok_or(Rejection::outdated("the worker lacks a label"))?;
        if !able.capabilities().include(&needed.capabilities) && guard!("assign-with-capabilities")
        {
            return Err(Rejection::outdated("the worker lacks a capability"));
        }

        if self.holder_of(&task).is_some_and(|holder| *holder != worker.name)
            && guard!("assign-to-holder")
        {
            return Err(Rejection::outdated("another worker holds the work"));
        }
        if !task.has_started() {
            self.count_passing(&task);
        }
        let fallback = self.fallback_cause(&task);
        let adopts = task.adopts_when_claimed();
        if task.needs_agent() {
            self.claim(&mut task);
        }
        if adopts {
            self.adopt_config(&mut task);
        }
        self.last_attempt_sequence += 1;
        let attempt_id = AttemptId { cluster, sequence: self.last_attempt_sequence };
        let step = action.kind();
        match &action {
            Action::RunGate(gate) => {
                let step = GateStep::InProgress { attempt_id, subagent: None };
                let row = GateState { gate: gate.clone(), since: self.now, step };
                self.gate_states.insert(key.clone(), row);
            }
            _ => drop(self.gate_states.remove(key)),
        }
        if let Action::Correct(correction) = &action
            && self.has(Feature::Drafts)
        {
            task.extras().correction = Some(correction.clone());
        }
        self.note_stood_on(&mut task, &action);
        self.note_writer(&mut task, attempt_id, fallback);
        set_step_state(&mut task, StepState::Running(attempt_id));
        task.attempts.push(Attempt {
            attempt_id,
            step: step.clone(),
            worker: worker.name.clone(),
            started: self.now,
            cost: None,
            cost_is_partial: false,
            ending: None,
            assumed_cost: None,
        });
        task.record(
            self.now,
            TaskEventKind::Assigned { step, worker: worker.name.clone(), attempt_id },
        );
        if action == Action::Merge {
            self.begin_turn(&mut task, attempt_id);
        }
        let running = RegistryEntry {
            task: key.clone(),
            worker,
            action,
            last_suspension: LastSuspension::default(),
        };
        self.change_worker(&running.worker, |state| {
            state.index.update_running(Change::Add, attempt_id, &running);
        });
        self.registry.insert(attempt_id, running);
        self.store(task);
        Ok(Reply::Assigned(attempt_id))
    }

    /// Queues a delayed step, if `failed` is the attempt that caused its present delay.
    pub(crate) fn end_delay(&mut self, key: &TaskKey, failed: AttemptId) -> Outcome {
        let mut task = self.edit(key)?;
        match task.step().map(|step| step.state) {
            Some(StepState::Delayed { failed: last, .. })
                if last == failed || planted!("delay-of-its-attempt") => {}
            _ => return Err(Rejection::outdated("the step is not delayed")),
        }
        set_step_state(&mut task, StepState::Queued);
        self.store(task);
        Ok(Reply::Done)
    }

    fn queued_action(&self, task: &Task) -> Option<Action> {
        let step = task
            .step()
            .filter(|step| step.state == StepState::Queued || planted!("assign-only-queued"))?;
        match self.gate_state(&task.key).map(|row| &row.step) {
            Some(GateStep::DispatchPending { next_action }) => Some(next_action.clone()),
            _ => Action::without_row(step.kind.clone()),
        }
    }
}

fn set_step_state(task: &mut Task, state: StepState) {
    if let Phase::Active(step) = &mut task.phase {
        step.state = state;
    }
}
