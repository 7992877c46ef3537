//! One attempt's work, with real git and real commands.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use async_trait::async_trait;
use gateraft_proto::v1::{Check, DevStep, Finding, Revision, TaskRef, Workspace, check};
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;

use super::Machine;
use super::cache::Caches;
use super::clone::ProjectClone;
use super::command::{Script, Variables};
use super::history::{Byline, Combined};
use super::lfs::LargeFiles;
use super::logs::Log;
use super::process::{Exit, Ran};
use super::step_folder::StepFolder;
use super::worktree::{AfterSetup, Worktree};
use crate::secrets::Known;
use crate::{AgentEnd, AgentRun, Bench, Job, Liaison, Push, Rebase, Work};

/// How long finished work is held for a remote that cannot be reached.
const OUTAGE_WAIT: Duration = Duration::from_secs(10 * 60);
const OUTAGE_PAUSE: Duration = Duration::from_secs(1);

pub(super) struct LocalBench {
    pub machine: Arc<Machine>,
    pub secrets: Arc<Known>,
    pub caches: Caches,
    pub clone: Arc<ProjectClone>,
    pub task: TaskRef,
    pub workspace: Workspace,
    pub attempt_ref: String,
    /// These two are as in the assignment.
    pub kept: Option<Revision>,
    pub fork_ref: Option<String>,
    pub is_dev: bool,
    pub has_developed: bool,
    pub folder: StepFolder,
    /// What every command of the attempt is given.
    pub variables: Variables,
    pub log: Log,
    pub stop: CancellationToken,
    pub worktree: Option<Arc<Worktree>>,
    pub after_setup: Arc<AfterSetup>,
    /// Whether a check may have changed the worktree.
    pub has_run_check: bool,
    /// What the worktree started from, if that was the work merged with a newer base.
    pub combined: Option<Combined>,
    /// The commit that the attempt has left on the remote.
    pub at_own_ref: Option<String>,
    pub first_failed_push: Option<Instant>,
}

impl LocalBench {
    pub(super) fn worktree(&self) -> Result<&Worktree> {
        self.worktree.as_deref().context("nothing is checked out")
    }

    /// For work that runs commands too, and so cannot borrow the worktree from the bench.
    pub(super) fn shared_worktree(&self) -> Result<(Arc<Worktree>, Arc<AfterSetup>)> {
        Ok((self.worktree.clone().context("nothing is checked out")?, self.after_setup.clone()))
    }

    /// `None` if the project has no `setup`.
    pub(super) async fn run_setup(&mut self, worktree: &Worktree) -> Result<Option<Ran>> {
        let Some(setup) = &self.workspace.setup else { return Ok(None) };
        let script = Script::new(setup, worktree, self.workspace.access.as_ref());
        let time_limit = Duration::from_millis(self.workspace.setup_timeout_ms);
        self.run("setup", script, &self.folder.exchange("report")?, time_limit).await.map(Some)
    }

    pub(super) fn revision(&self, commit: String, base_commit: String) -> Revision {
        Revision { commit, base_commit, git_ref: self.attempt_ref.clone(), earlier_repo: None }
    }

    /// Makes the task's next revision. It is one commit on the base, unless a person has pushed to
    /// the pull request: then it goes on top of that, and merges the base in if that has moved.
    pub(super) async fn commit_on(&self, tree: &str, base: &str, byline: Byline) -> Result<String> {
        let Some(kept) = &self.kept else {
            return self.clone.commit_tree(tree, &[base], byline).await;
        };
        if !self.clone.has_commit(&kept.commit).await? {
            self.clone.fetch_revision(&self.workspace.handoff_repo, kept).await?;
        }
        self.commit_after(&kept.commit, tree, base, byline).await
    }

    pub(super) async fn commit_after(
        &self,
        parent: &str,
        tree: &str,
        base: &str,
        byline: Byline,
    ) -> Result<String> {
        let parents: &[&str] = match self.clone.is_ancestor(base, parent).await? {
            true => &[parent],
            false => &[parent, base],
        };
        self.clone.commit_tree(tree, parents, byline).await
    }

    pub(super) fn large_files<'a>(&'a self, revision: &'a Revision) -> LargeFiles<'a> {
        LargeFiles { clone: &self.clone, repo: &self.workspace.repo, revision }
    }

    /// This goes on after a stop: a worker that is shutting down can still deliver finished work,
    /// and the ref is the attempt's own.
    pub(super) async fn hand_off(&mut self, revision: &Revision) -> Result<()> {
        self.large_files(revision).push(&self.workspace.handoff_repo).await?;
        self.push_to_own_ref(revision).await
    }

