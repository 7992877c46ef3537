//! A task's pull request, and what the task knows of it.

pub(crate) mod checks;
pub(crate) mod poll;
pub(crate) mod queue;
pub(crate) mod rules;
mod stacked;

use serde::{Deserialize, Serialize};

use self::stacked::Refresh;
use crate::{Block, BranchName, CommitId, Phase, QueueCommit, Reason, Revision, StepKind, Task};

/// The pull request that a person has named with `task submit --pr`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SubmittedPullRequest {
    pub number: u64,
    pub allows_fork: bool,
}

/// What a task knows of its pull request, from its first `publish` step on.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct TrackedPullRequest {
    /// The pull request as it was last noted. Even while this is absent, a lost attempt may have
    /// opened one.
    pub(crate) found: Option<PullRequest>,
    /// Whether the leader has it polled. A finished task's is polled once more, to close it.
    pub(crate) is_watched: bool,
    /// The length of the task's `accepted` when `found.head` was noted.
    pub(crate) head_since: usize,
    /// The index in `accepted` of the commit that a person pushed last, once that is pinned.
    pub(crate) kept: Option<usize>,
    /// The ids of the reviews that have been acted on.
    pub(crate) reviews: Vec<u64>,
    /// How many of those reviews have been answered by a new commit on the pull request.
    pub(crate) answered: usize,
}

/// What a task knows of its pull request beyond [`TrackedPullRequest`], whose fields are those of format 1.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct ForgeNotes {
    /// The commits of candidates that a landing may have put on the pull request's branch.
    pub offered: Vec<CommitId>,
    /// The last commit that the forge's merge queue made for it, and whether that passed the gates.
    queued: Option<(QueueCommit, Option<bool>)>,
    /// The approved commits of the unmerged tasks that its work was put on.
    stood_on: Vec<CommitId>,
    refresh: Option<Refresh>,
    /// The number of the pull request that was closed before the task was reopened.
    pub closed: Option<u64>,
    /// Whether a submitted pull request's task was reopened. The person's consent to a fork was for an
    /// earlier commit.
    pub is_reopened: bool,
}

/// A pull request on a forge.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PullRequest {
    pub number: u64,
    pub url: String,
    pub state: PullRequestState,
    pub head: CommitId,
    /// Its branch. That is absent for a fork, where gateraft cannot push.
    pub branch: Option<BranchName>,
}

/// Whether a pull request is open, merged or closed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum PullRequestState {
    Open,
    /// Merged, as this commit if the forge names one.
    Merged(Option<CommitId>),
    Closed,
}

impl Task {
    pub fn pull_request(&self) -> Option<&PullRequest> {
        self.tracked.as_ref()?.found.as_ref()
    }

    /// The commit that put the change on the base, whether gateraft or the forge made it.
    pub fn landed_as(&self) -> Option<&CommitId> {
        match self.pull_request().map(|found| &found.state) {
            Some(PullRequestState::Merged(commit)) if self.merged_as.is_none() => commit.as_ref(),
            _ => self.merged_as.as_ref(),
        }
    }

    pub fn is_from_fork(&self) -> bool {
        self.pull_request().is_some_and(|found| found.branch.is_none())
    }

    /// The branch on which the last gate puts the commit that it approves.
    pub fn branch(&self) -> String {
        let own = self.pull_request().and_then(|found| found.branch.as_ref());
        own.map_or_else(|| self.key.task.branch(), ToString::to_string)
    }

    /// The commits that the branch can be at unless a person has pushed to it.
    pub fn expected_heads(&self) -> impl Iterator<Item = &CommitId> {
        let found = self.pull_request();
        let since = self.tracked.as_ref().filter(|_| found.is_some()).map_or(0, |p| p.head_since);
        let newer = self.accepted.iter().skip(since).map(|revision| &revision.commit);
        found.map(|found| &found.head).into_iter().chain(newer).chain(self.offered())
    }

    /// The commits of candidates that a landing may have put on the branch.
    pub fn offered(&self) -> &[CommitId] {
        self.forge_notes().map_or(&[], |notes| &notes.offered)
    }

    /// The number of the pull request that was closed before the task was reopened.
    pub fn closed_pull_request(&self) -> Option<u64> {
        self.forge_notes()?.closed
    }

    /// Whether the task is blocked until a person allows a fork's new commit to run.
    pub(crate) fn awaits_fork_consent(&self) -> bool {
        matches!(self.phase, Phase::Blocked(Block { reason: Reason::ForkPushed { .. }, .. }))
    }

    fn forge_notes(&self) -> Option<&ForgeNotes> {
        Some(&self.extras.as_ref()?.forge)
    }

    /// The commit that a person pushed last, which must stay in the history of every later
    /// revision.
    pub fn kept(&self) -> Option<&Revision> {
        self.accepted.get(self.tracked.as_ref()?.kept?)
    }

    /// The ids of the reviews that have been acted on.
    pub fn known_reviews(&self) -> &[u64] {
        self.tracked.as_ref().map_or(&[], |tracked| &tracked.reviews)
    }

    /// Whether a new review is acted on now. It waits until the gates have approved, so that it
    /// interrupts no paid work.
    pub fn takes_reviews(&self) -> bool {
        self.is_mergeable() && self.landing.is_none()
    }

    /// Whether it was submitted as a pull request that no worker has looked at yet.
    pub fn is_unread_pull_request(&self) -> bool {
        self.spec.pull_request.is_some() && self.pull_request().is_none()
    }

    pub(crate) fn is_watched(&self) -> bool {
        self.tracked.as_ref().is_some_and(|tracked| tracked.is_watched)
    }

    /// Whether the task's commit is its own base commit. A forge takes no pull request for such a
    /// task.
    pub fn changes_nothing(&self) -> bool {
        self.revision.as_ref().is_some_and(|revision| revision.commit == revision.base_commit)
    }

    /// Whether every gate has approved, and only the pull request is missing.
    pub(crate) fn is_being_published(&self) -> bool {
        matches!(&self.phase, Phase::Active(step) if step.kind == StepKind::Publish)
            && !self.is_unread_pull_request()
    }
}
