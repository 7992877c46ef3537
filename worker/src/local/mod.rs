//! The real host, which keeps a work folder with `clones/<project>`, `caches/<project>`,
//! `steps/<attempt>` and `logs/<attempt>`. `jobs.rs` shows where each job of a workspace is done.

mod agents_tree;
mod branches;
mod candidates;
mod commit;
mod develop;
mod diffs;
mod doctor;
mod drafts;
mod gate_trial;
mod jobs;
mod merge;
pub(crate) mod own_thread;
mod push;
mod resume;
mod shapes;

use std::collections::BTreeMap;
use std::fs::{self, File, TryLockError};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use anyhow::{Context, Result, bail, ensure};
use async_trait::async_trait;
use bytes::Bytes;
use futures::future::BoxFuture;
use gateraft_proto::private_folder::make_private;
use gateraft_proto::v1::{
    Assignment, BaseBranch, DiffSubject, DoubtfulPush, Examination, Examined, GateTrial, GitHub,
    RecordSpendRequest, assignment,
};
use gateraft_sandbox::Mirrors;
use tokio_util::sync::CancellationToken;

use self::diffs::Diffs;
use crate::agents::{logins, presets};
use crate::cache::Caches;
use crate::files::step_folders::{self, StepFolders};
use crate::forge::{Connections, Forge};
use crate::git::clone::ProjectClone;
use crate::git::commits;
use crate::mending::is_to_mend_base;
use crate::output::logs::Logs;
use crate::process::environment;
use crate::process::sandbox::Sandbox;
use crate::secrets::KnownSecrets;
use crate::workspace::attempt_folder::{self, AttemptFolder};
use crate::workspace::{HostSettings, LocalWorkspace};
use crate::{AttemptId, Host, Workspace};

const OWN_FOLDERS: [&str; 4] = ["caches", "clones", "logs", "steps"];

pub struct LocalHost {
    settings: Arc<HostSettings>,
    folder: PathBuf,
    step_folders: StepFolders,
    unreported_spend: Vec<RecordSpendRequest>,
    logs: Logs,
    caches: Caches,
    clones: Mutex<BTreeMap<String, Arc<ProjectClone>>>,
    diffs: Diffs,
    forges: Connections,
    _lock: File,
}

impl LocalHost {
    /// Takes the folder for this worker alone, and clears what an earlier one left running in it.
    pub fn open(mut settings: HostSettings, folder: &Path) -> Result<Self> {
        let open = || -> Result<Self> {
            make_private(folder, &OWN_FOLDERS)?;
            let folder = folder.canonicalize()?;
            let lock = File::open(&folder)?;
            match lock.try_lock() {
                Err(TryLockError::WouldBlock) => bail!(
                    "another worker or replica is using it; stop that one, or give this worker \
                     another folder"
                ),
                locked => locked.context("cannot lock it")?,
            }
            OWN_FOLDERS.iter().try_for_each(|name| fs::create_dir_all(folder.join(name)))?;
            make_private(&folder, &OWN_FOLDERS)?;
            let has_landlock = settings.sandbox.as_ref().is_some_and(Sandbox::is_landlock);
            let step_folders = StepFolders::choose(&folder, has_landlock);
            if let Some(sandbox) = &mut settings.sandbox {
                let own = OWN_FOLDERS.map(|name| folder.join(name));
                own.iter().try_for_each(|folder| sandbox.keep_private(folder))?;
                sandbox.keep_private(&step_folders::accounts_folder())?;
            }
            let steps = step_folders::all_steps(&folder);
            Ok(Self {
                caches: Caches::open(step_folders.path().join("caches"), settings.cache_bytes),
                settings: settings.into(),
                unreported_spend: steps
                    .iter()
                    .flat_map(|it| attempt_folder::clear_leftovers(it))
                    .collect(),
                logs: Logs::open(folder.join("logs"))?,
                step_folders,
                folder,
                clones: Mutex::default(),
                diffs: Diffs::default(),
                forges: Connections::default(),
                _lock: lock,
            })
        };
        open().with_context(|| format!("work folder {}", folder.display()))
    }

