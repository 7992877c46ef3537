//! A task's pull request, and what a new sighting of it means.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::state::rows_of;
use crate::{
    BranchName, CommitId, Invalid, Phase, ProjectId, Revision, State, StepKind, Task, TaskKey,
    limits,
};

/// `task submit --pr`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SubmittedPull {
    pub number: u64,
    pub allows_fork: bool,
}

/// What a task knows from its first `publish` step on.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Pull {
    /// While this is absent, an attempt that was lost may have opened one all the same.
    pub(crate) found: Option<PullRequest>,
    /// Whether the leader has it polled. A finished task's is polled once more, to close it.
    pub(crate) is_watched: bool,
    /// The length of the task's `accepted` when `found.head` was noted.
    pub(crate) head_since: usize,
    /// The place in `accepted` of what a person pushed last, once that is pinned.
    pub(crate) kept: Option<usize>,
    /// The reviews that have been acted on.
    pub(crate) reviews: Vec<u64>,
    /// How many of them the pull request has had an answer to.
    pub(crate) answered: usize,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PullRequest {
    pub number: u64,
    pub url: String,
    pub state: PullState,
    pub head: CommitId,
    /// Absent for a fork, where gateraft cannot push.
    pub branch: Option<BranchName>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum PullState {
    Open,
    Merged(Option<CommitId>),
    Closed,
}

/// A pull request as a worker saw it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Sighting {
    pub pull_request: PullRequest,
    /// Those that ask for changes, from people with write access.
    pub reviews: Vec<u64>,
    /// What they say.
    pub request: Arc<str>,
}

/// What a poll has found that the state does not hold.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum News {
    Ended,
    Pushed,
    Reviewed,
    /// The task is over, and nothing is left to do on its pull request.
    Settled,
}

impl Sighting {
    pub(crate) fn validate(&self) -> Result<(), Invalid> {
        Invalid::unless_filled("url", &self.pull_request.url, limits::REPO_BYTES)?;
        Invalid::unless_counted("reviews", self.reviews.len(), "ids", 0..=limits::REVIEWS)?;
        Invalid::unless_within("request", self.request.len(), limits::NOTE_BYTES)
    }
}

impl Task {
    pub fn pull_request(&self) -> Option<&PullRequest> {
        self.pull.as_ref()?.found.as_ref()
    }

    pub fn is_from_fork(&self) -> bool {
        self.pull_request().is_some_and(|found| found.branch.is_none())
    }

    /// Where the last gate puts the commit that it approves.
    pub fn branch(&self) -> String {
        let own = self.pull_request().and_then(|found| found.branch.as_ref());
        own.map_or_else(|| self.key.task.branch(), ToString::to_string)
    }

    /// The commits that the branch can be at unless a person has pushed to it.
    pub fn expected_heads(&self) -> impl Iterator<Item = &CommitId> {
        let found = self.pull_request();
        let since = self.pull.as_ref().filter(|_| found.is_some()).map_or(0, |p| p.head_since);
        let newer = self.accepted.iter().skip(since).map(|revision| &revision.commit);
        found.map(|found| &found.head).into_iter().chain(newer)
    }

    /// A person's commit, which stays in the history of every later revision.
    pub fn kept(&self) -> Option<&Revision> {
        self.accepted.get(self.pull.as_ref()?.kept?)
    }

    pub fn known_reviews(&self) -> &[u64] {
        self.pull.as_ref().map_or(&[], |pull| &pull.reviews)
    }

    /// A review waits until the gates are through, so that it interrupts no paid work.
    pub fn takes_reviews(&self) -> bool {
        self.is_mergeable() && self.landing.is_none()
    }

    /// Whether it was submitted as a pull request that no worker has looked at yet.
    pub fn awaits_first_look(&self) -> bool {
        self.spec.pull_request.is_some() && self.pull_request().is_none()
    }

    /// Whether a poll has anything to look for, and would not get in the way of a step.
    pub fn can_be_polled(&self) -> bool {
        let talks = self.running().is_some()
            && self.step().is_some_and(|s| matches!(s.kind, StepKind::Publish | StepKind::Merge));
        self.is_watched() && !talks && (self.pull_request().is_some() || self.is_final())
    }

    /// `as_of` is the task's last event when the poll began. If there has been another since, the
    /// head that it saw may be one that gateraft has replaced.
    pub fn news(&self, as_of: u64, sighting: Option<&Sighting>) -> Option<News> {
        let is_fresh = as_of == self.last_event_number();
        let seen = sighting.map(|sighting| &sighting.pull_request);
        if !self.is_watched() {
            return None;
        }
        if self.is_final() {
            return is_fresh.then_some(News::Settled);
        }
        let (known, sighting, seen) = (self.pull_request()?, sighting?, seen?);
        match seen.state {
            _ if seen.number != known.number => None,
            PullState::Merged(_) | PullState::Closed => Some(News::Ended),
            PullState::Open if !is_fresh => None,
            _ if self.expected_heads().all(|head| *head != seen.head) => Some(News::Pushed),
            _ => (self.takes_reviews() && self.has_new_reviews(sighting)).then_some(News::Reviewed),
        }
    }

    pub(crate) fn has_new_reviews(&self, Sighting { reviews, request, .. }: &Sighting) -> bool {
        let known = self.known_reviews();
        !reviews.is_empty()
            && !request.is_empty()
            && known.len() + reviews.len() <= limits::REVIEWS
            && reviews.iter().all(|id| !known.contains(id))
    }

    pub(crate) fn is_watched(&self) -> bool {
        self.pull.as_ref().is_some_and(|pull| pull.is_watched)
    }

    /// GitHub takes no pull request without a change.
    pub fn changes_nothing(&self) -> bool {
        self.revision.as_ref().is_some_and(|revision| revision.commit == revision.base_commit)
    }

    /// Whether every gate has approved, and only the pull request is missing.
    pub(crate) fn is_being_published(&self) -> bool {
        matches!(&self.phase, Phase::Active(step) if step.kind == StepKind::Publish)
            && !self.awaits_first_look()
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
