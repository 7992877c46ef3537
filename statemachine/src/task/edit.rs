//! Changing what a task asks for.

use std::sync::Arc;

use gateraft_guards::guard;
use serde::{Deserialize, Serialize};

use super::commands::{unchanged, wrong_status};
use super::submit::check_source;
use crate::stack::StackState;
use crate::{
    Budget, GateName, Outcome, Phase, Reason, Rejection, State, Task, TaskEventKind, TaskField,
    TaskId, TaskKey, TaskSpec, Wanted,
};

/// What the agent is told if it has worked on a task whose instructions have changed since.
const REWORDED: &str =
    "The task's text has changed since work on it began. Make the work fit the text as it is now.";

/// A change to a task. What is absent stays as it is.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct TaskEdit {
    pub title: Option<String>,
    pub prompt: Option<String>,
    pub after: Option<Vec<TaskId>>,
    pub priority: Option<i32>,
    pub budget: Option<Budget>,
    /// Whether a command to merge is taken back, be it one that came with the submission or a later one.
    pub withdraws_merge: bool,
    /// Whether a task that is under way or approved may be started again for this.
    pub restarts: bool,
}

impl TaskEdit {
    fn applied_to(&self, old: &TaskSpec) -> TaskSpec {
        let (edit, mut spec) = (self.clone(), old.clone());
        spec.title = edit.title.unwrap_or(spec.title);
        spec.prompt = edit.prompt.unwrap_or(spec.prompt);
        spec.after = edit.after.unwrap_or(spec.after);
        spec.options.priority = edit.priority.unwrap_or(spec.options.priority);
        spec.options.budget = edit.budget.or(spec.options.budget);
        spec.options.merges &= !edit.withdraws_merge;
        spec
    }
}

impl Task {
    /// Whether the task has no approval, and only a person can make it go on.
    fn is_stopped(&self) -> bool {
        matches!(self.phase, Phase::Cancelled | Phase::ChangesRequested(_) | Phase::Blocked(_))
            && !self.is_mergeable()
    }
}

impl State {
    pub(crate) fn edit_task(&mut self, key: &TaskKey, edit: &TaskEdit) -> Outcome {
        let mut task = self.edit_unless_landing(key)?;
        if task.phase == Phase::Done {
            return wrong_status(&task, Wanted::Edit);
        }
        let spec = edit.applied_to(&task.spec);
        let mut fields = task.spec.differences(&spec);
        // `unblock` may have replaced the budget that the task was submitted with.
        let has_other_budget =
            edit.budget.zip(task.ceilings).is_some_and(|(new, it)| it.budget != new);
        if has_other_budget && !fields.contains(&TaskField::Budget) {
            fields.push(TaskField::Budget);
        }
        let leaves_line = edit.withdraws_merge && task.merge.is_some();
        if leaves_line && !fields.contains(&TaskField::Merge) {
            fields.push(TaskField::Merge);
        }
        if leaves_line && task.is_in_forge_queue() {
            return wrong_status(&task, Wanted::LeaveForgeQueue);
        }
        if fields.is_empty() {
            return unchanged(&task);
        }
        let mut copy = self.clone();
        task.remember_imported_spec();
        copy.change_spec(&mut task, spec, fields, edit.restarts)?;
        if leaves_line && guard!("merge-can-be-taken-back") {
            copy.take_out_of_line(&mut task);
        }
        let outcome = copy.store_and_reply(task);
        copy.check_for_cycles(&key.project, std::slice::from_ref(&key.task))?;
        *self = copy;
        outcome
    }

    /// Gives the task a spec that differs in these fields. The caller stores the task, and then looks
    /// for a cycle.
    pub(super) fn change_spec(
        &mut self,
        task: &mut Task,
        spec: TaskSpec,
        fields: Vec<TaskField>,
        may_restart: bool,
    ) -> Result<(), Rejection> {
        let has = |field| fields.contains(&field);
        let is_reworded = task.has_started() && task.spec.instructions() != spec.instructions();
        let is_moved = has(TaskField::After) || has(TaskField::Branch) || has(TaskField::Module);
        let restarts = (is_reworded || is_moved) && !task.is_stopped();
        let is_under_way = task.has_started() && task.phase != Phase::Backlog;
        if restarts && is_under_way && guard!("edit-restarts-only-if-asked") && !may_restart {
            return Err(Rejection::UnderWay { task: task.key.clone(), status: task.status() });
        }
        if restarts {
            task.check_room_for_attempt()?;
        }
        if has(TaskField::After) {
            self.check_new_dependencies(task, &spec.after)?;
        }
        let config = self.projects[&task.key.project].current();
        if has(TaskField::Branch) {
            check_source(&task.key.project, config, &spec)?;
            task.source_branch.clone_from(&spec.branch);
        }
        if has(TaskField::Module) {
            task.module = self.choose_module(config, spec.module.as_ref())?;
        }
        if let Some(ceilings) = task.ceilings.as_mut().filter(|_| has(TaskField::Budget)) {
            ceilings.budget = spec.options.budget.unwrap_or(config.ceilings.budget);
        }
        task.spec = spec.into();
        task.record(self.now, TaskEventKind::Edited { fields: fields.clone(), restarts });
        if restarts {
            self.note_unheard(task);
            self.await_dependencies(task);
        }
        if has(TaskField::After) {
            let is_stale = task.has_started() && guard!("new-dependencies-move-the-work");
            task.extras().stack = StackState { is_stale, awaits_landing: false };
            task.extras().after_edited_at = Some(self.last_task_number);
        }
        if is_reworded && guard!("new-text-reaches-the-agent") {
            self.outdate_work(task);
        }
        if restarts {
            self.start(task)
        } else {
            self.enforce_ceilings(task)
        }
        Ok(())
    }

    fn check_new_dependencies(&self, task: &Task, after: &[TaskId]) -> Result<(), Rejection> {
        self.check_dependencies(&task.key, after)?;
        // Its pull request may be against the branch of the task that it would no longer know.
        let mut below = self.unlanded_dependencies(task).map(|(key, _)| &key.task);
        match below.find(|id| !after.contains(id)).filter(|_| task.is_watched()) {
            Some(id) => {
                Err(Rejection::PullRequestStandsOn { task: task.key.clone(), below: id.clone() })
            }
            None => Ok(()),
        }
    }

    /// Sees to it that the agent runs again before any gate does, if it has written for the old text.
    fn outdate_work(&self, task: &mut Task) {
        if !task.attempts.iter().any(|attempt| attempt.step.is_dev()) {
            return;
        }
        if task.notes.back().is_none_or(|last| **last != *REWORDED) {
            task.add_note(Arc::from(REWORDED));
        }
        task.reopen_finished_work();
        task.extras().unheard.clear();
        let is_asked =
            task.pending_correction.as_ref().is_some_and(|it| it.gate == GateName::user());
        if let Some(last) = task.accepted.last().filter(|_| !is_asked) {
            let reason = Reason::PersonAskedForChanges { commit: last.commit.clone() };
            let correction =
                self.correction(GateName::user(), reason, Reason::Text(REWORDED.into()));
            task.extras().request = Some(correction.clone());
            task.pending_correction = Some(correction);
        }
    }
}
