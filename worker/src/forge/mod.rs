//! The forge, which is the service that holds a project's pull requests. Only `github/` knows one
//! forge's API.

mod github;
pub(crate) mod summary;
pub(crate) mod sync;

use std::time::Duration;

use anyhow::Result;
use async_trait::async_trait;
use gateraft_proto::v1::PullRequestState;

pub(crate) use self::github::Connections;

/// One repository on a forge. An error is [`Unavailable`] if waiting may help.
#[async_trait]
pub trait Forge: Send + Sync {
    async fn get(&self, number: u64) -> Result<PullRequest>;
    /// The pull requests from this branch of the repository itself, in any state, newest first.
    async fn list_from(&self, branch: &str) -> Result<Vec<PullRequest>>;
    /// Opens a pull request. `None` if the branch has one open already.
    async fn open(&self, draft: Draft<'_>) -> Result<Option<PullRequest>>;
    /// Replaces the body. It does nothing if the text is too long for the forge.
    async fn set_body(&self, number: u64, body: &str) -> Result<()>;
    async fn close(&self, number: u64) -> Result<PullRequest>;
    /// Merges the pull request, but only if it is still at `commit`.
    async fn merge(&self, number: u64, commit: &str) -> Result<ForgeMerge>;

    /// The commit's statuses, newest first.
    async fn statuses(&self, commit: &str) -> Result<Vec<CommitStatus>>;
    async fn set_status(&self, commit: &str, status: &CommitStatus) -> Result<()>;

    /// The reviews that ask for changes and have not been withdrawn, oldest first.
    async fn change_requests(&self, number: u64) -> Result<Vec<Review>>;
    async fn may_write(&self, author: &str) -> Result<bool>;
    /// A review's comments on lines, each with its place.
    async fn remarks(&self, number: u64, review: u64) -> Result<Vec<String>>;
}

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

pub struct Draft<'a> {
    pub branch: &'a str,
    pub base: &'a str,
    pub title: &'a str,
    pub body: &'a str,
}

pub enum ForgeMerge {
    /// It is merged, and the base was moved to this commit.
    Done(Option<String>),
    Refused(String),
}

#[derive(Debug, PartialEq)]
pub struct CommitStatus {
    pub name: String,
    /// Whether the gate approved. `None` while it is pending.
    pub passed: Option<bool>,
    pub description: String,
}

pub struct Review {
    pub id: u64,
    pub author: String,
    pub body: String,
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
    pub(crate) fn because(reason: impl Into<String>) -> Self {
        Self { reason: reason.into(), retry_after: None }
    }
}