    async fn open_workspace(
        &self,
        assignment: &Assignment,
        stop: CancellationToken,
    ) -> Result<LocalWorkspace> {
        let attempt_id = assignment.token.context("the assignment has no token")?;
        let task = assignment.task.clone().context("the assignment has no task")?;
        let clone = self.clone_of(&task.project)?;
        self.step_folders.prepare().context("cannot make the folder for steps")?;
        let folder =
            AttemptFolder::create(&self.step_folders.path().join("steps"), attempt_id, &task)
                .context("cannot make the attempt's folder")?;
        let settings = assignment.workspace.clone().context("the assignment has no workspace")?;
        let passed =
            settings.masked_env.iter().chain(&self.settings.pass_env).chain(&settings.withheld_env);
        let mut secrets = environment::secrets(passed.map(String::as_str), &presets::variables());
        if let Some(Sandbox { account, .. }) = &self.settings.sandbox {
            secrets.extend([Mirrors::of(account, "").logins(), &logins::tokens(account)].concat());
            secrets.extend(crate::worktree::git_settings::proxy_password(&clone).await);
        }
        Ok(LocalWorkspace {
            host: self.settings.clone(),
            secrets: KnownSecrets::new(secrets).into(),
            clone,
            mends_base: matches!(&assignment.step, Some(assignment::Step::Dev(step))
                if is_to_mend_base(&step.title, &settings.base)),
            settings,
            has_developed: false,
            last_output: String::new(),
            is_beside_agent: false,
            resumed: None,
            warmth: Default::default(),
            setup_failure: None,
            has_fetched_tags: false,
            cannot_sign: false,
            start: assignment.revision.clone(),
            attempt_ref: assignment.attempt_ref.clone(),
            kept: assignment.kept.clone(),
            fork_ref: assignment.fork_ref.clone(),
            stack_top: None,
            is_dev: matches!(assignment.step, Some(assignment::Step::Dev(_))),
            variables: vec![
                ("GATERAFT_PROJECT", task.project.clone().into()),
                ("GATERAFT_TASK", task.id.clone().into()),
                ("GATERAFT_ATTEMPT", attempt_id.sequence.to_string().into()),
                ("GATERAFT_WORKER", self.settings.name.clone().into()),
                ("GIT_CONFIG_GLOBAL", folder.git_config().into()),
                ("GIT_TERMINAL_PROMPT", "0".into()),
            ],
            log: self.logs.create(attempt_id).context("cannot make the attempt's log")?,
            task,
            caches: self.caches.clone(),
            folder,
            stop,
            worktree: None,
            after_setup: Arc::default(),
            has_run_check: false,
            merged_tree: None,
            at_own_ref: None,
            held: None,
            first_failed_push: None,
            last_secret_scan: None,
        })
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
    ) -> Result<Box<dyn Workspace>> {
        Ok(Box::new(self.open_workspace(assignment, stop).await?))
    }

    fn run_apart(&self, work: BoxFuture<'static, ()>) -> BoxFuture<'static, ()> {
        Box::pin(own_thread::run(work))
    }

    fn unreported_spend(&self) -> Vec<RecordSpendRequest> {
        self.unreported_spend.clone()
    }

    fn forget_spend(&self, attempt_id: AttemptId) {
        for steps in step_folders::all_steps(&self.folder) {
            AttemptFolder(steps.join(attempt_id.to_string())).remove();
        }
    }

    async fn read_log(&self, attempt: AttemptId, offset: u64) -> Result<Bytes> {
        self.logs.read(attempt, offset)
    }

    async fn read_diff(&self, subject: DiffSubject, offset: u64) -> Result<Bytes> {
        let revision = subject.revision.as_ref().context("the task has no commit")?;
        let clone = self.clone_of(&subject.project)?;
        self.diffs
            .read(&subject, offset, clone.diff(&subject.remote, revision, subject.since.as_ref()))
            .await
    }

    async fn list_refs(&self, project: &str, remote: &str, pattern: &str) -> Result<Vec<String>> {
        self.clone_of(project)?.list_refs(remote, pattern).await
    }

    async fn delete_refs(&self, project: &str, remote: &str, refs: &[String]) -> Result<()> {
        self.clone_of(project)?.delete_refs(remote, refs).await
    }

    async fn copied_refs(&self, project: &str) -> Result<Vec<String>> {
        self.clone_of(project)?.copied_refs().await
    }

    async fn forget_refs(&self, project: &str, base: &str, refs: &[String]) -> Result<()> {
        self.clone_of(project)?.forget_refs(base, refs).await
    }

    async fn run_doctor(&self, examination: &Examination) -> Result<Examined> {
        Ok(Examined { observations: doctor::observe(self, examination).await? })
    }

    async fn try_gate(&self, trial: &GateTrial) -> Result<Examined> {
        Ok(Examined { observations: gate_trial::observe(self, trial).await? })
    }

    async fn base_tip(&self, BaseBranch { project, repo, base }: &BaseBranch) -> Result<String> {
        self.clone_of(project)?.branch_tip(repo, base).await
    }

    async fn has_landed(&self, push: &DoubtfulPush) -> Result<Option<bool>> {
        let branch = push.branch.as_ref().context("the push names no branch")?;
        if self.base_tip(branch).await? == push.parent {
            return Ok(None);
        }
        let clone = self.clone_of(&branch.project)?;
        let tip = clone.fetch_branch(&branch.repo, &branch.base).await?;
        commits::is_ancestor(&clone, &push.commit, &tip).await.map(Some)
    }

    fn forge(&self, settings: &GitHub) -> Result<Arc<dyn Forge>> {
        self.forges.forge(settings)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_folder_serves_one_worker_at_a_time() {
        let folder = tempfile::tempdir().unwrap();
        let open = || {
            let settings = HostSettings {
                name: "w1".into(),
                pass_env: Vec::new(),
                sandbox: None,
                cache_bytes: 0,
            };
            LocalHost::open(settings, folder.path())
        };
        let _first = open().unwrap();

        let error = open().err().unwrap();

        assert!(
            error.root_cause().to_string().starts_with("another worker or replica is using it;")
        );
    }
}
