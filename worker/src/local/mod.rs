//! The real host: a work folder with `clones/<project>`, `caches/<project>`, `steps/<attempt>` and
//! `logs/<attempt>`.

mod agent_run;
mod bench;
mod cache;
mod changes;
mod checkout;
mod checks;
mod clone;
mod command;
mod dev_step;
mod editable_installs;
mod environment;
mod examination;
mod excerpt;
mod filters;
mod git;
mod global_config;
mod history;
mod inspection;
mod landing;
mod layout;
mod lfs;
mod logs;
mod monitor;
mod named_files;
mod output;
mod partial_clone;
mod process;
mod removal;
mod restoring;
mod review_step;
mod sandbox;
mod scan;
mod secret_check;
mod staging;
mod step_folder;
mod submodule_edits;
mod submodules;
mod unfinished;
mod worktree;

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use anyhow::{Context, Result, ensure};
use async_trait::async_trait;
use bytes::Bytes;
use gateraft_proto::report_limits::READ_BYTES;
use gateraft_proto::v1::{
    Assignment, DiffSubject, Examination, Examined, GitHub, RecordSpendRequest, Token, assignment,
};
use tokio_util::sync::CancellationToken;

use self::bench::LocalBench;
use self::cache::Caches;
use self::clone::ProjectClone;
use self::logs::Logs;
pub use self::sandbox::Sandbox;
use self::step_folder::StepFolder;
use crate::forge::{Connections, Forge};
use crate::secrets::Known;
use crate::{Bench, Host};

/// What the worker's owner decides, whatever a project asks for.
pub struct Machine {
    pub name: String,
    /// For every command.
    pub pass_env: Vec<String>,
    pub sandbox: Option<Sandbox>,
}

pub struct LocalHost {
    machine: Arc<Machine>,
    folder: PathBuf,
    unreported_spend: Vec<RecordSpendRequest>,
    logs: Logs,
    caches: Caches,
    clones: Mutex<BTreeMap<String, Arc<ProjectClone>>>,
    /// The diff that is being read in pieces. It stays in memory, since it may hold a secret.
    diff: tokio::sync::Mutex<Option<(DiffSubject, Bytes)>>,
    forges: Connections,
    _lock: File,
}

impl LocalHost {
    /// Takes the folder for this worker alone, and clears what an earlier one left running in it.
    pub fn open(machine: Machine, folder: &Path) -> Result<Self> {
        let open = || -> Result<Self> {
            fs::create_dir_all(folder)?;
            let folder = folder.canonicalize()?;
            let lock = File::open(&folder)?;
            lock.try_lock().context("another worker or replica is using it")?;
            Ok(Self {
                machine: machine.into(),
                unreported_spend: step_folder::clear_leftovers(&folder.join("steps")),
                logs: Logs::open(folder.join("logs"))?,
                caches: Caches::new(folder.join("caches")),
                folder,
                clones: Mutex::default(),
                diff: Default::default(),
                forges: Connections::default(),
                _lock: lock,
            })
        };
        open().with_context(|| format!("work folder {}", folder.display()))
    }

    fn clone_of(&self, project: &str) -> Result<Arc<ProjectClone>> {
        ensure!(
            !project.is_empty() && !project.contains('/'),
            "{project:?} is not a project's name"
        );
        let new = || {
            Arc::new(ProjectClone::new(self.folder.join("clones").join(format!("{project}.git"))))
        };
        let mut clones = self.clones.lock().expect("no holder of the clones panics");
        Ok(clones.entry(project.into()).or_insert_with(new).clone())
    }
}

#[async_trait]
impl Host for LocalHost {
    async fn open(
        &self,
        assignment: &Assignment,
        stop: CancellationToken,
    ) -> Result<Box<dyn Bench>> {
        let token = assignment.token.context("the assignment has no token")?;
        let task = assignment.task.clone().context("the assignment has no task")?;
        let clone = self.clone_of(&task.project)?;
        let folder = StepFolder::create(&self.folder.join("steps"), token, &task)
            .context("cannot make the attempt's folder")?;
        let workspace = assignment.workspace.clone().context("the assignment has no workspace")?;
        let passed = workspace
            .masked_env
            .iter()
            .chain(&self.machine.pass_env)
            .chain(&workspace.withheld_env);
        Ok(Box::new(LocalBench {
            machine: self.machine.clone(),
            secrets: Known::new(environment::secrets(passed.map(String::as_str))).into(),
            clone,
            workspace,
            has_developed: false,
            attempt_ref: assignment.attempt_ref.clone(),
            kept: assignment.kept.clone(),
            fork_ref: assignment.fork_ref.clone(),
            is_dev: matches!(assignment.step, Some(assignment::Step::Dev(_))),
            variables: vec![
                ("GATERAFT_PROJECT", task.project.clone().into()),
                ("GATERAFT_TASK", task.id.clone().into()),
                ("GATERAFT_ATTEMPT", token.sequence.to_string().into()),
                ("GATERAFT_WORKER", self.machine.name.clone().into()),
                ("GIT_CONFIG_GLOBAL", folder.git_config().into()),
                ("GIT_TERMINAL_PROMPT", "0".into()),
            ],
            log: self.logs.create(token).context("cannot make the attempt's log")?,
            task,
            caches: self.caches.clone(),
            folder,
            stop,
            worktree: None,
            after_setup: Arc::default(),
            has_run_check: false,
            combined: None,
            at_own_ref: None,
            first_failed_push: None,
        }))
    }

    fn unreported_spend(&self) -> Vec<RecordSpendRequest> {
        self.unreported_spend.clone()
    }

    fn forget_spend(&self, token: Token) {
        StepFolder(self.folder.join("steps").join(token.to_string())).remove();
    }

    async fn read_log(&self, attempt: Token, offset: u64) -> Result<Bytes> {
        self.logs.read(attempt, offset)
    }

    async fn read_diff(&self, subject: DiffSubject, offset: u64) -> Result<Bytes> {
        let mut cached = self.diff.lock().await;
        let diff = match cached.take() {
            Some((same, diff)) if same == subject => diff,
            _ => {
                let revision = subject.revision.as_ref().context("the task has no commit")?;
                self.clone_of(&subject.project)?.diff(&subject.remote, revision).await?
            }
        };
        let start = diff.len().min(usize::try_from(offset)?);
        let piece = diff.slice(start..diff.len().min(start + READ_BYTES));
        *cached = (!piece.is_empty()).then_some((subject, diff));
        Ok(piece)
    }

    async fn list_refs(&self, project: &str, remote: &str, pattern: &str) -> Result<Vec<String>> {
        self.clone_of(project)?.list_refs(remote, pattern).await
    }

    async fn delete_refs(&self, project: &str, remote: &str, refs: &[String]) -> Result<()> {
        self.clone_of(project)?.delete_refs(remote, refs).await
    }

    async fn examine(&self, order: &Examination) -> Result<Examined> {
        Ok(Examined { observations: self.observe(order).await? })
    }

    fn forge(&self, settings: &GitHub) -> Result<Arc<dyn Forge>> {
        self.forges.forge(settings)
    }
}
