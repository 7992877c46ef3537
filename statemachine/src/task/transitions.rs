//! The moves that every rule is made of. Each keeps a task, its `gate_states` row and its registry
//! entry in step. The caller stores the task afterwards.

use std::sync::Arc;

use super::backlog::choose_module;
use crate::index::Change;
use crate::{
    Action, Block, Correction, Ending, EventKind, GateName, GateState, GateStep, Origin, Phase,
    Place, Running, State, Step, Task, limits,
};

impl State {
    /// Takes the task's step from its owner and deletes its row. An attempt counts as superseded
    /// unless the caller goes on to accept its result.
    pub(super) fn vacate(&mut self, task: &mut Task) -> Option<Running> {
        self.gate_states.remove(&task.key);
        let token = task.running()?;
        task.attempt_mut(token)?.ending = Some(Ending::Superseded);
        let running = self.registry.remove(&token)?;
        self.change_worker(&running.worker, |state| {
            state.index.update_running(Change::Remove, token, &running);
        });
        Some(running)
    }

    /// Queues a new step. `after_gate` is the gate whose verdict leads to it, if one does.
    pub(super) fn enqueue(
        &mut self,
        task: &mut Task,
        action: Action,
        after_gate: Option<&GateName>,
    ) {
        let kind = action.kind();
        let is_paid = kind.is_dev() || self.pipeline_of(task).has_reviewer(&kind);
        let step = Step {
            kind,
            is_paid,
            place: Place::Queued,
            failures: 0,
            rescues: 0,
            crashes: 0,
            postponements: 0,
        };
        self.await_dispatch(task, step, action, after_gate);
    }

    /// Makes `step` the task's pending step and writes `dispatch_pending`, unless a ceiling forbids.
    pub(super) fn await_dispatch(
        &mut self,
        task: &mut Task,
        step: Step,
        action: Action,
        after_gate: Option<&GateName>,
    ) {
        self.vacate(task);
        if let Some(gate) = after_gate.or(action.gate()).cloned() {
            let step = GateStep::DispatchPending { next_action: action };
            self.gate_states.insert(task.key.clone(), GateState { gate, since: self.now, step });
        }
        task.phase = Phase::Active(step);
        self.enforce_ceilings(task);
    }

    /// Blocks a task whose pending step may not start.
    pub(super) fn enforce_ceilings(&mut self, task: &mut Task) {
        let Some(step) = task.step().filter(|_| task.running().is_none()) else { return };
        if task.attempts.len() >= limits::ATTEMPTS_PER_TASK {
            let reason = format!(
                "the task has had {} attempts, which is the limit; submit its work as a new task",
                limits::ATTEMPTS_PER_TASK
            );
            self.block(task, Origin::Infra, reason);
        } else if step.is_paid && task.budget_is_spent() {
            let reason = format!("the budget is used up: {} spent", task.spent());
            self.refund_correction(task);
            self.block(task, Origin::Budget, reason);
        }
    }

    /// A gate's correction that is about to be dropped from the queue has not been spent.
    pub(super) fn refund_correction(&self, task: &mut Task) {
        if let Some(GateStep::DispatchPending { next_action: Action::Correct(correction) }) =
            self.gate_state(&task.key).map(|row| &row.step)
            && let Some(count) = task.corrections.get_mut(&correction.gate)
        {
            *count = count.saturating_sub(1);
        }
    }

    /// Moves the task to a phase in which there is nothing to dispatch.
    pub(super) fn settle(&mut self, task: &mut Task, phase: Phase) {
        self.vacate(task);
        task.merge = None;
        task.phase = phase;
        self.release_agent(task);
    }

    pub(super) fn block(&mut self, task: &mut Task, origin: Origin, reason: String) {
        let block = Block { origin, reason };
        task.record(self.now, EventKind::Blocked(block.clone()));
        self.settle(task, Phase::Blocked(block));
    }

    /// For a task that every gate has approved.
    pub(super) fn await_person(&mut self, task: &mut Task) {
        // The person's command covers the same change on a newer base.
        if task.merge.is_some() {
            return self.enqueue(task, Action::Merge, None);
        }
        task.record(self.now, EventKind::AwaitingUser);
        self.settle(task, Phase::AwaitingUser);
    }

    pub(super) fn enqueue_first_gate(&mut self, task: &mut Task) {
        let first = self.pipeline_of(task).gates[0].name.clone();
        self.enqueue(task, Action::RunGate(first), None);
    }

    /// Sends the work back to the agent or, if there is none or it could not push, to a person.
    pub(super) fn enqueue_correction(&mut self, task: &mut Task, correction: Arc<Correction>) {
        if self.pipeline_of(task).agent.is_none() || task.is_from_fork() {
            return self.settle(task, Phase::ChangesRequested(correction.gate.clone()));
        }
        self.enqueue(task, Action::Correct(correction), None);
        if task.step().is_some() {
            self.claim(task);
        }
    }

    /// Queues what comes next for a task that has work: what it owes, or else the first gate.
    pub(super) fn resume(&mut self, task: &mut Task) {
        task.wants_rebase &= !task.is_from_fork();
        match task.request.clone() {
            _ if task.wants_rebase => self.enqueue(task, Action::Rebase, None),
            Some(correction) => self.enqueue_correction(task, correction),
            None => self.enqueue_first_gate(task),
        }
    }

    /// Starts a task, or starts it again, on its project's current pipeline.
    pub(super) fn start(&mut self, task: &mut Task) {
        if task.landing.is_some() {
            // Nothing else can happen until it is known whether the commit has landed.
            return self.join_line(task);
        }
        // If it blocks before its first gate, the old gates' approval must not let it merge.
        (task.merge, task.approved) = (None, None);
        self.adopt_pipeline(task);
        if self.unmet_dependencies(task).next().is_some() {
            self.settle(task, Phase::Backlog);
        } else if task.awaits_first_look() && self.pipeline_of(task).github.is_none() {
            let reason = "the project no longer has a [github] table".into();
            self.block(task, Origin::Operator, reason);
        } else if task.awaits_first_look() {
            task.ceilings.get_or_insert(self.pipeline_of(task).ceilings);
            self.enqueue_publish(task);
        } else if task.has_work() {
            task.ceilings.get_or_insert(self.pipeline_of(task).ceilings);
            // A branch may be older than the tasks that it comes after.
            task.wants_rebase |= task.revision.is_none() && !task.spec.after.is_empty();
            self.resume(task);
        } else if self.pipeline_of(task).agent.is_some() {
            self.enqueue(task, Action::Write, None);
        } else {
            let reason = "the project no longer has an agent to write this task".into();
            self.block(task, Origin::Operator, reason);
        }
    }

    pub(super) fn adopt_pipeline(&self, task: &mut Task) {
        let project = &self.projects[&task.key.project];
        if !self.pipeline_of(task).shares_pull_requests_with(project.current())
            && let Some(pull) = &mut task.pull
        {
            (pull.found, pull.is_watched) = (None, false);
        }
        task.pipeline_version = project.version;
        if task.agent.is_none() && !project.current().has_module(&task.module) {
            // A task whose module is gone goes to the default one.
            task.module = choose_module(project.current(), None).unwrap_or(task.module.clone());
        }
    }
}
