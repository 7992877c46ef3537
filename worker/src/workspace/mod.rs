//! The place where one attempt works: its folder, its log and its worktree. This file has the
//! state, and the others what every job does with it.

pub(crate) mod attempt_folder;
pub(crate) mod commands;
pub(crate) mod filter_commands;
pub(crate) mod remote;
pub(crate) mod restore;
pub(crate) mod setup;
pub(crate) mod warm;

use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result};
use gateraft_proto::v1::{self as pb, Revision, TaskRef};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use self::attempt_folder::AttemptFolder;
use self::setup::SetupEffects;
use self::warm::WarmState;
use crate::cache::{Caches, Place};
use crate::git::clone::ProjectClone;
use crate::git::credit::Person;
use crate::git::lfs::LargeFiles;
use crate::git::merges::MergedTree;
use crate::output::logs::Log;
use crate::process::child::Exit;
use crate::process::sandbox::{Confinement, Sandbox};
use crate::process::script::Variables;
use crate::process::supervisor::Mode;
use crate::secrets::KnownSecrets;
use crate::worktree::checkout::{Checkout, Launcher};
use crate::worktree::filters::Filters;
use crate::worktree::{Worktree, git_settings};

/// What the worker's owner decides, whatever a project asks for.
pub struct HostSettings {
    pub name: String,
    /// The worker's variables that every command gets.
    pub pass_env: Vec<String>,
    pub sandbox: Option<Sandbox>,
    /// The most that the builds of all projects' bases may take up.
    pub cache_bytes: u64,
}

/// All that one attempt has on this machine.
pub(crate) struct LocalWorkspace {
    pub host: Arc<HostSettings>,
    pub secrets: Arc<KnownSecrets>,
    pub caches: Caches,
    pub warmth: WarmState,
    pub clone: Arc<ProjectClone>,
    pub task: TaskRef,
    /// The project's repository, base and `setup`.
    pub settings: pb::Workspace,
    pub attempt_ref: String,
    /// The task's work that the step starts from, if it has any.
    pub start: Option<Revision>,
    /// A commit that a person has pushed to the pull request, on which new commits must build.
    pub kept: Option<Revision>,
    /// The ref to fetch in place of the branch, for a pull request from a fork.
    pub fork_ref: Option<String>,
    /// In a stack, the base's tip with the work below the task on top.
    pub stack_top: Option<String>,
    pub is_dev: bool,
    /// Whether this is a dev step whose task is to mend the base.
    pub mends_base: bool,
    /// Whether the dev agent has run here before.
    pub has_developed: bool,
    /// The end of what a `run` agent printed in its last run.
    pub last_output: String,
    /// Whether this workspace saves drafts for another, whose agent may be running.
    pub is_beside_agent: bool,
    /// The draft that the worktree started from, if it did.
    pub resumed: Option<Resumed>,
    /// How `setup` has failed on the work that the agent is given, if it has.
    pub setup_failure: Option<String>,
    pub has_fetched_tags: bool,
    /// Whether signing has failed in this attempt, and so is not tried again.
    pub cannot_sign: bool,
    pub folder: AttemptFolder,
    /// What every command of the attempt is given.
    pub variables: Variables,
    pub log: Log,
    pub stop: CancellationToken,
    pub worktree: Option<Arc<Worktree>>,
    pub after_setup: Arc<SetupEffects>,
    /// Whether a check may have changed the worktree.
    pub has_run_check: bool,
    /// What the worktree started from, if that was the work merged with a newer base.
    pub merged_tree: Option<MergedTree>,
    /// The commit that the attempt has left on the remote.
    pub at_own_ref: Option<String>,
    /// An earlier attempt's work that the clone keeps, until this one has pushed its own.
    pub held: Option<Revision>,
    pub first_failed_push: Option<Instant>,
    /// The commit that was last searched for secrets before a push, and what was found.
    pub last_secret_scan: Option<(String, Vec<pb::Finding>)>,
}

/// What is known of a draft that a dev step has taken up.
#[derive(Clone)]
pub(crate) struct Resumed {
    /// Whether the remote has the draft.
    pub is_pushed: bool,
    /// The tree that the step would have started from without it.
    pub start_tree: String,
    /// The agents that wrote it.
    pub authors: Vec<Person>,
}

