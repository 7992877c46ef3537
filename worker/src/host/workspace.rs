//! The place where one attempt works, with a small trait for each job that is done there.
//! An error from any method means that the attempt has no result.

use std::time::Duration;

use anyhow::Result;
use async_trait::async_trait;
use gateraft_proto::v1::{DevStep, Draft, Failure, Revision};

use crate::{AgentJob, AgentReporter, AgentRun, Candidates, RunChecks};

/// An attempt's worktree and log, and what more than one job does with them.
#[async_trait]
pub trait Workspace: Develop + RunChecks + Branches + Merge + Candidates + Send {
    /// Makes a worktree of the revision, or of the base branch, and runs `setup` in it. If that fails,
    /// the error is a [`crate::SetupFailure`].
    async fn check_out(&mut self, revision: Option<&Revision>) -> Result<()>;
    /// Runs the dev agent or a reviewer once, and tells the reporter what that costs as it goes.
    async fn run_agent(&mut self, job: AgentJob<'_>, reporter: &dyn AgentReporter) -> AgentRun;
    /// The kind of failure that this error of a step is. It may ask the remotes.
    async fn classify(&mut self, _error: &anyhow::Error) -> Failure {
        Failure::Infra
    }

    /// Hides secrets in text that goes to the cluster.
    fn mask(&self, text: &str) -> String;
    /// Adds a line to the attempt's log.
    fn note(&mut self, line: &str);
    /// Gives up the worktree once the last command has run, so that the task's next step can have
    /// the same cache folder.
    async fn leave_worktree(&mut self) {}
    /// Removes the attempt's files.
    async fn close(self: Box<Self>);
}

/// What a dev step does before and after its agent runs.
#[async_trait]
pub trait Develop {
    /// As [`Workspace::check_out`], for the revision merged with the tip of the base. Any conflicts
    /// are marked in the files.
    async fn check_out_on_base(&mut self, revision: &Revision) -> Result<()>;
    /// Whether this worker still has a draft that it could not push.
    async fn has_held(&mut self, held: &Draft) -> Result<bool>;

    /// The finished work that an attempt pushed to this ref before it lost its step, if it did.
    async fn find_unheard(&mut self, git_ref: &str) -> Result<Option<Draft>>;

    /// Takes up a draft, merged with the step's own start if that is another than the draft's. It
    /// returns work that needs no run of the agent, or else does as [`Workspace::check_out`].
    async fn resume(&mut self, step: &DevStep, draft: &Draft) -> Result<Option<FinishedWork>>;

    /// What saves the files of the worktree as drafts.
    fn drafts(&mut self, step: &DevStep) -> Result<Box<dyn Drafts>>;

    /// Commits the agent's work, and checks it for secrets. `reply` is the agent's last message.
    async fn commit(&mut self, step: &DevStep, reply: &str) -> Result<AgentWork>;

    /// Pushes the commit to the attempt's ref. It waits for a remote that is away, but for no
    /// longer than `patience`.
    async fn hand_off(&mut self, revision: &Revision, patience: Option<Duration>) -> Result<()>;

    /// Keeps a commit that cannot be pushed on this worker. Returns a sentence on how to fetch it.
    async fn hold(&mut self, revision: &Revision) -> Result<String>;
}

/// Saves the files of a worktree, and can do so while the agent changes them.
#[async_trait]
pub trait Drafts: Send {
    /// The time from one save to the next.
    fn interval(&self) -> Duration;

    /// Pushes the files to the attempt's ref for drafts, without those that hold a secret. `None`
    /// if the remote has them already.
    async fn push(&mut self) -> Result<Option<Revision>>;

    /// A commit of all the files, if the remote lacks some of them.
    async fn unpushed(&mut self) -> Result<Option<Revision>>;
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
    async fn move_branch(&mut self, branch: &str, from: Option<&str>, to: &Revision) -> Result<()>;
    /// Waits after a failure to reach the repository, and returns whether to try again.
    async fn wait_for_repo(&mut self) -> bool;
}

/// Bringing a change up to date with the base branch, and landing it there.
#[async_trait]
pub trait Merge {
    /// Fetches the revision and the base branch, and returns the base's tip.
    async fn fetch_base(&mut self, revision: &Revision) -> Result<String>;
    /// Whether the commit is in the history of `tip`.
    async fn holds(&mut self, tip: &str, commit: &str) -> Result<bool>;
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

    /// How the revision's commits lie on its base commit.
    async fn shape(&mut self, revision: &Revision) -> Result<Shape>;
    /// Pushes to the attempt's ref a commit that merges the revision into its base commit.
    async fn make_merge(&mut self, revision: &Revision, title: &str) -> Result<Revision>;
    /// Pushes to the attempt's ref a new commit with the revision's files.
    async fn remake(&mut self, revision: &Revision, title: &str) -> Result<Revision>;
    /// Whether two commits that have been fetched have the same files.
    async fn have_same_files(&mut self, one: &str, other: &str) -> Result<bool>;
}

/// How a revision's commits lie on its base commit.
#[derive(Clone, Copy, PartialEq)]
pub enum Shape {
    OneCommit,
    /// Several commits, of which none is a merge.
    Line,
    /// The last is one that [`Merge::make_merge`] makes.
    Merged,
    /// Some are merges, and a rebase of the others gives the same files.
    CleanMerges,
    /// Some are merges with changes of their own, which a rebase would lose.
    Tangled,
}

/// What a dev agent that finished has left in the worktree.
pub enum AgentWork {
    Committed(FinishedWork),
    /// It has changed nothing, and its last message asks this.
    Question(String),
    /// The findings of the secrets that it holds, which the agent can remove.
    Secret(String),
    /// Why it cannot go to the gates, such as that nothing has changed.
    Unusable(String),
}

/// A commit that is ready for the gates.
#[derive(Clone)]
pub struct FinishedWork {
    pub revision: Revision,
    /// What the agent said of it.
    pub summary: Option<String>,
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
