//! A task's pull request, and how to tell what has changed in it.

pub(crate) mod checks;
pub(crate) mod queue;
pub(crate) mod rules;
mod stacked;

use std::sync::Arc;

use gateraft_guards::guard;
use serde::{Deserialize, Serialize};

use self::stacked::Refresh;
use crate::state::rows_of;
use crate::{
    Block, BranchName, CommitId, FailedChecks, Feature, Phase, ProjectId, QueueCommit, QueuePlace,
    Reason, Revision, State, StepKind, Task, TaskKey, limits,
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

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum PullRequestState {
    Open,
    /// Merged, as this commit if the forge names one.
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
    #[serde(default, skip_serializing_if = "OtherNews::is_empty")]
    pub other: OtherNews,
}

/// What a worker says of a pull request that format 1 has no place for.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct OtherNews {
    pub failed_checks: Option<FailedChecks>,
    pub queue: Option<QueuePlace>,
    /// Whether the forge's merge has made a tree that the gates never saw.
    pub is_ungated: bool,
}

impl OtherNews {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}

/// What a poll has found that the state does not hold.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PullRequestChange {
    /// It exists, though no step has reported it.
    Found,
    /// It was merged or closed.
    Ended,
    /// A person has pushed to it.
    Pushed,
    /// A new review asks for changes.
    Reviewed,
    /// A check that the forge requires has failed.
    ChecksFailed,
    /// It has entered or left the forge's merge queue, or has a new commit there.
    Queue,
    /// The task has finished, and its pull request needs no more polls.
    Settled,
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
        Some(&self.writing.as_ref()?.forge)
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

    pub(crate) fn has_new_reviews(
        &self,
        ObservedPullRequest { reviews, review_text, .. }: &ObservedPullRequest,
    ) -> bool {
        let known = self.known_reviews();
        !reviews.is_empty()
            && !review_text.is_empty()
            && known.len() + reviews.len() <= limits::REVIEWS
            && (reviews.iter().all(|id| !known.contains(id)) || !guard!("review-once"))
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

impl State {
    /// Whether a poll has anything to look for, and would not get in the way of a step.
    pub fn can_be_polled(&self, task: &Task) -> bool {
        let calls_forge = |it: &Task| {
            it.running().is_some()
                && it.step().is_some_and(|s| matches!(s.kind, StepKind::Publish | StepKind::Merge))
        };
        let landing = self.line_of(task).map_or(&[][..], |line| line.landing());
        let pusher = landing.last().filter(|_| landing.iter().any(|link| link.task == task.key));
        task.is_watched()
            && !calls_forge(task)
            && !pusher.and_then(|link| self.active_task(&link.task)).is_some_and(calls_forge)
            && (task.pull_request().is_some() || task.is_final() || self.looks_for_lost_one(task))
    }

    /// Whether no step is going to find a pull request that a failed one may have opened.
    fn looks_for_lost_one(&self, task: &Task) -> bool {
        task.step().is_none() && self.has(Feature::Forges) && guard!("lost-pull-request-is-found")
    }

    /// What a poll has found that the task does not know yet, if anything.
    ///
    /// `as_of` is the number of the task's last event when the poll began. After a later event,
    /// only a merge or a close counts, since gateraft may have replaced the head that the poll saw.
    pub fn observed_change(
        &self,
        task: &Task,
        as_of: u64,
        observed: Option<&ObservedPullRequest>,
    ) -> Option<PullRequestChange> {
        let is_fresh = as_of == task.last_event_number();
        if !task.is_watched() {
            return None;
        }
        if task.is_final() {
            return is_fresh.then_some(PullRequestChange::Settled);
        }
        let (observed, seen) = (observed?, &observed?.pull_request);
        let is_known = match task.pull_request() {
            Some(known) => (known.number == seen.number).then_some(true)?,
            None => (is_fresh && self.looks_for_lost_one(task)).then_some(false)?,
        };
        let is_as_gated = task.commit() == Some(&seen.head);
        match seen.state {
            PullRequestState::Merged(_) | PullRequestState::Closed => {
                Some(PullRequestChange::Ended)
            }
            PullRequestState::Open if !is_fresh => None,
            // To act on a push now would end the run. Its work is merged with the push afterwards.
            _ if task.is_being_corrected() => None,
            // The block names a commit, and a person's consent is to cover no other.
            _ if task.awaits_fork_consent() => None,
            _ if task.expected_heads().all(|head| *head != seen.head) => {
                Some(PullRequestChange::Pushed)
            }
            _ if !is_known => Some(PullRequestChange::Found),
            _ if task.takes_reviews() && task.has_new_reviews(observed) => {
                Some(PullRequestChange::Reviewed)
            }
            _ if !is_as_gated => None,
            _ if task.takes_reviews() && observed.other.failed_checks.is_some() => {
                Some(PullRequestChange::ChecksFailed)
            }
            _ => (observed.other.queue.as_ref())
                .filter(|place| self.is_news_of_queue(task, place))
                .map(|_| PullRequestChange::Queue),
        }
    }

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

    /// Whether the leader has the task's pull request or its issue polled.
    pub(crate) fn is_polled(&self, key: &TaskKey) -> bool {
        self.is_watched(key) || self.index.issues.contains_key(key)
    }
}
