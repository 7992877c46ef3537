//! A worker's machine on which every step of the benchmark succeeds at once, without git or a command.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use async_trait::async_trait;
use bytes::Bytes;
use gateraft_proto::v1::*;
use gateraft_suite::{Change, Restore};
use gateraft_worker::{
    AgentEnd, AgentJob, AgentReporter, AgentRun, AgentWork, BaseCommit, Branches, Candidates,
    Develop, Drafts, FinishedWork, Host, Merge, PushResult, RebaseResult, RunChecks, Shape,
    ToolRun, Trees, Workspace,
};
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

/// A worker's host that passes each step of one project, and refuses all others.
pub(super) struct IdleHost {
    pub project: String,
    /// The task whose step was the last to arrive.
    pub dispatched: watch::Sender<Option<TaskRef>>,
}

struct IdleWorkspace(Token);

struct NoDrafts;

fn no_git<T>() -> Result<T> {
    bail!("the benchmark's workers have no git")
}

#[async_trait]
impl Host for IdleHost {
    async fn open(&self, step: &Assignment, _: CancellationToken) -> Result<Box<dyn Workspace>> {
        // Approving anyone else's task unseen would break the promise of the gates.
        ensure!(
            step.task.as_ref().is_some_and(|task| task.project == self.project),
            "this worker belongs to `gateraft bench`, and runs no real step"
        );
        self.dispatched.send_replace(step.task.clone());
        Ok(Box::new(IdleWorkspace(step.token.unwrap_or_default())))
    }

    fn unreported_spend(&self) -> Vec<RecordSpendRequest> {
        Vec::new()
    }

    fn forget_spend(&self, _: Token) {}

    async fn read_log(&self, _: Token, _: u64) -> Result<Bytes> {
        Ok(Bytes::new())
    }

    async fn read_diff(&self, _: DiffSubject, _: u64) -> Result<Bytes> {
        no_git()
    }

    async fn base_tip(&self, _: &BaseBranch) -> Result<String> {
        no_git()
    }

    async fn has_landed(&self, _: &DoubtfulPush) -> Result<Option<bool>> {
        no_git()
    }

    async fn list_refs(&self, project: &str, _: &str, _: &str) -> Result<Vec<String>> {
        if project == self.project { Ok(Vec::new()) } else { no_git() }
    }

    async fn delete_refs(&self, _: &str, _: &str, _: &[String]) -> Result<()> {
        no_git()
    }
}

#[async_trait]
impl Workspace for IdleWorkspace {
    async fn check_out(&mut self, _: Option<&Revision>) -> Result<()> {
        Ok(())
    }

    async fn run_agent(&mut self, _: AgentJob<'_>, _: &dyn AgentReporter) -> AgentRun {
        AgentRun { end: AgentEnd::Finished(String::new()), cost_is_known: false }
    }

    fn mask(&self, text: &str) -> String {
        text.into()
    }

    fn note(&mut self, _: &str) {}

    async fn close(self: Box<Self>) {}
}

#[async_trait]
impl Develop for IdleWorkspace {
    async fn check_out_on_base(&mut self, _: &Revision) -> Result<()> {
        no_git()
    }

    async fn has_held(&mut self, _: &Draft) -> Result<bool> {
        Ok(false)
    }

    async fn find_unheard(&mut self, _: &str) -> Result<Option<Draft>> {
        Ok(None)
    }

    async fn resume(&mut self, _: &DevStep, _: &Draft) -> Result<Option<FinishedWork>> {
        no_git()
    }

    fn drafts(&mut self, _: &DevStep) -> Result<Box<dyn Drafts>> {
        Ok(Box::new(NoDrafts))
    }

    async fn commit(&mut self, _: &DevStep, _: &str) -> Result<AgentWork> {
        let [commit, base_commit] = [self.0.sequence, 0].map(|number| format!("{number:040x}"));
        let revision = Revision { commit, base_commit, ..Default::default() };
        Ok(AgentWork::Committed(FinishedWork { revision, summary: None }))
    }

