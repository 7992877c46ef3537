//! The changes of a task's phase that the rules are built from. Each keeps the task, its
//! `gate_states` row and its registry entry consistent. The caller stores the task afterwards.

use std::sync::Arc;

use gateraft_guards::{guard, planted};

use crate::index::Change;
use crate::task::submit::default_module;
use crate::{
    Action, Block, BlockOrigin, Correction, Ending, GateName, GateState, GateStep, Phase, Reason,
    RegistryEntry, State, Step, StepKind, StepState, Task, TaskEventKind, limits,
};

impl State {
    /// Takes the task's step from its owner and deletes its row. An attempt counts as superseded
    /// unless the caller goes on to accept its result.
    pub(crate) fn release_step(&mut self, task: &mut Task) -> Option<RegistryEntry> {
        self.gate_states.remove(&task.key);
        let attempt_id = task.running()?;
        self.change_attempt(task, attempt_id, |attempt| attempt.ending = Some(Ending::Superseded));
        let running = self.registry.remove(&attempt_id)?;
        self.change_worker(&running.worker, |state| {
            state.index.update_running(Change::Remove, attempt_id, &running);
        });
        Some(running)
    }

    /// Queues a new step. `after_gate` is the gate whose verdict leads to it, if one does.
    pub(crate) fn enqueue(
        &mut self,
        task: &mut Task,
        action: Action,
        after_gate: Option<&GateName>,
    ) {
        let kind = action.kind();
        let step = Step {
            is_paid: self.is_paid(task, &kind),
            kind,
            state: StepState::Queued,
            failures: 0,
            rescues: 0,
            crashes: 0,
            postponements: 0,
        };
        self.await_dispatch(task, step, action, after_gate);
    }

    /// Whether such a step would run an agent. A dev step that only pushes finished work runs none.
    pub(crate) fn is_paid(&self, task: &Task, kind: &StepKind) -> bool {
        kind.is_dev() && !task.holds_finished_work() || self.config_of(task).has_reviewer(kind)
    }

    /// Makes `step` the task's pending step, and writes `dispatch_pending` if the step belongs to a
    /// gate cycle. It blocks the task instead if a ceiling forbids the step.
    pub(crate) fn await_dispatch(
        &mut self,
        task: &mut Task,
        step: Step,
        action: Action,
        after_gate: Option<&GateName>,
    ) {
        self.release_step(task);
        if let Some(gate) = after_gate.or(action.gate()).cloned()
            && (after_gate.is_none() || guard!("next-step-with-verdict"))
        {
            let step = GateStep::DispatchPending { next_action: action };
            self.gate_states.insert(task.key.clone(), GateState { gate, since: self.now, step });
        }
        task.phase = Phase::Active(Step { is_paid: self.is_paid(task, &step.kind), ..step });
        self.enforce_ceilings(task);
    }

    /// Blocks the task if it has used up its attempts, or the budget that its pending step needs.
    pub(crate) fn enforce_ceilings(&mut self, task: &mut Task) {
        let Some(step) = task.step().filter(|_| task.running().is_none()) else { return };
        if task.attempts.len() >= limits::ATTEMPTS_PER_TASK && guard!("attempts-of-a-task") {
            let reason = Reason::AttemptsUsedUp { limit: limits::ATTEMPTS_PER_TASK };
            self.block(task, BlockOrigin::Infra, reason);
        } else if step.is_paid && task.budget_is_spent() && guard!("budget-before-a-step") {
            let reason = Reason::BudgetUsedUp { spent: task.spent() };
            self.refund_correction(task);
            self.block(task, BlockOrigin::Budget, reason);
        }
    }

    /// Takes a gate's queued correction off the task's count, because it is dropped before it has
    /// run.
    pub(crate) fn refund_correction(&self, task: &mut Task) {
        if let Some(GateStep::DispatchPending { next_action: Action::Correct(correction) }) =
            self.gate_state(&task.key).map(|row| &row.step)
            && let Some(count) = task.corrections.get_mut(&correction.gate)
        {
            *count = count.saturating_sub(guard!("refund-unrun-correction").into());
        }
    }

    /// Moves the task to a phase without a step, and frees its worker, its agent and its place in
    /// the merge line.
    pub(crate) fn set_inactive_phase(&mut self, task: &mut Task, phase: Phase) {
        self.release_step(task);
        task.merge.take_if(|_| guard!("rest-leaves-the-line"));
        task.phase = phase;
        task.end_refresh();
        if task.phase == Phase::Done {
            task.drop_drafts();
        }
        self.release_agent(task);
    }

