//! The forge, which is the service that holds a project's pull requests and issues.
//!
//! The traits here stand for any forge. `github/` and `gitea/` implement them through `api/`, and the
//! other modules make a forge show what the cluster asks for.

mod api;
mod base;
pub(crate) mod checks;
mod gitea;
mod github;
pub(crate) mod intake;
mod issues;
pub(crate) mod queue;
mod quote;
mod rest;
pub(crate) mod rights;
pub(crate) mod summary;
pub(crate) mod sync;

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use async_trait::async_trait;
use gateraft_proto::v1::{self as pb, PullRequestState};

pub(crate) use self::api::Connections;
pub use self::base::{BaseRules, Bases, MergeRules, OutsideCheck, OutsideChecks};
pub use self::issues::{EventKind, Issue, IssueEvent, Issues, LastEdit};

/// One repository on a forge. An error is [`Unavailable`] if waiting may help.
#[async_trait]
pub trait Forge: Bases + Issues + Send + Sync {
    async fn get(&self, number: u64) -> Result<PullRequest>;
    /// The pull requests from this branch of the repository itself, in any state. It may leave out
    /// those that are against none of `bases`, and closed ones that have long been left alone.
    async fn list_from(&self, branch: &str, bases: &[&str]) -> Result<Vec<PullRequest>>;
    /// Opens a pull request. `None` if the branch has one open already.
    async fn open(&self, draft: NewPullRequest<'_>) -> Result<Option<PullRequest>>;
    /// Replaces the body. It does nothing if the text is too long for the forge.
    async fn set_body(&self, number: u64, body: &str) -> Result<()>;
    async fn set_base(&self, number: u64, base: &str) -> Result<()>;
    async fn close(&self, number: u64) -> Result<PullRequest>;
    /// Merges the pull request, but only if it is still at `commit`.
    async fn merge(&self, number: u64, commit: &str, method: Method) -> Result<ForgeMerge>;
    /// Tells the forge that a push of `commit` has merged the pull request, if it can be told.
    async fn mark_merged(&self, _number: u64, _commit: &str) -> Result<()> {
        Ok(())
    }

    /// The commit's statuses, newest first.
    async fn statuses(&self, commit: &str) -> Result<Vec<CommitStatus>>;
    async fn set_status(&self, commit: &str, status: &CommitStatus) -> Result<()>;

    /// The reviews that ask for changes and have not been withdrawn, oldest first.
    async fn change_requests(&self, number: u64) -> Result<Vec<Review>>;
    /// Whether the account is known to have write access.
    async fn may_write(&self, login: &str) -> Result<bool>;
    /// A review's comments on lines, each with its place.
    async fn remarks(&self, number: u64, review: u64) -> Result<Vec<String>>;

    /// Fails, as for a rate limit, if a poll would use up calls that the steps may need.
    async fn check_reserve(&self) -> Result<()> {
        Ok(())
    }

    /// What `doctor` is to say of the token's rights. `has_intake` adds those for issues.
    async fn try_rights(&self, _has_intake: bool) -> Result<Vec<pb::Observation>> {
        Ok(Vec::new())
    }
}

impl Connections {
    pub fn forge(&self, settings: &pb::GitHub) -> Result<Arc<dyn Forge>> {
        let api = self.api(settings)?;
        Ok(match settings.is_gitea {
            true => Arc::new(gitea::Gitea(api)),
            false => Arc::new(github::GitHub(api)),
        })
    }
}

#[derive(Clone)]
pub struct PullRequest {
    pub number: u64,
    pub url: String,
    pub state: PullRequestState,
    pub merge_commit: Option<String>,
    pub head: String,
    /// The branch that it is from. `None` for a fork.
    pub branch: Option<String>,
    pub base: String,
    pub body: String,
}

/// A pull request that is to be opened.
pub struct NewPullRequest<'a> {
    pub branch: &'a str,
    pub base: &'a str,
    pub title: &'a str,
    pub body: &'a str,
}

/// How a forge puts a pull request on its base.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Method {
    Squash,
    Merge,
    Rebase,
    /// It moves the base to the head, and fails unless that descends from the base. So it is a
    /// compare-and-swap.
    FastForward,
}

/// A forge's answer to a request to merge.
pub enum ForgeMerge {
    /// It is merged, and the base was moved to this commit.
    Done(Option<String>),
    /// The forge's merge queue has it.
    Enqueued,
    /// The base takes merges only through the forge's merge queue.
    NeedsQueue,
    /// The forge may take it later, as when a check has ended.
    NotYet(String),
    Refused(String),
}

#[derive(Clone, Debug, PartialEq)]
pub struct CommitStatus {
    pub name: String,
    /// Whether it is a success. `None` while it is pending.
    pub passed: Option<bool>,
    pub description: String,
}

#[derive(Clone)]
pub struct Review {
    pub id: u64,
    pub author: String,
    pub body: String,
    /// Whether the forge itself says that the author has write access.
    pub is_official: bool,
}

/// The forge is down, behind, or rate-limiting. A write that gets this may have taken effect.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{reason}")]
pub struct Unavailable {
    pub reason: String,
    /// How long to wait, if the cause is a rate limit.
    pub retry_after: Option<Duration>,
}

impl Unavailable {
    pub fn because(reason: impl Into<String>) -> Self {
        Self { reason: reason.into(), retry_after: None }
    }

    /// The reason, if the error is a rate limit. Any other error is passed on.
    fn rate_limit_in(error: anyhow::Error) -> Result<String> {
        match error.downcast_ref() {
            Some(Self { reason, retry_after: Some(_) }) => Ok(reason.clone()),
            _ => Err(error),
        }
    }
}

impl Method {
    /// The project's `merge_method`.
    pub(crate) fn of(settings: &pb::GitHub) -> Self {
        match settings.merge_method() {
            "merge" => Self::Merge,
            "rebase" => Self::Rebase,
            _ => Self::Squash,
        }
    }

    /// Its name in the API of either forge.
    fn name(self) -> &'static str {
        match self {
            Self::Squash => "squash",
            Self::Merge => "merge",
            Self::Rebase => "rebase",
            Self::FastForward => "fast-forward-only",
        }
    }
}
