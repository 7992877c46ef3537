//! What a [`Story`] does with several pull requests.

use gateraft_statemachine::*;

use crate::story::*;

impl Story {
    /// A cluster with a forge and stacks, whose worker builds candidates.
    pub fn with_forge() -> Self {
        let mut story = Self::with_queue(|it| (it.forge, it.stack) = (Some(github()), true));
        story.add_capability("w1", "forges");
        story
    }

    /// Reports a poll that began after the task's last event.
    pub fn poll(&mut self, task: &str, observed: ObservedPullRequest) -> Outcome {
        let as_of = self.task(task).last_event_number();
        self.run(Command::NotePullRequest { task: key(task), as_of, observed: Some(observed.into()) })
    }

    /// The task's pull request at its commit, with the task's number.
    pub fn seen(&self, task: &str, state: PullRequestState, other: OtherNews) -> ObservedPullRequest {
        let task = self.task(task);
        let mut seen = observed(task.commit().unwrap().clone(), state);
        seen.pull_request.number = task.number;
        ObservedPullRequest { other, ..seen }
    }

    /// Runs the pending `publish` or `merge` step, which finds the pull request like this.
    pub fn find(&mut self, task: &str, state: PullRequestState, other: OtherNews) {
        let (attempt_id, observed) = (self.assign(task), self.seen(task, state, other).into());
        self.run(Command::RecordPullRequest { task: key(task), attempt_id, observed }).unwrap();
    }

    /// Takes a task with new work through its gates to its pull request.
    pub fn approve_and_publish(&mut self, task: &str) {
        self.approve(task);
        self.find(task, PullRequestState::Open, OtherNews::default());
    }

    /// Takes a new task that comes after these to its pull request.
    pub fn open_after(&mut self, task: &str, after: &[&str]) {
        self.finish_after(task, after);
        self.find(task, PullRequestState::Open, OtherNews::default());
    }

    pub fn has_forge_merge(&mut self, task: &str, merged_as: u64) {
        self.find(task, PullRequestState::Merged(Some(commit(merged_as))), OtherNews::default());
    }
}
