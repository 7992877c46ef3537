//! What a task's dependencies do to its model: it starts, waits, is moved, or joins the merge line.

use gateraft_statemachine::{State, TaskKey};

use super::Rest;
use crate::checker::History;
use crate::params::OLD;
use crate::world::World;

impl History {
    pub(in crate::checker) fn unlanded_dependencies(
        &self,
        task: &TaskKey,
    ) -> impl Iterator<Item = &TaskKey> {
        let after = self.task_models[task].after.iter();
        after.filter(|other| !self.task_models[*other].course.rests(Rest::Done))
    }

    /// Whether the task waits for a merge. `state` says only whether a block is that of a merge.
    pub(super) fn is_approved(&self, task: &TaskKey, state: &State) -> bool {
        let course = &self.task_models[task].course;
        course.rests(Rest::Person)
            || course.rests(Rest::Blocked) && state.task(task).is_ok_and(|task| task.is_mergeable())
    }

    fn can_be_stood_on(&self, task: &TaskKey) -> bool {
        let course = &self.task_models[task].course;
        course.is_in_line() || course.rests(Rest::Done) || self.is_approved(task, self.state())
    }

    pub(in crate::checker) fn has_open_dependency(&self, task: &TaskKey) -> bool {
        let stacks =
            self.configs[&task.project].stack && !self.task_models[task].course.awaits_landing;
        self.unlanded_dependencies(task).any(|other| !stacks || !self.can_be_stood_on(other))
    }

    /// Whether each task below this one is done or in line.
    pub(super) fn is_next_in_stack(&self, task: &TaskKey) -> bool {
        self.unlanded_dependencies(task).all(|other| self.task_models[other].course.is_in_line())
    }
}

impl World {
    pub(super) fn await_landing_below(&mut self, task: &TaskKey) -> Result<(), String> {
        self.coverage.count("stack: a task waited for the work below it to land");
        let has_draft = self.has_work_to_go_on_from(task);
        let course = self.history.course(task)?;
        (course.is_stale, course.awaits_landing) = (true, true);
        course.await_dependencies(has_draft);
        Ok(())
    }

    /// Brings each task in step with those that it comes after, until none changes any more.
    pub(super) fn follow_stacks(&mut self) -> Result<(), String> {
        let open = self.history.task_models.keys().filter(|key| !self.history.has_expired(key));
        let keys = Vec::from_iter(open.cloned());
        let mut has_changed = self.history.state().format() > OLD;
        while std::mem::take(&mut has_changed) {
            for key in &keys {
                let is_approved = self.history.can_be_stood_on(key);
                if std::mem::replace(&mut self.history.task_model(key)?.was_approved, is_approved)
                    && !is_approved
                {
                    let above =
                        self.history.task_models.values_mut().filter(|it| it.after.contains(key));
                    above.for_each(|it| it.course.is_stale |= it.course.has_begun);
                }
            }
            for key in &keys {
                has_changed |= self.follow_stack(key)?;
            }
        }
        Ok(())
    }

    /// Returns whether the task has changed.
    fn follow_stack(&mut self, key: &TaskKey) -> Result<bool, String> {
        let model = &self.history.task_models[key];
        let course = &model.course;
        if model.after.is_empty() && !course.merges_unasked && !course.is_stale {
            return Ok(false);
        }
        let can_move = course.step().is_some() && (course.owner().is_none() || course.is_in_line())
            || [Rest::Dependencies, Rest::Base].into_iter().any(|rest| course.rests(rest))
            || self.history.is_approved(key, self.history.state());
        let is_landing = course.may_land || self.history.landing_together.contains(key);
        if !can_move || is_landing || self.holds_finished_work(key) {
            return Ok(false);
        }
        let (is_open, is_next) =
            (self.history.has_open_dependency(key), self.history.is_next_in_stack(key));
        let has_draft = self.has_work_to_go_on_from(key);
        let course = self.history.course(key)?;
        let row = match () {
            () if course.rests(Rest::Dependencies) && is_open => return Ok(false),
            () if course.rests(Rest::Dependencies) => {
                course.start(false);
                return Ok(true);
            }
            () if is_open || course.is_stale && course.has_commit() => {
                course.await_dependencies(has_draft);
                "stack: the work below a task changed"
            }
            () if course.is_in_line() && !is_next => {
                course.rest(Rest::Person);
                "stack: a task left the line with the one below it"
            }
            () if course.rests(Rest::Person)
                && course.merges_unasked
                && is_next
                && !course.has_concerns() =>
            {
                course.ask_to_merge();
                "merge: a task joined the line by itself"
            }
            () => return Ok(false),
        };
        self.coverage.count(row);
        Ok(true)
    }

    /// Requires that a task that waits for a merge has the approved work of each task below it.
    pub(super) fn check_stack(&self, key: &TaskKey) -> Result<(), String> {
        let commit_of =
            |key| Ok::<_, String>(self.history.task(key)?.commit().map(ToString::to_string));
        let Some(own) =
            commit_of(key)?.filter(|_| self.history.task_models[key].course.rests(Rest::Person))
        else {
            return Ok(());
        };
        let below = self.history.unlanded_dependencies(key);
        for lower in below.filter(|lower| !self.observed.landed.contains_key(*lower)) {
            let approved = commit_of(lower)?.unwrap_or_default();
            let has_it = |it| self.remote.change_of(it) == self.remote.change_of(&approved);
            require!(
                self.remote.history(&own).any(has_it),
                "P6: {key} is approved without the work of {lower}"
            );
        }
        Ok(())
    }
}
