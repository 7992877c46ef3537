//! A task's pull request, and how to tell what has changed in it.

pub(crate) mod rules;

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::state::rows_of;
use crate::{
    BranchName, CommitId, Phase, ProjectId, Revision, State, StepKind, Task, TaskKey, limits,
};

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

/// A pull request on GitHub.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PullRequest {
    pub number: u64,
    pub url: String,
    pub state: PullRequestState,
    pub head: CommitId,
    /// Its branch. That is absent for a fork, where gateraft cannot push.
    pub branch: Option<BranchName>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum PullRequestState {
    Open,
    /// Merged, as this commit if GitHub names one.
    Merged(Option<CommitId>),
    Closed,
}

/// A pull request as a worker saw it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ObservedPullRequest {
    pub pull_request: PullRequest,
    /// The ids of the reviews that ask for changes, from people with write access.
    pub reviews: Vec<u64>,
    /// The text of those reviews.
    #[serde(rename = "request")]
    pub review_text: Arc<str>,
}

/// What a poll has found that the state does not hold.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PullRequestChange {
    /// It was merged or closed.
    Ended,
    /// A person has pushed to it.
    Pushed,
    /// A new review asks for changes.
    Reviewed,
    /// The task has finished, and its pull request needs no more polls.
    Settled,
}

impl Task {
    pub fn pull_request(&self) -> Option<&PullRequest> {
        self.tracked.as_ref()?.found.as_ref()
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
        found.map(|found| &found.head).into_iter().chain(newer)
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

    /// Whether a poll has anything to look for, and would not get in the way of a step.
    pub fn can_be_polled(&self) -> bool {
        let step_calls_github = self.running().is_some()
            && self.step().is_some_and(|s| matches!(s.kind, StepKind::Publish | StepKind::Merge));
        self.is_watched()
            && !step_calls_github
            && (self.pull_request().is_some() || self.is_final())
    }

    /// What a poll has found that the task does not know yet, if anything.
    ///
    /// `as_of` is the number of the task's last event when the poll began. After a later event,
    /// only a merge or a close counts, since gateraft may have replaced the head that the poll saw.
    pub fn observed_change(
        &self,
        as_of: u64,
        observed: Option<&ObservedPullRequest>,
    ) -> Option<PullRequestChange> {
        let is_fresh = as_of == self.last_event_number();
        let seen = observed.map(|observed| &observed.pull_request);
        if !self.is_watched() {
            return None;
        }
        if self.is_final() {
            return is_fresh.then_some(PullRequestChange::Settled);
        }
        let (known, observed, seen) = (self.pull_request()?, observed?, seen?);
        match seen.state {
            _ if seen.number != known.number => None,
            PullRequestState::Merged(_) | PullRequestState::Closed => {
                Some(PullRequestChange::Ended)
            }
            PullRequestState::Open if !is_fresh => None,
            // To act on a push now would end the run. Its work is merged with the push afterwards.
            _ if self.is_being_corrected() => None,
            _ if self.expected_heads().all(|head| *head != seen.head) => {
                Some(PullRequestChange::Pushed)
            }
            _ => (self.takes_reviews() && self.has_new_reviews(observed))
                .then_some(PullRequestChange::Reviewed),
        }
    }

    pub(crate) fn has_new_reviews(
        &self,
        ObservedPullRequest { reviews, review_text, .. }: &ObservedPullRequest,
    ) -> bool {
        let known = self.known_reviews();
        !reviews.is_empty()
            && !review_text.is_empty()
            && known.len() + reviews.len() <= limits::REVIEWS
            && reviews.iter().all(|id| !known.contains(id))
    }

    pub(crate) fn is_watched(&self) -> bool {
        self.tracked.as_ref().is_some_and(|tracked| tracked.is_watched)
    }

    /// Whether the task's commit is its own base commit. GitHub takes no pull request for such a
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

impl State {
    /// The tasks whose pull requests the leader has polled, with their numbers if those are known.
    pub fn watched<'a>(
        &'a self,
        project: &ProjectId,
    ) -> impl Iterator<Item = (&'a TaskKey, &'a Option<u64>)> + use<'a> {
        rows_of(&self.index.watched, project, None)
    }

    pub fn is_watched(&self, key: &TaskKey) -> bool {
        self.index.watched.contains_key(key)
    }
}