    pub(super) async fn push_to_own_ref(&mut self, revision: &Revision) -> Result<()> {
        let earlier = self.at_own_ref.as_deref();
        self.clone.hand_off(&self.workspace.handoff_repo, revision, earlier).await?;
        self.at_own_ref = Some(revision.commit.clone());
        self.note(&format!("pushed {} to {}", revision.commit, revision.git_ref));
        Ok(())
    }

    /// Whether to push again. One failure may be a hiccup; after that, only an outage is waited out,
    /// since a remote that answers and refuses will refuse again.
    pub(super) async fn outwait(&mut self, remote: &str) -> bool {
        let (mut is_worth_a_try, mut is_told) = (self.first_failed_push.is_none(), false);
        let deadline = *self.first_failed_push.get_or_insert_with(Instant::now) + OUTAGE_WAIT;
        while Instant::now() < deadline && !self.stop.is_cancelled() {
            let Err(error) = self.unless_stopped(self.clone.remote_tip(remote, "HEAD")).await
            else {
                return is_worth_a_try;
            };
            is_worth_a_try = true;
            if !std::mem::replace(&mut is_told, true) {
                self.note(&format!("holding the work until the remote is back: {error:#}"));
            }
            sleep(OUTAGE_PAUSE).await;
        }
        false
    }

    async fn fetch_start(&self, revision: Option<&Revision>) -> Result<Revision> {
        let Workspace { repo, handoff_repo, base, .. } = &self.workspace;
        if let Some(revision) = revision {
            self.clone.fetch_revision(handoff_repo, revision).await?;
            return Ok(revision.clone());
        }
        if handoff_repo != repo {
            // A wrong address should show before the agent is paid.
            self.clone.remote_tip(handoff_repo, "HEAD").await?;
        }
        let tip = self.clone.fetch_branch(repo, base).await?;
        Ok(self.revision(tip.clone(), tip))
    }

    async fn make_worktree(&mut self, start: &Revision) -> Result<Worktree> {
        // One tag that cannot be fetched must not stop all of a project's work.
        let tags = async { Ok(self.clone.fetch_tags(&self.workspace.repo).await) };
        if let Err(error) = self.unless_stopped(tags).await? {
            self.note(&format!("going on with the tags that this worker has: {error:#}"));
        }
        self.unless_stopped(self.large_files(start).fetch(&self.workspace.handoff_repo)).await?;
        let cache = self.caches.take(&self.task.project, &self.folder.0).await?;
        self.create_worktree(&self.folder.0, &start.commit, &start.base_commit, cache).await
    }

    /// The worker fetches them outside the sandbox, with its own credentials.
    pub(super) async fn check_out_submodules(&self, worktree: &mut Worktree) -> Result<()> {
        if self.machine.sandbox.is_some() {
            worktree.ensure_no_new_submodule_url().await?;
        }
        self.unless_stopped(worktree.check_out_submodules(&self.workspace.repo)).await
    }

    async fn set_up(&mut self, mut worktree: Worktree) -> Result<()> {
        self.check_out_submodules(&mut worktree).await?;
        let ran = self.run_setup(&worktree).await?;
        if let Some(ran) = &ran {
            match (ran.exit, self.combined.as_mut().and_then(|c| c.conflict.as_mut())) {
                // The conflict may be in a file that `setup` reads, and only the agent can mend that.
                (Exit::Status(1..), Some(conflict)) => {
                    let setup = self.secrets.mask(self.workspace.setup());
                    let failure = ran.describe(&format!("the project's setup, `{setup}`,"));
                    conflict.description +=
                        &format!("\n\nWith these conflicts in place, {failure}");
                }
                _ => ran.require_success("setup")?,
            }
        }
        self.after_setup = Arc::new(match (self.is_dev, ran) {
            (true, ran) => self.prepare_for_agent(&worktree, ran.is_some()).await?,
            (false, Some(_)) => self.restore_after_setup(&worktree).await?,
            (false, None) => AfterSetup::default(),
        });
        self.worktree = Some(worktree.into());
        Ok(())
    }

    pub(super) async fn unless_stopped<T>(
        &self,
        work: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        self.stop.run_until_cancelled(work).await.context(Exit::Stopped)?
    }
}

#[async_trait]
impl Bench for LocalBench {
    async fn pin(&mut self, branch: &str, merged: &[String]) -> Result<Revision> {
        let Workspace { repo, base, .. } = &self.workspace;
        let branch = self.fork_ref.as_deref().unwrap_or(branch);
        let commit = match &self.fork_ref {
            Some(name) => self.unless_stopped(self.clone.fetch_ref(repo, name)).await?,
            None => self.unless_stopped(self.clone.fetch_branch(repo, branch)).await?,
        };
        let base_tip = self.unless_stopped(self.clone.fetch_branch(repo, base)).await?;
        let merge_base =
            self.clone.git("merge-base").await?.args([&base_tip, &commit]).text().await;
        let base_commit =
            merge_base.map_err(|_| anyhow!("{branch} shares no history with {base}"))?;
        let base_commit = self.clone.newest_of(merged, &base_commit, &commit).await?;
        let revision = self.revision(commit, base_commit);
        self.hand_off(&revision).await?;
        Ok(revision)
    }

