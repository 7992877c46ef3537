//! A turn to move the base, and the landing of a candidate.
//!
//! The turn is in the log before its step is delivered. From then on the candidate may be on the base
//! or on its way there, so none of its tasks can be changed until the step has an outcome or is given up.

use gateraft_guards::guard;

use super::line::{Link, MergeLine, Turn};
use crate::{
    Action, AttemptId, BlockOrigin, CommitId, Ending, Phase, Reason, Revision, State, StepKind,
    Task, TaskEventKind, TaskKey, limits,
};

impl MergeLine {
    /// The task of each link that is landing, with its commit on the one before.
    pub(super) fn landing_changes(&self) -> Vec<(TaskKey, Revision)> {
        let change = |(position, Link { task, commit, built_by, .. }): (usize, &Link)| {
            let (commit, base_commit) = (commit.clone(), self.parent(position)?.clone());
            Some((task.clone(), Revision { commit, base_commit, attempt_id: built_by.1 }))
        };
        self.landing().iter().enumerate().filter_map(change).collect()
    }
}

impl Task {
    /// Whether an attempt to merge, from `since` on, has not said how its push went.
    pub(super) fn has_unanswered_push(&self, since: AttemptId, but: Option<AttemptId>) -> bool {
        let pushes = self.attempts.iter().filter(|it| it.step == StepKind::Merge);
        pushes
            .filter(|it| it.attempt_id >= since && Some(it.attempt_id) != but)
            .any(|it| !matches!(it.ending, Some(Ending::Merge(_))))
    }
}

impl State {
    /// The commit that may be on its way to the base with the task's change.
    pub fn landing_of<'a>(&'a self, task: &'a Task) -> Option<&'a CommitId> {
        let links = self.line_of(task).map_or(&[][..], MergeLine::landing);
        let last = links.last().filter(|_| links.iter().any(|link| link.task == task.key));
        task.landing.as_ref().map(|it| &it.commit).or(last.map(|link| &link.commit))
    }

    /// Whether the task's `merge` step lands a candidate.
    pub fn lands_candidate(&self, task: &Task) -> bool {
        self.line_of(task)
            .and_then(|line| line.landing().last())
            .is_some_and(|it| it.task == task.key)
    }

    /// Makes the task's turn its own for good, since this attempt starts its `merge` step.
    pub(crate) fn begin_turn(&mut self, task: &mut Task, attempt_id: AttemptId) {
        let Some((base, mut line)) = self.edit_line(task) else { return };
        let Some(turn) = line.turn.as_mut().filter(|it| it.since.is_none() && it.task == task.key)
        else {
            return;
        };
        turn.since = Some(attempt_id);
        if let [.., last] = line.landing() {
            let (commit, changes) = (last.commit.clone(), line.landing().len());
            let event = TaskEventKind::CandidateLands { commit, changes };
            for link in line.landing() {
                self.change_task(task, &link.task, |state, it| {
                    it.record(state.now, event.clone());
                    if it.pull_request().is_some() && guard!("offered-commit-is-expected") {
                        it.extras().forge.offered.push(link.commit.clone());
                    }
                });
            }
        }
        self.store_line(&base, line);
    }

    /// Gives the first task of each line the turn that it has had in format 1.
    pub(crate) fn migrate_lines(&mut self) {
        for base in Vec::from_iter(self.index.merge_queues.keys().cloned()) {
            let Some(task) = self.tasks_in_line(&base).next() else { continue };
            let since = task.attempts.last().map(|attempt| attempt.attempt_id);
            let turn = Some(Turn { task: task.key.clone(), links: 0, since });
            self.store_line(&base, MergeLine { turn, ..MergeLine::default() });
        }
    }

