//! The workspace's traits, for real git and real commands. Each method names the function that does
//! its work.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::Result;
use async_trait::async_trait;
use gateraft_proto::v1::{
    ApprovedChange, BuildStep, BuiltCommit, Check, DevStep, Draft, Failure, Finding, Revision,
};

use gateraft_suite::{Change, Restore, TestRun};
use tokio::task::spawn_blocking;

use super::drafts::LocalDrafts;
use super::{branches, candidates, develop, merge, resume, shapes};
use crate::checks::test_files;
use crate::git::{commits, diff};
use crate::workspace::{LocalWorkspace, remote, setup, warm};
use crate::{
    AgentEnd, AgentJob, AgentReporter, AgentRun, AgentWork, BaseCommit, Branches, Candidates,
    Develop, Drafts, FinishedWork, Merge, PushResult, RebaseResult, RunChecks, Shape, ToolRun,
    Trees, Workspace, checks,
};

#[async_trait]
impl Workspace for LocalWorkspace {
    async fn check_out(&mut self, revision: Option<&Revision>) -> Result<()> {
        setup::check_out(self, revision).await?;
        if self.is_dev { checks::before_push::ensure_scanners(self).await } else { Ok(()) }
    }

    async fn run_agent(&mut self, job: AgentJob<'_>, reporter: &dyn AgentReporter) -> AgentRun {
        let run = match job {
            AgentJob::Develop(step) => develop::run_agent(self, step, reporter).await,
            AgentJob::Review(step, check) => checks::review::run(self, step, check, reporter).await,
        };
        // An error means that the agent never started.
        run.unwrap_or_else(|error| AgentRun {
            end: AgentEnd::Crashed(format!("{error:#}")),
            cost_is_known: true,
        })
    }

    async fn classify(&mut self, error: &anyhow::Error) -> Failure {
        remote::classify(self, error).await
    }

    fn mask(&self, text: &str) -> String {
        self.secrets.mask(text)
    }

    fn note(&mut self, line: &str) {
        LocalWorkspace::note(self, line);
    }

    async fn leave_worktree(&mut self) {
        warm::leave(self).await;
    }

    async fn close(self: Box<Self>) {
        spawn_blocking(|| self.folder.remove()).await.ok();
    }
}

#[async_trait]
impl Develop for LocalWorkspace {
    async fn check_out_on_base(&mut self, revision: &Revision) -> Result<()> {
        setup::check_out_on_base(self, revision).await?;
        checks::before_push::ensure_scanners(self).await
    }

    async fn has_held(&mut self, held: &Draft) -> Result<bool> {
        Ok(resume::has_held(self, held).await)
    }

    async fn find_unheard(&mut self, git_ref: &str) -> Result<Option<Draft>> {
        resume::find_unheard(self, git_ref).await
    }

    async fn resume(&mut self, step: &DevStep, draft: &Draft) -> Result<Option<FinishedWork>> {
        resume::resume(self, step, draft).await
    }

    fn drafts(&mut self, step: &DevStep) -> Result<Box<dyn Drafts>> {
        Ok(Box::new(LocalDrafts::new(self, step)?))
    }

    async fn commit(&mut self, step: &DevStep, reply: &str) -> Result<AgentWork> {
        develop::commit_work(self, step, reply).await
    }

    async fn hand_off(&mut self, revision: &Revision, patience: Option<Duration>) -> Result<()> {
        develop::hand_off(self, revision, patience).await
    }

    async fn hold(&mut self, revision: &Revision) -> Result<String> {
        develop::hold(self, revision).await
    }
}

#[async_trait]
impl RunChecks for LocalWorkspace {
    async fn changed_paths(&mut self, revision: &Revision) -> Result<Vec<String>> {
        self.unless_stopped(setup::fetch_start(self, Some(revision))).await?;
        let paths =
            diff::changed_paths(&self.clone, &revision.base_commit, &revision.commit).await?;
        Ok(paths.iter().map(|path| path.to_string_lossy().into()).collect())
    }

    async fn secrets_in_history(&mut self, revision: &Revision) -> Result<Vec<Finding>> {
        if !self.settings.secret_checks.is_empty() {
            self.unless_stopped(remote::fetch_revision(self, revision)).await?;
        }
        checks::before_push::find(self, revision).await
    }

    async fn trees(&mut self, revision: &Revision) -> Result<Option<Trees>> {
        self.unless_stopped(remote::fetch_revision(self, revision)).await?;
        let change = commits::tree_of(&self.clone, &revision.commit).await?;
        Ok(Some(Trees {
            change,
            base: commits::tree_of(&self.clone, &revision.base_commit).await?,
        }))
    }

    async fn patch(&mut self, revision: &Revision, check: &Check) -> Result<String> {
        checks::review::patch(self, revision, check).await
    }

    async fn read_change(&mut self, revision: &Revision, commands: &[String]) -> Result<Change> {
        test_files::read(self, revision, commands).await
    }