    async fn hand_off(&mut self, _: &Revision, _: Option<Duration>) -> Result<()> {
        Ok(())
    }

    async fn hold(&mut self, _: &Revision) -> Result<String> {
        no_git()
    }
}

#[async_trait]
impl Drafts for NoDrafts {
    fn interval(&self) -> Duration {
        Duration::from_secs(60)
    }

    async fn push(&mut self) -> Result<Option<Revision>> {
        Ok(None)
    }

    async fn unpushed(&mut self) -> Result<Option<Revision>> {
        Ok(None)
    }
}

#[async_trait]
impl RunChecks for IdleWorkspace {
    async fn changed_paths(&mut self, _: &Revision) -> Result<Vec<String>> {
        no_git()
    }

    async fn secrets_in_history(&mut self, _: &Revision) -> Result<Vec<Finding>> {
        no_git()
    }

    async fn trees(&mut self, _: &Revision) -> Result<Option<Trees>> {
        Ok(None)
    }

    async fn patch(&mut self, _: &Revision, _: &Check) -> Result<String> {
        no_git()
    }

    async fn read_change(&mut self, _: &Revision, _: &[String]) -> Result<Change> {
        no_git()
    }

    async fn commit_with(&mut self, _: &Revision, _: Vec<(String, Restore)>) -> Result<Revision> {
        no_git()
    }

    async fn check_out_commit(&mut self, _: &Revision) -> Result<()> {
        no_git()
    }

    async fn run_check(&mut self, _: &Revision, _: &str, _: &Check) -> Result<ToolRun> {
        Ok(ToolRun::default())
    }

    async fn base_tip(&mut self) -> Result<String> {
        no_git()
    }
}

#[async_trait]
impl Branches for IdleWorkspace {
    async fn pin(&mut self, _: &str, _: &[String]) -> Result<Revision> {
        no_git()
    }

    /// Finds no branch, so that the last gate confirms its attempt with a linearizable read, as it
    /// does for a real task.
    async fn branch_tip(&mut self, _: &str) -> Result<Option<String>> {
        Ok(None)
    }

    async fn move_branch(&mut self, _: &str, _: Option<&str>, _: &Revision) -> Result<()> {
        Ok(())
    }

    async fn wait_for_repo(&mut self) -> bool {
        false
    }
}

#[async_trait]
impl Merge for IdleWorkspace {
    async fn fetch_base(&mut self, _: &Revision) -> Result<String> {
        no_git()
    }

    async fn holds(&mut self, _: &str, _: &str) -> Result<bool> {
        no_git()
    }

    async fn rebase(&mut self, _: &Revision, _: &str, _: &str) -> Result<RebaseResult> {
        no_git()
    }

    async fn make_landing(&mut self, _: &Revision, _: &str, _: &str) -> Result<Option<Revision>> {
        no_git()
    }

    async fn push_landing(&mut self, _: &Revision) -> Result<PushResult> {
        no_git()
    }

    async fn shape(&mut self, _: &Revision) -> Result<Shape> {
        no_git()
    }

    async fn make_merge(&mut self, _: &Revision, _: &str) -> Result<Revision> {
        no_git()
    }

    async fn remake(&mut self, _: &Revision, _: &str) -> Result<Revision> {
        no_git()
    }

    async fn have_same_files(&mut self, _: &str, _: &str) -> Result<bool> {
        no_git()
    }
}

#[async_trait]
impl Candidates for IdleWorkspace {
    async fn build(&mut self, _: &BuildStep, _: &str) -> Result<Vec<BuiltCommit>> {
        no_git()
    }

    async fn stack_on(&mut self, _: &[ApprovedChange], _: bool) -> Result<Option<String>> {
        no_git()
    }

    async fn delete_branches(&mut self, _: &BTreeMap<String, String>) -> Result<()> {
        no_git()
    }

    async fn gained_since(&mut self, _: &Revision, _: &str) -> Result<Vec<BaseCommit>> {
        no_git()
    }

    async fn merge_for_trial(&mut self, _: &Revision, _: &str) -> Result<Option<Revision>> {
        no_git()
    }
}
