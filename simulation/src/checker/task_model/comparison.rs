//! Compares each task with its model, after every command.

use gateraft_statemachine::{
    BlockOrigin, Ceilings, Command, MergeResult, Phase, StepKind, StepState, Task, TaskEventKind,
    TaskKey,
};

use super::course::Progress;
use super::{Rest, TaskModel};
use crate::params::OLD;
use crate::world::World;

impl World {
    /// Counts each attempt that the last command has ended, if its cost is unknown.
    pub(in crate::checker) fn model_ended_attempts(&mut self) {
        let assumes_costs = self.history.state().format() > OLD;
        for task_model in self.history.task_models.values_mut() {
            if let Progress::Running(_, attempt_id) = task_model.last_progress.0
                && task_model.course.owner() != Some(attempt_id)
                && assumes_costs
                && task_model.spend.assume(attempt_id)
            {
                self.coverage.count("spend: an attempt ended at an assumed cost");
            }
        }
    }

    /// Blocks each task whose pending step would spend money that it does not have.
    fn model_budgets(&mut self) {
        let is_short = |(key, it): &(&TaskKey, &TaskModel)| {
            matches!(&it.course.progress, Progress::Pending(step) if self.is_paid(key, step))
                && it.budget.left_after(it.spend.spent()).is_zero()
        };
        let keys = Vec::from_iter(
            self.history.task_models.iter().filter(is_short).map(|(key, _)| key.clone()),
        );
        for key in keys {
            self.history.task_models.entry(key).and_modify(|it| it.course.run_out_of_money());
        }
    }

    /// Ends the models' work on a command, and compares each task that it may have changed.
    pub(in crate::checker) fn compare_task_models(
        &mut self,
        term: u64,
        command: &Command,
    ) -> Result<(), String> {
        if self.has_forge() {
            return Ok(());
        }
        let (state, age) = (self.history.state().clone(), self.history.age);
        let reported = command.attempt();
        self.model_budgets();
        let own_next = reported
            .and_then(|(task, _)| self.history.task_models.get(task)?.course.step().cloned());
        // A task that leaves a line can move those above it, and those can change the line again.
        for _ in 0..2 {
            self.end_broken_landing()?;
            self.follow_stacks()?;
            self.follow_lines();
            self.model_ended_attempts();
            self.model_budgets();
        }
        state.projects().try_for_each(|(project, _)| self.check_starting_order(project))?;
        let may_differ = |(key, task_model): &(&TaskKey, &TaskModel)| {
            !self.history.has_expired(key)
                && (task_model.course.step().is_some()
                    || task_model.course.progress != task_model.last_progress.0
                    || state.last_event_number(key) != Some(task_model.events_seen)
                    || reported.is_some_and(|(task, _)| task == *key))
        };
        let keys = Vec::from_iter(
            self.history.task_models.iter().filter(may_differ).map(|(key, _)| key.clone()),
        );
        for key in keys {
            self.check_stack(&key)?;
            let task_model = self.history.task_model(&key)?;
            let task = state.task(&key).map_err(|_| format!("P1: {key} is lost"))?;
            compare(task_model, &task)?;
            let was_owner = |(task, id): (&TaskKey, _)| {
                *task == key
                    && matches!(task_model.last_progress.0, Progress::Running(_, it) if it == id)
            };
            let has_ended = reported.filter(|it| was_owner((it.0, it.1)));
            // The model learns only from the line that a candidate's next gate has a review to pay for.
            let lacks_money = task_model.course.rests(Rest::Blocked)
                && task_model.budget.left_after(task_model.spend.spent()).is_zero();
            let joins_unasked = task_model.course.merges_unasked.then_some(StepKind::Merge);
            if task_model.last_progress.0 != task_model.course.progress {
                task_model.last_progress = (task_model.course.progress.clone(), term);
            }
            task_model.finished_at = task_model.finished_at.or(task.is_final().then_some(age));
            let seen = std::mem::replace(&mut task_model.events_seen, task.last_event_number());
            if let Some(answer) =
                has_ended.and_then(|(_, attempt_id)| self.history.answer(attempt_id))
            {
                let is_right = answer.next_action == own_next
                    || own_next.is_none() && answer.next_action == joins_unasked
                    || own_next == Some(StepKind::Merge)
                        && answer.next_action.is_none()
                        && lacks_money;
                // A late push ends its tasks after the answer.
                let is_late = matches!(
                    command,
                    Command::RecordMerge { result: MergeResult::LandedLate(_), .. }
                );
                require!(is_right || is_late, "P3: the worker of {key} is told {answer:?}");
            }
            for event in task.events.iter().filter(|event| event.number > seen) {
                if let TaskEventKind::Blocked(block) = &event.kind {
                    self.coverage.count(format!("block: {}", block.origin));
                }
            }
        }
        Ok(())
    }
}

fn compare(model: &TaskModel, task: &Task) -> Result<(), String> {
    let (key, expected, found) = (&task.key, &model.course.progress, progress_of(task));
    require!(
        found.as_ref() == Some(expected),
        "P3: {key} should be {expected:?}, and is {found:?}"
    );
    let spent = model.spend.spent();
    require!(task.spent() == spent, "P7: {key} has spent {}, not {spent}", task.spent());
    let ceilings = Ceilings { budget: model.budget, max_gate_corrections: model.course.cap };
    let keeps_ceilings = task.ceilings.map_or(task.attempts.is_empty(), |own| own == ceilings);
    require!(keeps_ceilings, "P7: {key} has the ceilings {:?}", task.ceilings);
    let restarts = task.events.iter().filter(|event| {
        use TaskEventKind::*;
        matches!(event.kind, Updated { .. } | Answered { .. } | Unblocked { .. } | Retried)
    });
    require!(restarts.count() == model.restarts, "a request on {key} has taken effect twice");
    Ok(())
}

/// `None` for a phase that no simulated task may reach, since each has an agent.
fn progress_of(task: &Task) -> Option<Progress> {
    Some(Progress::Resting(match &task.phase {
        Phase::Active(step) => {
            return Some(match step.state {
                StepState::Running(attempt_id) => Progress::Running(step.kind.clone(), attempt_id),
                _ => Progress::Pending(step.kind.clone()),
            });
        }
        Phase::ChangesRequested(_) => return None,
        Phase::Backlog => Rest::Dependencies,
        Phase::AwaitingUser => Rest::Person,
        Phase::AwaitingBase(_) => Rest::Base,
        Phase::Blocked(block) if block.origin == BlockOrigin::Question => Rest::Answer,
        Phase::Blocked(_) => Rest::Blocked,
        Phase::Done => Rest::Done,
        Phase::Cancelled => Rest::Cancelled,
    }))
}
