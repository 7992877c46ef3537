//! The place where one attempt works, with a small trait for each job that is done there.
//! An error from any method means that the attempt has no result.

use anyhow::Result;
use async_trait::async_trait;
use gateraft_proto::v1::{Check, DevStep, Finding, Revision};

use crate::{AgentJob, AgentReporter, AgentRun};

/// An attempt's worktree and log, and what more than one job does with them.
#[async_trait]
pub trait Workspace: Develop + RunChecks + Branches + Merge + Send {
    /// Makes a worktree of the revision, or of the base branch, and runs `setup` in it.
    async fn check_out(&mut self, revision: Option<&Revision>) -> Result<()>;
    /// Runs the dev agent or a reviewer once, and tells the reporter what that costs as it goes.
    async fn run_agent(&mut self, job: AgentJob<'_>, reporter: &dyn AgentReporter) -> AgentRun;
    /// Hides secrets in text that goes to the cluster.
    fn mask(&self, text: &str) -> String;
    /// Adds a line to the attempt's log.
    fn note(&mut self, line: &str);
    /// Gives up the worktree once the last command has run, so that the task's next step can have
    /// the same cache folder.
    fn leave_worktree(&mut self) {}
    /// Removes the attempt's files.
    async fn close(self: Box<Self>);
}

/// What a dev step does before and after its agent runs.
#[async_trait]
pub trait Develop {
    /// As [`Workspace::check_out`], for the revision merged with the tip of the base. Any conflicts
    /// are marked in the files.
    async fn check_out_on_base(&mut self, revision: &Revision) -> Result<()>;
    /// Commits the agent's work, and checks it for secrets.
    async fn commit(&mut self, step: &DevStep) -> Result<AgentWork>;
    /// Says where a person finds the last such commit, if the check kept it from the remote.
    fn unpushed_work(&self) -> Option<String> {
        None
    }
    /// Pushes the commit to the attempt's ref.
    async fn hand_off(&mut self, revision: &Revision) -> Result<()>;
}

/// What a gate needs to run its checks.
#[async_trait]
pub trait RunChecks {
    /// Every path that the revision adds, alters or removes.
    async fn changed_paths(&mut self, revision: &Revision) -> Result<Vec<String>>;
    /// What the project's secret checks find in the revision's commits and their messages.
    async fn secrets_in_history(&mut self, revision: &Revision) -> Result<Vec<Finding>>;
    /// Runs a check of any kind but a reviewer. The check approves if it has no finding.
    async fn run_check(&mut self, gate: &str, check: &Check) -> Result<Vec<Finding>>;
}

/// Reading and moving branches other than the base: a task's own, or that of a pull request.
#[async_trait]
pub trait Branches {
    /// Copies the branch's tip to the attempt's ref on the remote, unless it holds a secret. The
    /// revision's base commit is the merge-base with the base branch, or the newest of `merged` that
    /// the branch holds beyond that.
    async fn pin(&mut self, branch: &str, merged: &[String]) -> Result<Revision>;
    /// The commit that the branch is at. `None` if the repository has no such branch.
    async fn branch_tip(&mut self, branch: &str) -> Result<Option<String>>;
    /// Moves the branch to `to`. It fails unless the branch is still at `from`.
    async fn move_branch(&mut self, branch: &str, from: Option<&str>, to: &str) -> Result<()>;
    /// Waits after a failure to reach the repository, and returns whether to try again.
    async fn wait_for_repo(&mut self) -> bool;
}

/// Bringing a change up to date with the base branch, and landing it there.
#[async_trait]
pub trait Merge {
    /// Fetches the revision and the base branch, and returns the base's tip.
    async fn fetch_base(&mut self, revision: &Revision) -> Result<String>;
    /// Whether the revision's commit is in the history of `tip`.
    async fn holds(&mut self, tip: &str, revision: &Revision) -> Result<bool>;
    /// Puts the revision's change on `tip` as one commit, and pushes that to the attempt's ref.
    async fn rebase(&mut self, revision: &Revision, tip: &str, title: &str)
    -> Result<RebaseResult>;
    /// Pushes to the attempt's ref one commit on `tip` with the revision's tree. `None` if the
    /// revision was not gated on that tip, or changes nothing there.
    async fn make_landing(
        &mut self,
        revision: &Revision,
        tip: &str,
        title: &str,
    ) -> Result<Option<Revision>>;
    /// Moves the base from the commit's parent to the commit. After an error, it may have moved.
    async fn push_landing(&mut self, landing: &Revision) -> Result<PushResult>;
}

/// What a dev agent that finished has left in the worktree.
pub enum AgentWork {
    Committed(Revision),
    /// The findings of the secrets that it holds, which the agent can remove.
    Secret(String),
    /// Why it cannot go to the gates, such as that nothing has changed.
    Unusable(String),
}

pub enum RebaseResult {
    Clean(Revision),
    /// The base has all of the change already, so the revision is the base's tip.
    Empty(Revision),
    Conflict(String),
    /// On the tip the change would hold a secret, so it stays where it was.
    Secret {
        unmoved: Revision,
        findings: String,
    },
}

pub enum PushResult {
    Accepted,
    Refused(String),
}
