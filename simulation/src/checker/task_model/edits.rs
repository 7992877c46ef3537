//! What edits, reopenings and the removal of a project do to the models of tasks.

use std::sync::Arc;

use gateraft_statemachine::{Feature, Phase, ProjectId, State, TaskEdit, TaskKey, TaskSpec};

use super::Rest;
use crate::world::World;

impl World {
    pub(super) fn model_edit(
        &mut self,
        key: &TaskKey,
        edit: &TaskEdit,
        before: &State,
    ) -> Result<(), String> {
        let is_approved = self.history.is_approved(key, before);
        self.changed_course(key)?;
        let model = self.history.task_model(key)?;
        model.budget = edit.budget.unwrap_or(model.budget);
        model.priority = edit.priority.unwrap_or(model.priority);
        let after =
            edit.after.as_ref().map(|ids| Vec::from_iter(ids.iter().map(|id| key.sibling(id))));
        let after = after.filter(|after| *after != model.after);
        let course = &model.course;
        let is_reworded = edit.prompt.is_some() && course.has_begun;
        let is_stopped =
            [Rest::Cancelled, Rest::Answer, Rest::Blocked].into_iter().any(|it| course.rests(it));
        let restarts = (is_reworded || after.is_some()) && (!is_stopped || is_approved);
        if restarts {
            let is_under_way = course.has_begun && !course.rests(Rest::Dependencies);
            require!(edit.restarts || !is_under_way, "P5: an edit stops {key} unasked");
            if is_under_way {
                self.coverage.count("edit: a task under way was started again");
            }
            let has_draft = self.has_work_to_go_on_from(key);
            self.history.course(key)?.await_dependencies(has_draft);
        }
        let model = self.history.task_model(key)?;
        if let Some(after) = after {
            model.course.move_after_others(!after.is_empty());
            model.after = after;
            self.coverage.count("edit: a task got other dependencies");
        }
        if is_reworded {
            self.history.course(key)?.reword();
            self.model_new_text(key);
        }
        if restarts {
            self.history.start(key)?;
        }
        if edit.withdraws_merge && self.history.course(key)?.take_back_merge() {
            self.coverage.count("edit: a task was taken out of the line");
        }
        Ok(())
    }

    /// Follows the import of a task that the project has.
    pub(super) fn model_reimport(
        &mut self,
        key: &TaskKey,
        spec: &TaskSpec,
        before: &State,
    ) -> Result<(), String> {
        let course = self.history.course(key)?;
        if course.has_begun || course.rests(Rest::Cancelled) || course.rests(Rest::Done) {
            self.coverage.count("edit: an import left a task alone");
            let is_same =
                self.history.task(key)?.spec == before.task(key).map_err(|it| it.to_string())?.spec;
            require!(is_same, "an import changes {key}, which has started");
            return Ok(());
        }
        self.coverage.count("edit: an import updated a task");
        course.merges_unasked &= spec.options.merges;
        let old = before.task(key).map_err(|error| error.to_string())?.spec.clone();
        if old.branch.is_some() {
            course.drop_branch();
        }
        let budget = old.options.budget.map(|_| self.usual_budget());
        let (after, priority) = (Some(spec.after.clone()), Some(spec.options.priority));
        self.model_edit(key, &TaskEdit { after, priority, budget, ..TaskEdit::default() }, before)
    }

    pub(super) fn model_cancel(&mut self, key: &TaskKey, before: &State) -> Result<(), String> {
        let is_approved = self.history.is_approved(key, before);
        let has_draft = self.has_work_to_go_on_from(key) || self.holds_finished_work(key);
        let course = self.changed_course(key)?;
        if before.has(Feature::Editing) && !course.rests(Rest::Cancelled) {
            course.prepare_for_reopening(is_approved, has_draft);
        }
        course.rest(Rest::Cancelled);
        Ok(())
    }

    pub(super) fn model_reopening(&mut self, key: &TaskKey, before: &State) -> Result<(), String> {
        self.coverage.count("edit: a cancelled task was reopened");
        let has_lost_commit = before.task(key).is_ok_and(|it| it.commit().is_some())
            && self.history.task(key)?.commit().is_none();
        let task = self.history.task(key)?;
        let stacks = self.history.state().config_of(&task).stack;
        let model = self.history.task_model(key)?;
        require!(model.course.rests(Rest::Cancelled), "{key} is reopened, and was not cancelled");
        model.finished_at = None;
        match model.course.reopen(has_lost_commit, stacks) {
            true => self.history.start(key),
            false => Ok(()),
        }
    }

    /// From here on, the project's tasks count as cancelled and expired.
    pub(super) fn model_removal(
        &mut self,
        project: &ProjectId,
        force: bool,
        before: &State,
    ) -> Result<(), String> {
        self.coverage.count("edit: a project was removed");
        for mut task in before.all_tasks().filter(|task| task.key.project == *project) {
            let key = task.key.clone();
            require!(self.history.state().task(&key).is_err(), "{key} outlives its project");
            if !task.is_final() {
                require!(force, "P1: {key} is deleted unfinished");
                self.changed_course(&key)?.rest(Rest::Cancelled);
                Arc::make_mut(&mut task).phase = Phase::Cancelled;
            }
            let age = self.history.age;
            self.history.task_model(&key)?.finished_at.get_or_insert(age);
            self.history.work_models.remove(&key);
            self.history.expired.insert(key, task);
        }
        self.forget_project(project);
        Ok(())
    }
}
