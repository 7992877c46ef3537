//! Which pull requests are polled, and how to tell what has changed in one.

use std::sync::Arc;

use gateraft_guards::guard;
use serde::{Deserialize, Serialize};

use crate::state::rows_of;
use crate::{
    FailedChecks, Feature, ProjectId, PullRequest, PullRequestState, QueuePlace, State, StepKind,
    Task, TaskKey, limits,
};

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