    /// Makes each task of the candidate that `own` has pushed done.
    pub(super) fn land_candidate(&mut self, own: &mut Task) {
        let Some((base, mut line)) = self.edit_line(own) else { return };
        for (key, revision) in line.landing_changes() {
            line.start = Some(revision.commit.clone());
            self.change_task(own, &key, |state, task| state.land(task, revision));
        }
        let count = line.landing().len();
        line.links.drain(..count);
        (line.turn, line.start_has_passed) = (None, true);
        self.store_line(&base, line);
    }

    /// Makes the task done, with the commit that has put its change on the base.
    pub(super) fn land(&mut self, task: &mut Task, revision: Revision) {
        task.merged_as = Some(revision.commit.clone());
        task.record(self.now, TaskEventKind::Merged { commit: task.merged_as.clone() });
        (task.revision, task.landing, task.pending_correction) = (Some(revision), None, None);
        self.set_inactive_phase(task, Phase::Done);
    }

    /// Drops the chain, since a push from outside has moved the base under the candidate of `own`.
    pub(super) fn start_over(&mut self, own: &mut Task) {
        let Some((base, mut line)) = self.edit_line(own) else { return };
        // A pull request that has changed ends a landing too, and an earlier push may then still succeed.
        let since =
            line.turn.as_ref().and_then(|turn| turn.since).filter(|_| own.pull_request().is_some());
        if since.is_some_and(|since| own.has_unanswered_push(since, own.running())) {
            self.doubt(own, line.landing_changes());
        }
        self.enqueue(own, Action::Merge, None);
        for (key, _) in line.landing_changes() {
            self.change_task(own, &key, |state, task| {
                task.record(state.now, TaskEventKind::BaseMoved);
                if let Some(reason) = task.count_update() {
                    state.stop_merge(task, reason);
                }
            });
        }
        line.turn = None;
        self.cut_chain(&mut line, 0);
        self.store_line(&base, line);
    }

    /// Ends a turn that a task has left. If that task is blocked, so are all that were to land with it.
    pub(super) fn end_broken_turn(&mut self, line: &mut MergeLine) {
        let Some(Turn { task: key, links, since: Some(since) }) = line.turn.clone() else { return };
        let is_in_line = |key: &TaskKey| self.active_task(key).is_some_and(|it| it.merge.is_some());
        let is_with_forge = self.active_task(&key).is_some_and(Task::is_in_forge_queue);
        if is_in_line(&key)
            && !is_with_forge
            && line.landing().iter().all(|link| is_in_line(&link.task))
        {
            return;
        }
        let (changes, holder) = (line.landing_changes(), self.task(&key).ok());
        line.turn = None;
        let Some(holder) = holder.filter(|it| links > 0 || it.merged_as.is_some()) else { return };
        self.cut_chain(line, 0);
        if holder.has_unanswered_push(since, None) && guard!("candidate-stays-in-doubt") {
            self.doubt(&holder, changes.clone());
        }
        for (key, _) in changes {
            let Some(mut task) = self.active_task(&key).filter(|it| it.merge.is_some()).cloned()
            else {
                continue;
            };
            match &holder.phase {
                Phase::Blocked(block) => self.stop_merge(&mut task, block.reason.clone()),
                _ => self.enqueue(&mut task, Action::Merge, None),
            }
            self.store(task);
        }
    }

    /// Blocks a task whose candidate did not land. Its approval stands.
    pub(crate) fn stop_merge(&mut self, task: &mut Task, cause: Reason) {
        self.block(task, BlockOrigin::Infra, Reason::MergeStopped { cause: cause.into() });
    }
}

impl Task {
    /// Counts that the change must be gated on a newer base. Returns why it may not, if that has
    /// happened too often.
    pub(super) fn count_update(&mut self) -> Option<Reason> {
        let merge = self.merge.as_mut()?;
        merge.updates += 1;
        let (base, updates) = (merge.base.branch.clone(), limits::UPDATES_PER_MERGE);
        (merge.updates > updates && guard!("updates-of-a-merge"))
            .then_some(Reason::BaseKeptMoving { base, updates })
    }
}
