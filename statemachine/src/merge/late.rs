//! Pushes that were given up, and may land all the same. A push can stall in the network or in a
//! remote's hook for any time, and succeeds as long as the base is still at its parent. So it is
//! remembered until the base has moved, and if it has landed, its tasks are done whatever they were.

use gateraft_guards::guard;
use serde::{Deserialize, Serialize};

use crate::{
    BranchName, CommitId, Feature, Outcome, ProjectId, PullRequest, PullRequestState, Rejection,
    Reply, Revision, State, Task, TaskEventKind, TaskKey, limits,
};

/// A push to the base whose outcome nobody knows.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct DoubtfulPush {
    pub project: ProjectId,
    pub repo: String,
    pub base: BranchName,
    pub commit: CommitId,
    /// The commit that the base must be at for the push to succeed.
    pub parent: CommitId,
    /// Each task that it would land, with its commit.
    pub changes: Vec<(TaskKey, Revision)>,
}

impl Task {
    /// Whether a push or a forge is known to have put the task's change on the base.
    fn has_landed(&self) -> bool {
        let is_merged = |it: &PullRequest| matches!(it.state, PullRequestState::Merged(_));
        self.merged_as.is_some() || self.pull_request().is_some_and(is_merged)
    }
}

impl State {
    pub fn doubtful_pushes(&self) -> impl Iterator<Item = &DoubtfulPush> {
        self.doubtful_pushes.iter()
    }

    /// Remembers that an attempt of `pusher` may yet land these changes.
    pub(crate) fn doubt(&mut self, pusher: &Task, changes: Vec<(TaskKey, Revision)>) {
        let Some(((_, first), (_, last))) = changes.first().zip(changes.last()) else { return };
        if !self.has(Feature::MergeQueue) {
            return;
        }
        let config = self.config_of(pusher);
        let push = DoubtfulPush {
            project: pusher.key.project.clone(),
            repo: config.repo.clone(),
            base: config.base.clone(),
            commit: last.commit.clone(),
            parent: first.base_commit.clone(),
            changes,
        };
        if !self.doubtful_pushes.contains(&push) {
            if self.doubtful_pushes.len() == limits::DOUBTFUL_PUSHES {
                self.doubtful_pushes.pop_front();
            }
            self.doubtful_pushes.push_back(push);
        }
    }

    /// [`Self::doubt`] for a task that merges alone. A pull request may land by a push too, and no
    /// poll finds that once it is closed or has another head.
    pub(crate) fn doubt_own_push(&mut self, task: &Task, landing: Revision) {
        if task.pull_request().is_none() || guard!("pull-requests-push-stays-in-doubt") {
            self.doubt(task, vec![(task.key.clone(), landing)]);
        }
    }

    /// Drops the task's landing commit, which an earlier attempt may still be pushing.
    pub(crate) fn abandon_landing(&mut self, task: &mut Task) {
        if let Some(landing) = task.landing.take()
            && task.has_unanswered_push(landing.attempt_id, task.running())
        {
            self.doubt_own_push(task, landing);
        }
    }

    /// Settles a doubtful push, now that the base has left its parent.
    pub(crate) fn note_push(
        &mut self,
        id: &ProjectId,
        commit: &CommitId,
        has_landed: bool,
    ) -> Outcome {
        let is_it = |push: &DoubtfulPush| push.project == *id && push.commit == *commit;
        let position = self.doubtful_pushes.iter().position(is_it);
        let position = position.ok_or(Rejection::outdated("the push is settled"))?;
        let push = self.doubtful_pushes.remove(position);
        for (key, revision) in push.changes.into_iter().filter(|_| has_landed) {
            if let Some(mut task) = self.edit(&key).ok().filter(|task| !task.has_landed()) {
                task.record(self.now, TaskEventKind::LandedLate);
                self.land(&mut task, revision);
                task.unsettle_issue();
                self.store(task);
                self.start_dependents(&key);
            }
        }
        Ok(Reply::Done)
    }

    /// Forgets the doubtful pushes whose tasks have all expired.
    pub(crate) fn expire_doubtful_pushes(&mut self) {
        let tasks = &self.tasks;
        self.doubtful_pushes.retain(|it| it.changes.iter().any(|(key, _)| tasks.contains_key(key)));
    }
}