    pub(crate) fn block(&mut self, task: &mut Task, origin: BlockOrigin, reason: Reason) {
        if let Some(landing) =
            task.landing.clone().filter(|_| guard!("blocked-push-stays-in-doubt"))
        {
            self.doubt_own_push(task, landing);
        }
        let block = Block { origin, reason: self.reason_to_store(reason) };
        task.record(self.now, TaskEventKind::Blocked(block.clone()));
        self.set_inactive_phase(task, Phase::Blocked(block));
    }

    /// Moves an approved task to `awaiting_user`, or on to its merge if a person has asked for that
    /// already.
    pub(crate) fn await_person(&mut self, task: &mut Task) {
        task.close_request();
        task.end_refresh();
        // A command to merge also covers the same change on a newer base, but no new concern.
        if task.may_merge() || task.merge.is_some() && planted!("new-concern-needs-consent") {
            self.clear_suspect(task);
            return self.enqueue(task, Action::Merge, None);
        }
        if self.is_covered_by_early_merge(task) {
            self.set_inactive_phase(task, Phase::AwaitingUser);
            return self.queue_for_merge(task);
        }
        task.record(self.now, TaskEventKind::AwaitingUser);
        self.set_inactive_phase(task, Phase::AwaitingUser);
    }

    pub(crate) fn enqueue_first_gate(&mut self, task: &mut Task) {
        let first = self.config_of(task).gates[0].name.clone();
        self.enqueue(task, Action::RunGate(first), None);
    }

    /// Whether an agent makes the task's corrections. None can push to a fork.
    pub(crate) fn has_agent_for(&self, task: &Task) -> bool {
        self.config_of(task).agent.is_some() && !task.is_from_fork()
    }

    /// Sends the work back to the agent, or else to a person.
    pub(crate) fn enqueue_correction(&mut self, task: &mut Task, correction: Arc<Correction>) {
        task.end_refresh();
        if !self.has_agent_for(task) {
            return self.set_inactive_phase(task, Phase::ChangesRequested(correction.gate.clone()));
        }
        self.enqueue(task, Action::Correct(correction), None);
        if task.step().is_some() {
            self.claim(task);
        }
    }

    /// Queues the next step of a task that has work: a rebase or a correction if one is pending, or
    /// else the first gate.
    pub(crate) fn resume(&mut self, task: &mut Task) {
        task.wants_rebase &= !task.is_from_fork();
        match task.pending_correction.clone() {
            _ if task.wants_rebase => self.enqueue(task, Action::Rebase, None),
            // The rebase step pins what a person has pushed meanwhile.
            Some(_) if task.revision.is_none() && !task.is_from_fork() => {
                self.enqueue(task, Action::Rebase, None)
            }
            Some(correction) => self.enqueue_correction(task, correction),
            None => self.enqueue_first_gate(task),
        }
    }

    /// Starts a task, or starts it again, under its project's current config.
    pub(crate) fn start(&mut self, task: &mut Task) {
        if task.landing.is_some() && guard!("landing-before-restart") {
            // Nothing else can happen until it is known whether the commit has landed.
            return self.queue_for_merge(task);
        }
        // The approval goes now. If the task blocks before its first gate, the old gates must not
        // let it merge.
        task.merge = None;
        task.end_refresh();
        task.approved.take_if(|_| guard!("restart-drops-approval"));
        self.adopt_config(task);
        if self.unmet_dependencies(task).next().is_some() && guard!("dependencies-first") {
            self.set_inactive_phase(task, Phase::Backlog);
        } else if task.is_unread_pull_request() && self.config_of(task).forge.is_none() {
            self.block(task, BlockOrigin::Operator, Reason::ForgeRemoved {});
        } else if task.is_unread_pull_request() {
            task.fix_ceilings(self.config_of(task).ceilings);
            self.enqueue_publish(task);
        } else if task.has_work() {
            task.fix_ceilings(self.config_of(task).ceilings);
            task.move_off_stale_work();
            // A branch may be older than the tasks that it comes after.
            task.wants_rebase |= task.revision.is_none()
                && (!task.spec.after.is_empty() || self.stacked_source(task).is_some());
            self.resume(task);
        } else if self.config_of(task).agent.is_some() {
            self.enqueue(task, Action::Write, None);
        } else {
            self.block(task, BlockOrigin::Operator, Reason::AgentRemoved {});
        }
    }

    /// Moves the task to its project's current config. It forgets a pull request in another
    /// repository.
    pub(crate) fn adopt_config(&self, task: &mut Task) {
        let project = &self.projects[&task.key.project];
        if !self.config_of(task).shares_pull_requests_with(project.current())
            && let Some(tracked) = &mut task.tracked
        {
            (tracked.found, tracked.is_watched) = (None, false);
        }
        task.config_version = project.version;
        if task.agent.is_none() && !project.current().has_module(&task.module) {
            // A task whose module is gone goes to the default one.
            task.module = default_module(project.current());
        }
    }
}