impl LocalWorkspace {
    /// A workspace with which the files of this one's worktree are read while its agent runs. It has
    /// a folder and an index of its own, and goes on when the attempt is stopped.
    pub fn beside_agent(&self) -> Result<Self> {
        let folder = self.folder.beside_agent()?;
        let worktree = self.worktree()?;
        let launcher = worktree.confinement.clone().map(|it| self.confined_reader(&it, &folder));
        let view = worktree.view(folder.fresh("private")?, launcher.transpose()?)?;
        Ok(Self {
            host: self.host.clone(),
            secrets: self.secrets.clone(),
            caches: self.caches.clone(),
            warmth: WarmState::default(),
            clone: self.clone.clone(),
            task: self.task.clone(),
            settings: self.settings.clone(),
            attempt_ref: self.attempt_ref.clone(),
            start: self.start.clone(),
            kept: None,
            fork_ref: None,
            stack_top: self.stack_top.clone(),
            is_dev: true,
            mends_base: false,
            has_developed: true,
            last_output: String::new(),
            is_beside_agent: true,
            resumed: self.resumed.clone(),
            setup_failure: None,
            has_fetched_tags: true,
            cannot_sign: false,
            folder,
            variables: self.variables.clone(),
            log: self.log.try_clone()?,
            stop: CancellationToken::new(),
            worktree: Some(view.into()),
            after_setup: self.after_setup.clone(),
            has_run_check: false,
            merged_tree: self.merged_tree.clone(),
            at_own_ref: None,
            held: None,
            first_failed_push: None,
            last_secret_scan: None,
        })
    }

    /// What starts the worker's git in the sandbox. A running agent could swap a folder for a link
    /// just as git reads it, and so have one of the account's files stored.
    fn confined_reader(&self, confinement: &Confinement, own: &AttemptFolder) -> Result<Launcher> {
        let (files, mut reach) = (self.worktree()?.top.path.clone(), confinement.reach.clone());
        let stores = ["objects", "lfs"].map(|name| self.clone.path.join(name));
        stores.iter().try_for_each(std::fs::create_dir_all)?;
        [&files, &self.clone.path].iter().for_each(|path| reach.allow_read(path));
        stores.iter().chain([&own.0]).for_each(|path| reach.allow_write(path));
        let host = self.host.clone();
        Ok(Arc::new(move || {
            let sandbox = host.sandbox.as_ref().expect("only a sandbox makes a confinement");
            sandbox.shell(&reach, &files, false, Mode::Command, &[])
        }))
    }

    pub fn worktree(&self) -> Result<&Worktree> {
        self.worktree.as_deref().context("nothing is checked out")
    }

    /// The worktree and what `setup` left in it, for work that runs commands too, and so cannot
    /// borrow them from the workspace.
    pub fn shared_worktree(&self) -> Result<(Arc<Worktree>, Arc<SetupEffects>)> {
        Ok((self.worktree.clone().context("nothing is checked out")?, self.after_setup.clone()))
    }

    /// Checks out `commit` below `folder`, without its submodules.
    pub async fn create_worktree(
        &self,
        folder: &Path,
        commit: &str,
        base_commit: &str,
        place: Arc<Place>,
    ) -> Result<Worktree> {
        let Self { clone, settings, task, host, .. } = self;
        let mut top = Checkout::of_worktree(clone, &task.project, folder, commit)?;
        let mut confinement = None;
        if host.sandbox.is_some() {
            confinement = Some(self.confine(folder, &place).await?.into());
        } else {
            // With a sandbox they run as commands, since one may run a file of the worktree.
            top.settings = Filters::of_account(clone).await?.settings();
        }
        Worktree::create(top, settings, base_commit, place, confinement).await
    }

    /// Makes the home and temp folders for the commands of the worktree in `folder`.
    async fn confine(&self, folder: &Path, place: &Place) -> Result<Confinement> {
        let git_settings = git_settings::for_confined_commands(&self.clone).await?;
        let (host, folder, cache) = (self.host.clone(), folder.join("own"), place.cache_folder());
        let remote = self.settings.repo.clone();
        let make = move || {
            std::fs::create_dir(&folder)?;
            let sandbox = host.sandbox.as_ref().context("the worker has no sandbox")?;
            let mut confinement = sandbox.confinement(&folder, &cache, &remote)?;
            git_settings.authorities.iter().for_each(|path| confinement.reach.allow_read(path));
            confinement.home.write(git_settings::FILE, git_settings.text.as_bytes())?;
            Ok(confinement)
        };
        tokio::task::spawn_blocking(make).await?
    }

    /// Adds a line to the attempt's log.
    pub fn note(&mut self, line: &str) {
        self.log.note(&self.secrets.mask(line));
    }

    /// A revision at the attempt's ref.
    pub fn revision(&self, commit: String, base_commit: String) -> Revision {
        Revision { commit, base_commit, git_ref: self.attempt_ref.clone(), earlier_repo: None }
    }

    pub fn large_files<'a>(&'a self, revision: &'a Revision) -> LargeFiles<'a> {
        LargeFiles { clone: &self.clone, repo: &self.settings.repo, revision }
    }

    /// Awaits the work, and fails as soon as the attempt is stopped.
    pub async fn unless_stopped<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        self.stop.run_until_cancelled(work).await.context(Exit::Stopped)?
    }
}
