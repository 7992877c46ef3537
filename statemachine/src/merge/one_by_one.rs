//! A line whose changes a forge merges one at a time, each through its pull request.
//!
//! The base then stops at every change, so each is a candidate of its own, and they are all gated at the
//! same time. None of them lands. Instead the first task merges alone, and its own gates find the results
//! of its candidate to reuse. So nothing but speed rests on the chain.

use super::line::{MergeLine, Stage};
use crate::{Phase, Revision, State, Task, TaskKey};

impl MergeLine {
    /// The task that may merge alone, because its candidate is the first and has passed.
    pub(super) fn first_if_passed(&self) -> Option<&TaskKey> {
        self.links.first().filter(|link| link.stage == Stage::Passed).map(|link| &link.task)
    }

    /// Whether this task of the chain has begun to merge alone, and so may have any step.
    pub(crate) fn is_merging_alone(&self, key: &TaskKey) -> bool {
        self.turn.as_ref().is_some_and(|it| it.task == *key && it.links == 0 && it.since.is_some())
    }
}

impl State {
    /// Takes the first link off the chain if its task has landed. The rest of the chain stays.
    pub(super) fn drop_merged_link(&self, line: &mut MergeLine) {
        let first = line.first_if_passed().filter(|key| line.is_merging_alone(key));
        let first = first.and_then(|key| self.task(key).ok());
        let Some(task) = first.filter(|task| task.phase == Phase::Done) else { return };
        line.tip = task.landed_as().cloned();
        (line.start, line.start_has_passed) = (Some(line.links.remove(0).commit), true);
        line.turn = None;
    }

    /// Starts the chain again from the task's new revision, if the base is not where the chain expects it.
    pub(super) fn follow_base(&mut self, task: &Task, revision: &Revision) {
        let Some((base, mut line)) = self.edit_line(task) else { return };
        if line.first_if_passed() != Some(&task.key)
            || line.tip.as_ref() == Some(&revision.base_commit)
        {
            return;
        }
        self.cut_chain(&mut line, 1);
        (line.start, line.start_has_passed) = (Some(revision.base_commit.clone()), false);
        line.tip.clone_from(&line.start);
        line.links[0].commit = revision.commit.clone();
        line.links[0].built_by = (task.key.clone(), revision.attempt_id);
        self.store_line(&base, line);
    }
}
