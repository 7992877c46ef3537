//! What a forge asks of a merge into a branch: its protection, its checks and its merge queue.

use anyhow::{Result, bail};
use async_trait::async_trait;
use gateraft_proto::v1::queue_place;

use super::ForgeMerge;

#[async_trait]
pub trait Bases {
    /// The protection of a branch, as far as the token may read it.
    async fn rules(&self, base: &str) -> Result<BaseRules>;
    /// The same, with what only a merge needs to know.
    async fn merge_rules(&self, base: &str) -> Result<MergeRules>;

    /// The newest result of each check on a commit, gateraft's own statuses included.
    async fn checks(&self, commit: &str) -> Result<OutsideChecks>;
    /// What the forge has of a failed check's output, beyond its description.
    async fn output(&self, commit: &str, check: &OutsideCheck) -> Result<String>;

    /// Puts the pull request in the merge queue, but only if it is still at `commit`.
    async fn enqueue(&self, _number: u64, _commit: &str) -> Result<ForgeMerge> {
        bail!("this forge has no merge queue")
    }
    /// Whether the pull request is in the merge queue.
    async fn is_queued(&self, _number: u64) -> Result<bool> {
        Ok(false)
    }
    /// The commits that the merge queue has for the pull request. There are two only for a moment.
    async fn queue_commits(&self, _base: &str, _number: u64) -> Result<Vec<queue_place::At>> {
        Ok(Vec::new())
    }
}

/// A branch's protection.
#[derive(Clone, Default)]
pub struct BaseRules {
    /// The commit that the branch is at. `None` if the branch cannot be read.
    pub tip: Option<String>,
    pub is_protected: bool,
    /// Glob patterns. Each must match a check, and all that it matches must pass.
    pub required: Vec<String>,
}

/// The ways in which a forge lets a change get to a branch.
#[derive(Clone, Default)]
pub struct MergeRules {
    pub base: BaseRules,
    pub has_queue: bool,
    /// Whether the forge merges only a branch that is up to date. `None` if the token may not read that.
    pub needs_up_to_date: Option<bool>,
    /// Whether a push would be taken, and would pass over no check and no review.
    pub takes_push: bool,
    /// Whether a pull request can show as merged after such a push.
    pub notices_push: bool,
    /// Whether it has [`super::Method::FastForward`].
    pub fast_forwards: bool,
}

/// The checks that a forge shows on a commit.
pub struct OutsideChecks {
    pub seen: Vec<OutsideCheck>,
    /// Whether the token may read every kind of check.
    pub is_whole: bool,
}

/// A commit status, or one of GitHub's check runs.
#[derive(Clone, Default)]
pub struct OutsideCheck {
    pub name: String,
    /// `None` while it has no verdict, which includes one that was cancelled.
    pub passed: Option<bool>,
    pub description: String,
    pub url: Option<String>,
    /// The id of the check run, if it is one.
    pub run: Option<u64>,
}
