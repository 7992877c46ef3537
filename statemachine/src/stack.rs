//! Stacks: with `stack = true`, a task starts on the approved work of those that it comes after. When
//! that work changes, the task is moved to the new work or waits for it, and no agent is paid for that.

use std::sync::Arc;

use gateraft_guards::guard;
use serde::{Deserialize, Serialize};

use crate::format::packed_task::TaskRow;
use crate::{CommitId, Phase, State, Status, Task, TaskEventKind, TaskId, TaskKey};

/// What a task knows of the work that it stands on.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct StackState {
    /// Whether that work has lost its approval since the task was last moved.
    pub is_stale: bool,
    /// Whether the tasks below do not go together, so that this one waits until they have landed.
    pub awaits_landing: bool,
}

/// How far a task has got, for those that come after it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Standing {
    Unapproved,
    Approved,
    InLine,
    Done,
}

impl Task {
    /// How far the task has got, for those that come after it.
    pub(crate) fn standing(&self) -> Standing {
        match self.phase {
            Phase::Done => Standing::Done,
            _ if self.merge.is_some() => Standing::InLine,
            _ if self.is_mergeable() || self.is_refreshing() => Standing::Approved,
            _ => Standing::Unapproved,
        }
    }

    fn stack_state(&self) -> StackState {
        self.extras.as_ref().map(|extras| extras.stack).unwrap_or_default()
    }
}

impl TaskRow {
    fn standing(&self) -> Standing {
        match (self.plain(), self.status()) {
            (Some(task), _) => task.standing(),
            (None, Status::Done) => Standing::Done,
            (None, Status::AwaitingUser) => Standing::Approved,
            (None, _) => Standing::Unapproved,
        }
    }
}

impl State {
    /// The dependencies that keep the task from starting.
    pub(crate) fn unmet_dependencies(
        &self,
        task: &Task,
    ) -> impl Iterator<Item = (&TaskKey, &TaskRow)> {
        let stacks = self.stacks(task);
        self.unlanded_dependencies(task).filter(move |(_, row)| {
            !stacks || row.standing() == Standing::Unapproved && guard!("stack-on-approved-work")
        })
    }

    /// A dependency that is neither done nor in the merge line.
    pub(crate) fn dependency_out_of_line(&self, task: &Task) -> Option<&TaskKey> {
        let mut below = self.unlanded_dependencies(task);
        below.find(|(_, row)| row.standing() < Standing::InLine).map(|(key, _)| key)
    }

    /// Whether the task starts as soon as those that it comes after are approved.
    pub(crate) fn stacks(&self, task: &Task) -> bool {
        self.projects[&task.key.project].current().stack && !task.stack_state().awaits_landing
    }

    /// The task of a stack whose published branch this one was given as its work.
    pub(crate) fn stacked_source(&self, task: &Task) -> Option<Arc<Task>> {
        let id = TaskId::of_branch(task.source_branch.as_ref()?.as_str())?;
        let source = self.task(&task.key.sibling(&id)).ok()?;
        (self.config_of(&source).stack && source.has_had_dependencies()).then_some(source)
    }

    /// Commits that the task's branch may hold, and that are the work of tasks below it. Its own change
    /// starts after the newest of them.
    pub fn commits_below(&self, task: &Task) -> Vec<CommitId> {
        let earlier = task.spec.after.iter().filter_map(|id| self.task(&task.key.sibling(id)).ok());
        let mut commits =
            Vec::from_iter(earlier.flat_map(|it| it.accepted.clone()).map(|it| it.commit));
        // The work below was put together anew for each revision.
        let source = self.stacked_source(task).filter(|_| guard!("stacked-branch-is-cut"));
        let own = task.accepted.iter().filter(|_| task.has_had_dependencies());
        let revisions = own.chain(source.iter().flat_map(|source| &source.accepted));
        commits.extend(revisions.map(|revision| revision.base_commit.clone()));
        commits
    }

    /// Has the task wait until those below it have landed, since their work does not go together or
    /// fails a check.
    pub(crate) fn await_landing_below(&mut self, task: &mut Task, reason: String) {
        task.record(self.now, TaskEventKind::CannotStack { reason });
        task.extras().stack = StackState { is_stale: true, awaits_landing: true };
        self.await_dependencies(task);
    }

    /// Brings a task in step with those that it comes after. `is_stale` says that one of them has lost
    /// its approval. A run that is under way finishes first.
    pub(crate) fn follow_dependencies(&mut self, key: &TaskKey, is_stale: bool) {
        let Some(mut task) = self.edit(key).ok().filter(|task| !task.is_final()) else { return };
        let has_begun = task.has_started();
        if is_stale && has_begun && !task.stack_state().is_stale && guard!("stack-follows-its-base")
        {
            task.extras().stack.is_stale = true;
            self.store(task.clone());
        }
        let is_held = task.running().is_some() && task.merge.is_none()
            || task.holds_finished_work() && task.phase != Phase::Backlog
            || self.landing_of(&task).is_some()
            || matches!(task.phase, Phase::Blocked(_) | Phase::ChangesRequested(_))
                && !task.is_mergeable();
        let is_unmet = self.unmet_dependencies(&task).next().is_some();
        match task.phase {
            _ if is_held => return,
            Phase::Backlog if is_unmet || !(has_begun || self.stacks(&task)) => return,
            Phase::Backlog => self.start(&mut task),
            _ if is_unmet => {
                task.record(self.now, TaskEventKind::AwaitsWorkBelow);
                self.await_dependencies(&mut task);
            }
            _ if task.stack_state().is_stale && task.revision.is_some() => {
                self.await_dependencies(&mut task);
                self.start(&mut task);
            }
            _ if task.is_refreshing() && self.dependency_out_of_line(&task).is_some() => {
                // Its gates go on, and it then waits for a person.
                let Some(_) = task.merge.take() else { return };
            }
            _ if task.merge.is_some() && self.dependency_out_of_line(&task).is_some() => {
                task.record(self.now, TaskEventKind::AwaitingUser);
                self.set_inactive_phase(&mut task, Phase::AwaitingUser);
            }
            Phase::AwaitingUser if self.is_covered_by_early_merge(&task) => {
                self.queue_for_merge(&mut task)
            }
            _ if self.needs_refresh(&task) => self.refresh(&mut task),
            _ => return,
        }
        self.store(task);
    }

    /// Puts a task that has started back in the backlog.
    pub(crate) fn await_dependencies(&mut self, task: &mut Task) {
        self.set_correction_aside(task);
        task.approved = None;
        self.set_inactive_phase(task, Phase::Backlog);
    }
}

impl Task {
    /// Has the task's next step move its work, if what that stands on has changed.
    pub(crate) fn move_off_stale_work(&mut self) {
        if self.stack_state().is_stale && self.has_work() {
            (self.wants_rebase, self.extras().stack.is_stale) = (true, false);
        }
    }
}
