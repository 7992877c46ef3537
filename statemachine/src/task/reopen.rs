//! Starting a cancelled task again. It keeps its work, its spend and its counts of corrections.

use std::sync::Arc;

use gateraft_guards::guard;

use super::commands::wrong_status;
use crate::{Outcome, Phase, Revision, State, Task, TaskEventKind, TaskKey, Wanted};

impl State {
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
        self.go_on_with_correction(&mut task);
        self.start(&mut task);
        self.store_and_reply(task)
    }
}

impl Task {
    /// Takes approved work from the task's branch, since a cancelled task has let go of its refs,
    /// which may be deleted by now.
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
        if let Some(submitted) = &mut Arc::make_mut(&mut self.spec).pull_request {
            // The person's consent was for the commit that the fork had then.
            submitted.allows_fork = false;
            self.revision = None;
        }
        let notes = std::mem::take(&mut self.extras().forge);
        self.extras().forge.closed = closed.or(notes.closed);
    }
}
