//! A red base: one that fails a check by itself. One task, the mender, is corrected for that failure.
//! The others wait until the base moves, and cost nothing meanwhile.

mod rules;

use serde::{Deserialize, Serialize};

use crate::state::rows_of;
use crate::{
    CheckOutcome, CommitId, FailureKey, GateName, Phase, ProjectId, State, Task, TaskKey,
    Timestamp, Verdict, WaitReason,
};

/// What a worker says of a failure that the base has too.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct RedBase {
    pub failure: FailureKey,
    /// Whether the base branch has left the commit that failed.
    pub has_moved: bool,
}

/// A task's wait for a red base.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct BaseWait {
    pub gate: GateName,
    pub failure: FailureKey,
    /// When the task is gated again even if the base has not moved, since the cause may lie outside
    /// the repository.
    pub until: Timestamp,
}

impl Task {
    pub fn base_wait(&self) -> Option<&BaseWait> {
        if let Phase::AwaitingBase(wait) = &self.phase { Some(wait) } else { None }
    }

    fn base_commit(&self) -> Option<&CommitId> {
        self.revision.as_ref().map(|revision| &revision.base_commit)
    }

    /// Whether this verdict of the task passes all that the base has failed for the other task.
    fn mends_for(&self, verdict: &Verdict, other: &Task) -> bool {
        other.verdicts.last().is_some_and(|red| {
            let passed = Vec::from_iter(verdict.evidence.checks_with(CheckOutcome::Passed));
            self.base_commit() == other.base_commit()
                && self.commit() == Some(&verdict.commit)
                && verdict.gate == red.gate
                && red
                    .evidence
                    .checks_with(CheckOutcome::FailsOnBase)
                    .all(|it| passed.contains(&it))
        })
    }
}

impl State {
    /// The projects in which a task waits for a red base.
    pub fn projects_awaiting_base(&self) -> impl Iterator<Item = &ProjectId> {
        self.index.awaiting_base.keys()
    }

    /// Whether the leader should propose [`crate::Command::NoteBase`], having found the base at `tip`.
    pub fn has_news_of_base(&self, id: &ProjectId, tip: &CommitId, now: Timestamp) -> bool {
        self.awaiting_base(id).any(|(task, wait)| {
            self.wait_is_over(task, wait, tip, now) || self.is_first_to_mend(task, &wait.failure)
        })
    }

    /// Whether some worker is able to see that the project's red base has moved.
    pub fn can_look_at_base(&self, id: &ProjectId) -> bool {
        let needed = self.project(id).map(|project| self.needs_of_look_at_base(project));
        needed.is_ok_and(|needed| self.workers().any(|worker| worker.has(&needed)))
    }

    pub(crate) fn wait_for_base(&self, task: &Task, wait: &BaseWait) -> WaitReason {
        let red = task.verdicts.last().into_iter().map(|verdict| &verdict.evidence);
        let mender = self.mender(&task.key.project, &wait.failure);
        WaitReason::GreenBase {
            task: task.key.clone(),
            base: self.config_of(task).base.clone(),
            checks: red.flat_map(|it| it.checks_with(CheckOutcome::FailsOnBase)).cloned().collect(),
            mender: mender.map(|key| (key.clone(), self.tasks[&key].status())),
            is_watched: self.can_look_at_base(&task.key.project),
        }
    }

    /// The project's tasks that wait for a red base, oldest first.
    fn awaiting_base(&self, id: &ProjectId) -> impl Iterator<Item = (&Task, &BaseWait)> {
        self.index.awaiting_base.get(id).into_iter().flatten().filter_map(|(_, key)| {
            let task = self.tasks.get(key)?.plain()?;
            Some((task, task.base_wait()?))
        })
    }

    fn wait_is_over(&self, task: &Task, wait: &BaseWait, tip: &CommitId, now: Timestamp) -> bool {
        task.base_commit() != Some(tip)
            || now >= wait.until
            || task.config_version != self.projects[&task.key.project].version
    }

    /// The task that is to mend this failure, or has done so. One that has blocked keeps the job, or
    /// else each task in turn would spend its corrections on it.
    pub(crate) fn mender(&self, id: &ProjectId, failure: &FailureKey) -> Option<TaskKey> {
        let task = self.projects[id].menders.get(failure)?.clone();
        let key = TaskKey { project: id.clone(), task };
        let status = self.tasks.get(&key)?.status();
        (!status.is_final()).then_some(key)
    }

    /// Whether the failure has no mender, and no older task waits for it or may yet meet it.
    fn is_first_to_mend(&self, task: &Task, failure: &FailureKey) -> bool {
        let id = &task.key.project;
        if self.mender(id, failure).is_some() {
            return false;
        }
        let waiting = self.awaiting_base(id).find(|(_, wait)| wait.failure == *failure);
        if waiting.is_some_and(|(oldest, _)| oldest.number < task.number) {
            return false;
        }
        let queues = self.index.queued.get(id).into_iter().flat_map(|queues| queues.values());
        let queued = queues.filter_map(|steps| Some(steps.get_min()?.0));
        let running = self.registry.values().map(|running| &running.task);
        let others = running.chain(self.delayed().map(|(_, key, _)| key));
        let others =
            others.filter(|key| key.project == *id).filter_map(|key| self.active_task(key));
        queued.chain(others.map(|other| other.number)).all(|number| number >= task.number)
    }

    /// A task that has already passed what the base has failed for this one.
    fn mended_for(&self, task: &Task) -> Option<TaskKey> {
        let rows = rows_of(&self.tasks, &task.key.project, None);
        let mut open = rows.filter(|(_, row)| !row.status().is_final());
        let found = open.find(|(key, row)| {
            let other = row.task();
            **key != task.key && other.verdicts.iter().any(|it| other.mends_for(it, task))
        });
        found.map(|(key, _)| key.clone())
    }
}
