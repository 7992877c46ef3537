//! The seam to git and to commands.

use std::sync::Arc;

use anyhow::{Result, bail};
use async_trait::async_trait;
use bytes::Bytes;
use gateraft_proto::v1::{
    Assignment, Check, DevStep, DiffSubject, Examination, Examined, Finding, GateStep, GitHub,
    RecordSpendRequest, Revision, Token,
};
use tokio_util::sync::CancellationToken;

use crate::Liaison;
use crate::forge::Forge;

#[async_trait]
pub trait Host: Send + Sync {
    /// Once `stop` is cancelled, the bench ends its running command and starts no other.
    async fn open(
        &self,
        assignment: &Assignment,
        stop: CancellationToken,
    ) -> Result<Box<dyn Bench>>;
    /// What agents had reported when the last worker in this place was killed.
    fn unreported_spend(&self) -> Vec<RecordSpendRequest>;
    /// The cluster has answered the report of that spend.
    fn forget_spend(&self, token: Token);
    /// The next piece of a log or a diff. It is empty at the end.
    async fn read_log(&self, attempt: Token, offset: u64) -> Result<Bytes>;
    async fn read_diff(&self, subject: DiffSubject, offset: u64) -> Result<Bytes>;
    async fn list_refs(&self, project: &str, remote: &str, pattern: &str) -> Result<Vec<String>>;
    async fn delete_refs(&self, project: &str, remote: &str, refs: &[String]) -> Result<()>;
    async fn examine(&self, _order: &Examination) -> Result<Examined> {
        bail!("this worker cannot be examined")
    }
    fn forge(&self, _settings: &GitHub) -> Result<Arc<dyn Forge>> {
        bail!("this worker cannot reach GitHub")
    }
}

/// Where one attempt does its work. An error from any method means that it has no result.
#[async_trait]
pub trait Bench: Send {
    /// Copies the branch's tip to the attempt's ref on the remote. Its base commit is the merge-base
    /// with the base branch, or the newest of `merged` that it holds beyond that.
    async fn pin(&mut self, branch: &str, merged: &[String]) -> Result<Revision>;
    /// Makes a worktree of the revision, or of the base branch, and runs `setup` in it.
    async fn check_out(&mut self, revision: Option<&Revision>) -> Result<()>;
    /// The same, for the revision merged with the base's present tip, with any conflicts marked.
    async fn check_out_on_base(&mut self, revision: &Revision) -> Result<()>;

    /// Runs the dev agent or a reviewer once, and tells the liaison what that costs as it goes.
    async fn run_agent(&mut self, job: Job<'_>, liaison: &Liaison<'_>) -> AgentRun;
    /// Commits the agent's work and pushes it to the attempt's ref.
    async fn commit(&mut self, step: &DevStep) -> Result<Work>;

    /// Every path that the revision adds, alters or removes.
    async fn changed_paths(&mut self, revision: &Revision) -> Result<Vec<String>>;
    /// For any check but a reviewer. It approves if it has no finding.
    async fn run_check(&mut self, gate: &str, check: &Check) -> Result<Vec<Finding>>;
    /// Waits after a failure to read or move the branch, and says whether to try again.
    async fn outwait_repo(&mut self) -> bool;
    async fn branch_tip(&mut self, branch: &str) -> Result<Option<String>>;
    /// Fails unless the branch is still at `from`.
    async fn move_branch(&mut self, branch: &str, from: Option<&str>, to: &str) -> Result<()>;

    /// Fetches the revision and the base branch, and returns the base's tip.
    async fn fetch_base(&mut self, revision: &Revision) -> Result<String>;
    /// Whether the revision's commit is in the history of `tip`.
    async fn holds(&mut self, tip: &str, revision: &Revision) -> Result<bool>;
    /// Puts the revision's change on `tip` as one commit, and pushes that to the attempt's ref.
    async fn rebase(&mut self, revision: &Revision, tip: &str, title: &str) -> Result<Rebase>;
    /// Pushes to the attempt's ref one commit on `tip` with the revision's tree. `None` if the
    /// revision was not gated on that tip, or changes nothing there.
    async fn make_landing(
        &mut self,
        revision: &Revision,
        tip: &str,
        title: &str,
    ) -> Result<Option<Revision>>;
    /// Moves the base from the commit's parent to the commit. After an error, it may have moved.
    async fn push_landing(&mut self, landing: &Revision) -> Result<Push>;

    /// Hides secrets in text that goes to the cluster.
    fn mask(&self, text: &str) -> String;
    /// Adds a line to the attempt's log.
    fn note(&mut self, line: &str);
    /// No more commands will run, so the step that the report starts can have their cache folder.
    fn leave_worktree(&mut self) {}
    async fn close(self: Box<Self>);
}

#[derive(Clone, Copy)]
pub enum Job<'a> {
    Develop(&'a DevStep),
    Review(&'a GateStep, &'a Check),
}

impl<'a> Job<'a> {
    pub fn check(self) -> Option<&'a Check> {
        match self {
            Self::Develop(_) => None,
            Self::Review(_, check) => Some(check),
        }
    }
}

pub struct AgentRun {
    pub end: AgentEnd,
    /// Whether the liaison has been told all that the run cost.
    pub cost_is_known: bool,
}

#[derive(Debug, PartialEq)]
pub enum AgentEnd {
    /// With its last message.
    Finished(String),
    RateLimited(String),
    OverBudget,
    /// It ran, and gave up or timed out.
    Failed(String),
    /// It could not start, or was killed.
    Crashed(String),
}

/// What an agent that finished has left.
pub enum Work {
    Committed(Revision),
    /// Such as no change at all.
    Unusable(String),
}

pub enum Rebase {
    Clean(Revision),
    /// The base has all of the change already, so the revision is the base's tip.
    Empty(Revision),
    Conflict(String),
}

pub enum Push {
    Accepted,
    Refused(String),
}
