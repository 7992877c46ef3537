//! Pull requests of a stack. One is opened against the branch of the task below, so that it shows only
//! its own change. When that work moves or lands, the pull request is refreshed: it is rebased and gated
//! again, and counts as approved all the while.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::{Action, CommitId, Phase, State, Task, TaskEventKind};

/// How far a refresh has got.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Refresh {
    /// The pull request is first turned to the base, since CI may run only on a push that comes after that.
    Retargeting,
    Moving,
}

impl Task {
    /// Whether the task's pull request is being rebased and gated again, because the work below it
    /// has moved.
    pub fn is_refreshing(&self) -> bool {
        self.forge_notes().is_some_and(|notes| notes.refresh.is_some())
    }

    pub(super) fn is_retargeting(&self) -> bool {
        self.forge_notes().is_some_and(|notes| notes.refresh == Some(Refresh::Retargeting))
    }

    pub(crate) fn end_refresh(&mut self) {
        self.extras.iter_mut().for_each(|extras| extras.forge.refresh = None);
    }

    /// Whether the task's work was put on work that had not landed.
    pub fn was_stacked(&self) -> bool {
        !self.stood_on().is_empty()
    }

    pub(crate) fn forget_stood_on(&mut self) {
        self.extras.iter_mut().for_each(|extras| extras.forge.stood_on.clear());
    }

    fn stood_on(&self) -> &[CommitId] {
        self.forge_notes().map_or(&[], |notes| &notes.stood_on)
    }
}

impl State {
    /// The tasks that this one comes after and that have not landed.
    pub fn directly_below(&self, task: &Task) -> impl Iterator<Item = Arc<Task>> {
        self.unlanded_dependencies(task).map(|(_, row)| row.task())
    }

    /// Whether the task's work goes on the commit below it as that is, though the base has moved since.
    /// It does if it needs nothing that only the base has.
    pub fn stands_on_branch(&self, task: &Task) -> bool {
        self.config_of(task).forge.is_some()
            && self.directly_below(task).count() == task.spec.after.len()
    }

    /// Notes what a step that is starting puts the task's work on.
    pub(crate) fn note_stood_on(&self, task: &mut Task, action: &Action) {
        if action.starts_on_tip() && self.config_of(task).forge.is_some() {
            let below = self.approved_below(task);
            if below != task.stood_on() {
                task.extras().forge.stood_on = below;
            }
        }
    }

    /// Whether the task waits for a person with a pull request that stands on outdated work. It is left
    /// alone while that work is on its way to the base, or is being refreshed itself.
    pub(crate) fn needs_refresh(&self, task: &Task) -> bool {
        task.phase == Phase::AwaitingUser
            && task.pull_request().is_some()
            && task.was_stacked()
            && self.directly_below(task).all(|it| it.is_mergeable())
            && self.approved_below(task) != task.stood_on()
    }

    pub(crate) fn refresh(&mut self, task: &mut Task) {
        task.record(self.now, TaskEventKind::Refreshes);
        if self.directly_below(task).next().is_some() {
            return self.move_for_refresh(task);
        }
        task.extras().forge.refresh = Some(Refresh::Retargeting);
        self.enqueue_publish(task);
    }

    pub(super) fn move_for_refresh(&mut self, task: &mut Task) {
        task.extras().forge.refresh = Some(Refresh::Moving);
        task.wants_rebase = true;
        self.resume(task);
    }

    fn approved_below(&self, task: &Task) -> Vec<CommitId> {
        self.directly_below(task).filter_map(|it| it.approved.clone()).collect()
    }
}
