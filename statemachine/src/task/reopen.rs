//! Cancelling a task, and starting it again. It keeps its work, its spend and its counts of corrections.

use gateraft_guards::guard;
use serde::{Deserialize, Serialize};

use super::commands::wrong_status;
use crate::{
    Block, Feature, Outcome, Phase, Revision, State, Task, TaskEventKind, TaskKey, Wanted,
};

/// What a cancelled task remembers for its reopening. One that was cancelled in format 1 has none.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Cancellation {
    /// The block that it was in. A reopening lifts none, since an assistant may reopen a task.
    block: Option<Block>,
}

impl State {
    pub(crate) fn set_cancelled(&mut self, task: &mut Task) {
        if self.has(Feature::Editing) {
            let block = match &task.phase {
                Phase::Blocked(block) if !task.is_mergeable() => Some(block.clone()),
                _ => None,
            };
            task.extras().cancellation = Some(Cancellation { block });
            self.note_unheard(task);
            self.set_correction_aside(task);
        }
        task.record(self.now, TaskEventKind::Cancelled);
        self.set_inactive_phase(task, Phase::Cancelled);
    }

    pub(crate) fn reopen(&mut self, key: &TaskKey) -> Outcome {
        let mut task = self.edit(key)?;
        if task.phase != Phase::Cancelled {
            return wrong_status(&task, Wanted::Reopen);
        }
        // The poll that closes its pull request would cancel it again.
        if task.is_watched() {
            return wrong_status(&task, Wanted::ReopenBeforePoll);
        }
        task.check_room_for_attempt()?;
        self.check_dependencies(key, &task.spec.after)?;
        task.recover_released_work();
        task.forget_pull_request();
        task.follow_issue_again();
        task.withdraw_early_merge();
        // It has not followed the work below it meanwhile.
        let is_stale = task.has_started() && !task.spec.after.is_empty();
        task.extras().stack.is_stale |= is_stale;
        let menders = &mut self.project_mut(&key.project).menders;
        *menders = menders.clone().into_iter().filter(|(_, id)| *id != key.task).collect();
        task.finished = None;
        task.record(self.now, TaskEventKind::Reopened);
        let block = task.extras().cancellation.take().and_then(|it| it.block);
        match block.filter(|_| guard!("reopening-lifts-no-block")) {
            Some(Block { origin, reason }) => self.block(&mut task, origin, reason),
            None => self.start(&mut task),
        }
        self.store_and_reply(task)
    }
}

impl Task {
    /// Whether the task keeps the ref of its last commit for a reopening, even if its branch has that
    /// commit. People delete the branch of a pull request that they close.
    pub(super) fn keeps_last_ref(&self) -> bool {
        self.phase == Phase::Cancelled
            && self.extras.as_ref().is_some_and(|it| it.cancellation.is_some())
            && guard!("cancelled-work-is-kept")
    }

    /// Notes which refs the task has let go of, since they may be deleted by now. In format 1 that included
    /// the ref of approved work, which is then taken from the task's branch.
    fn recover_released_work(&mut self) {
        let held = self.held_refs();
        let is_held = |it: &Revision| held.contains(&it.attempt_id);
        if self.revision.as_ref().is_some_and(|it| !is_held(it)) && guard!("reopen-from-the-branch")
        {
            self.source_branch = self.branch().parse().ok();
            (self.revision, self.wants_rebase) = (None, false);
        }
        let released = self.accepted.iter().filter(|it| !is_held(it)).map(|it| it.attempt_id);
        let released = released.collect();
        self.extras().released = released;
    }

    /// Forgets the task's closed pull request, so that it gets a new one. A submitted one is read
    /// again.
    fn forget_pull_request(&mut self) {
        let closed = self.tracked.take().and_then(|tracked| tracked.found).map(|it| it.number);
        let is_submitted = self.spec.pull_request.is_some();
        if is_submitted {
            self.revision = None;
        }
        let notes = std::mem::take(&mut self.extras().forge);
        self.extras().forge.closed = closed.or(notes.closed);
        self.extras().forge.is_reopened = is_submitted;
    }
}