    async fn commit_with(
        &mut self,
        revision: &Revision,
        files: Vec<(String, Restore)>,
    ) -> Result<Revision> {
        test_files::commit_with(self, revision, files).await
    }

    async fn check_out_commit(&mut self, revision: &Revision) -> Result<()> {
        self.note(&format!("checking out {}", revision.commit));
        setup::check_out_commit(self, revision).await
    }

    async fn run_check(
        &mut self,
        revision: &Revision,
        gate: &str,
        check: &Check,
    ) -> Result<ToolRun> {
        checks::run(self, revision, gate, check).await
    }

    async fn base_tip(&mut self) -> Result<String> {
        self.unless_stopped(self.clone.branch_tip(&self.settings.repo, &self.settings.base)).await
    }

    async fn lacks_build(
        &mut self,
        revision: &Revision,
        gate: &str,
        check: &Check,
        leaves_files: bool,
    ) -> Result<bool> {
        warm::lacks_build(self, &revision.base_commit, gate, check, leaves_files).await
    }

    fn start_cold(&mut self) {
        self.warmth.wants_cold = Some(warm::FailedCommand::Check);
    }

    async fn remember_tests(&mut self, key: &str, tests: &TestRun) {
        let (caches, project) = (self.caches.clone(), self.task.project.clone());
        let (key, tests) = (key.to_owned(), tests.clone());
        // Without the list, a later step runs the check again.
        spawn_blocking(move || caches.remember_tests(&project, &key, &tests)).await.ok();
    }

    async fn recall_tests(&mut self, key: &str) -> Option<TestRun> {
        let (caches, project, key) =
            (self.caches.clone(), self.task.project.clone(), key.to_owned());
        spawn_blocking(move || caches.recall_tests(&project, &key)).await.ok()?
    }
}

#[async_trait]
impl Branches for LocalWorkspace {
    async fn pin(&mut self, branch: &str, merged: &[String]) -> Result<Revision> {
        branches::pin(self, branch, merged).await
    }

    async fn branch_tip(&mut self, branch: &str) -> Result<Option<String>> {
        branches::branch_tip(self, branch).await
    }

    async fn move_branch(&mut self, branch: &str, from: Option<&str>, to: &Revision) -> Result<()> {
        branches::move_branch(self, branch, from, to).await
    }

    async fn wait_for_repo(&mut self) -> bool {
        let repo = self.settings.repo.clone();
        remote::wait_for_remote(self, &repo, None).await
    }
}

#[async_trait]
impl Merge for LocalWorkspace {
    async fn fetch_base(&mut self, revision: &Revision) -> Result<String> {
        self.unless_stopped(remote::fetch_with_base(self, revision)).await
    }

    async fn holds(&mut self, tip: &str, commit: &str) -> Result<bool> {
        commits::is_ancestor(&self.clone, commit, tip).await
    }

    async fn rebase(
        &mut self,
        revision: &Revision,
        tip: &str,
        title: &str,
    ) -> Result<RebaseResult> {
        merge::rebase(self, revision, tip, title).await
    }

    async fn make_landing(
        &mut self,
        revision: &Revision,
        tip: &str,
        title: &str,
    ) -> Result<Option<Revision>> {
        merge::make_landing(self, revision, tip, title).await
    }

    async fn push_landing(&mut self, landing: &Revision) -> Result<PushResult> {
        merge::push_landing(self, landing).await
    }

    async fn shape(&mut self, revision: &Revision) -> Result<Shape> {
        shapes::of(self, revision).await
    }

    async fn make_merge(&mut self, revision: &Revision, title: &str) -> Result<Revision> {
        shapes::make_merge(self, revision, title).await
    }

    async fn remake(&mut self, revision: &Revision, title: &str) -> Result<Revision> {
        shapes::remake(self, revision, title).await
    }

    async fn have_same_files(&mut self, one: &str, other: &str) -> Result<bool> {
        commits::trees_of(&self.clone, [one, other]).await.map(|[one, other]| one == other)
    }
}

#[async_trait]
impl Candidates for LocalWorkspace {
    async fn build(&mut self, step: &BuildStep, parent: &str) -> Result<Vec<BuiltCommit>> {
        candidates::build(self, step, parent).await
    }

    async fn stack_on(&mut self, below: &[ApprovedChange], keeps: bool) -> Result<Option<String>> {
        candidates::stack_on(self, below, keeps).await
    }

    async fn delete_branches(&mut self, branches: &BTreeMap<String, String>) -> Result<()> {
        candidates::delete_branches(self, branches).await
    }

    async fn gained_since(&mut self, approved: &Revision, base: &str) -> Result<Vec<BaseCommit>> {
        candidates::gained_since(self, approved, base).await
    }

    async fn merge_for_trial(
        &mut self,
        approved: &Revision,
        base: &str,
    ) -> Result<Option<Revision>> {
        candidates::merge_for_trial(self, approved, base).await
    }
}