    async fn check_out(&mut self, revision: Option<&Revision>) -> Result<()> {
        let start = self.unless_stopped(self.fetch_start(revision)).await?;
        self.note(&format!("checking out {}", start.commit));
        let worktree = match self.make_worktree(&start).await {
            Err(_) if self.unless_stopped(self.clone.mend()).await? => {
                let start = self.unless_stopped(self.fetch_start(revision)).await?;
                self.make_worktree(&start).await?
            }
            made => made?,
        };
        self.set_up(worktree).await
    }

    async fn check_out_on_base(&mut self, revision: &Revision) -> Result<()> {
        let start = self.start_on_base(revision).await?;
        self.note(&format!("checking out {} merged with {}", revision.commit, start.base_commit));
        let worktree = self.make_worktree(&start).await?;
        self.set_up(worktree).await
    }

    async fn run_agent(&mut self, job: Job<'_>, liaison: &Liaison<'_>) -> AgentRun {
        let run = match job {
            Job::Develop(step) => self.develop(step, liaison).await,
            Job::Review(step, check) => self.review(step, check, liaison).await,
        };
        // An error means that it never started.
        run.unwrap_or_else(|error| AgentRun {
            end: AgentEnd::Crashed(format!("{error:#}")),
            cost_is_known: true,
        })
    }

    async fn commit(&mut self, step: &DevStep) -> Result<Work> {
        self.commit_work(step).await
    }

    async fn changed_paths(&mut self, revision: &Revision) -> Result<Vec<String>> {
        self.unless_stopped(self.fetch_start(Some(revision))).await?;
        let paths = self.clone.changed_paths(&revision.base_commit, &revision.commit).await?;
        Ok(paths.iter().map(|path| path.to_string_lossy().into()).collect())
    }

    async fn run_check(&mut self, gate: &str, check: &Check) -> Result<Vec<Finding>> {
        // The other kinds read the clone, or a copy of their own.
        if matches!(check.kind, Some(check::Kind::Run(_) | check::Kind::Junit(_))) {
            let (worktree, after_setup) = self.shared_worktree()?;
            worktree.cache.take_back().await?;
            if std::mem::replace(&mut self.has_run_check, true) {
                self.restore_after_check(&worktree, &after_setup).await?;
            }
        }
        self.check(gate, check).await
    }

    async fn outwait_repo(&mut self) -> bool {
        self.outwait(&self.workspace.repo.clone()).await
    }

    async fn branch_tip(&mut self, branch: &str) -> Result<Option<String>> {
        self.unless_stopped(
            self.clone.remote_tip(&self.workspace.repo, &format!("refs/heads/{branch}")),
        )
        .await
    }

    async fn move_branch(&mut self, branch: &str, from: Option<&str>, to: &str) -> Result<()> {
        let revision = self.revision(to.into(), self.worktree()?.base_commit.clone());
        self.unless_stopped(self.large_files(&revision).push(&self.workspace.repo)).await?;
        self.unless_stopped(self.clone.push(
            &self.workspace.repo,
            &format!("refs/heads/{branch}"),
            from,
            to,
        ))
        .await?;
        self.note(&format!("moved {branch} to {to}"));
        Ok(())
    }

    async fn fetch_base(&mut self, revision: &Revision) -> Result<String> {
        self.unless_stopped(self.fetch_with_base(revision)).await
    }

    async fn holds(&mut self, tip: &str, revision: &Revision) -> Result<bool> {
        self.clone.is_ancestor(&revision.commit, tip).await
    }

    async fn rebase(&mut self, revision: &Revision, tip: &str, title: &str) -> Result<Rebase> {
        self.move_to(revision, tip, title).await
    }

    async fn make_landing(
        &mut self,
        revision: &Revision,
        tip: &str,
        title: &str,
    ) -> Result<Option<Revision>> {
        self.landing_on(revision, tip, title).await
    }

    async fn push_landing(&mut self, landing: &Revision) -> Result<Push> {
        self.push_to_base(landing).await
    }

    fn mask(&self, text: &str) -> String {
        self.secrets.mask(text)
    }

    fn note(&mut self, line: &str) {
        self.log.note(&self.secrets.mask(line));
    }

    fn leave_worktree(&mut self) {
        self.worktree = None;
    }

    async fn close(self: Box<Self>) {
        tokio::task::spawn_blocking(|| self.folder.remove()).await.ok();
    }
}
