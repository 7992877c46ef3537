//! The folder in which an attempt's commands run, and how it is made.
//!
//! It is a repository of its own that borrows the clone's objects. A linked worktree would share its
//! branches, stash and config with every other step.

pub(crate) mod checkout;
pub(crate) mod edits;
pub(crate) mod filters;
pub(crate) mod git_settings;
mod python;
pub(crate) mod submodules;

use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;
use gateraft_proto::v1::{self as pb, Access};
use tokio::task::spawn_blocking;

use self::checkout::{Checkout, Launcher};
use crate::cache::Place;
use crate::git::clone::files::{ObjectFormat, start_of_config};
use crate::git::settings::{FILE_SETTINGS, LFS_FILTER};
use crate::process::sandbox::{Confinement, SandboxAccess};
use crate::process::script::Script;

/// What tools leave beside the source. Many people ignore these only in their account's settings,
/// which do not count here. Each is a name, and the pattern that ignores it.
const TOOL_LEFTOVERS: [(&str, &str); 5] = [
    ("__pycache__/", "__pycache__/"),
    (".egg-info/", "*.egg-info/"),
    (".venv/", ".venv/"),
    ("node_modules/", "/node_modules/"),
    (".DS_Store", ".DS_Store"),
];

#[derive(Clone)]
pub(crate) struct Worktree {
    pub base_commit: String,
    pub place: Arc<Place>,
    /// What its commands have in the sandbox, if the worker has one.
    pub confinement: Option<Arc<Confinement>>,
    /// The folders that Python must search first, in place of those of the user's checkout.
    pub python_path: Vec<PathBuf>,
    /// The repository's own files, with their path and their commit.
    pub top: Checkout,
    /// The submodules that the worker has checked out, at any depth. Each comes before those inside
    /// it.
    pub submodules: Vec<Checkout>,
}

impl Worktree {
    /// Checks out the files of `top`, without its submodules.
    pub async fn create(
        top: Checkout,
        settings: &pb::Workspace,
        base_commit: &str,
        place: Arc<Place>,
        confinement: Option<Arc<Confinement>>,
    ) -> Result<Self> {
        let read = top.git("read-tree").await?;
        read.args(["--reset", "-u", "--no-recurse-submodules", &top.commit]).bytes().await?;
        write_own_repository(&top, &settings.base, base_commit).await?;
        let (repo, folder) = (settings.repo.clone(), top.path.clone());
        let python_path = spawn_blocking(move || python::redirect(&repo, &folder)).await??;
        Ok(Self {
            top,
            base_commit: base_commit.into(),
            place,
            confinement,
            python_path,
            submodules: Vec::new(),
        })
    }

    /// The same files, seen through a copy of the private index in the folder `private`.
    pub fn view(&self, private: PathBuf, launcher: Option<Launcher>) -> Result<Self> {
        let top = Checkout { private, launcher, ..self.top.clone() };
        top.copy_index(&self.top.index())?;
        Ok(Self { top, ..self.clone() })
    }

    /// A command that runs in this worktree.
    pub fn script(&self, text: &str, access: Option<&Access>) -> Script {
        let Access { pass_env, network } = access.cloned().unwrap_or_default();
        let write = vec![self.top.path.clone(), self.place.cache_folder()];
        let mut variables = vec![
            ("GATERAFT_COMMIT", self.top.commit.clone().into()),
            ("GATERAFT_BASE_COMMIT", self.base_commit.clone().into()),
            ("GATERAFT_CACHE_DIR", self.place.cache_folder().into()),
        ];
        variables.extend(self.confined_git_config().map(|file| ("GIT_CONFIG_GLOBAL", file.into())));
        Script {
            text: text.into(),
            args: Vec::new(),
            folder: self.top.path.clone(),
            variables,
            pass_env,
            python_path: self.python_path.clone(),
            withheld_env: Vec::new(),
            confinement: self.confinement.clone(),
            sandbox_access: SandboxAccess { write, network, ..SandboxAccess::default() },
        }
    }

    /// The global git config of its commands, if they are confined.
    pub fn confined_git_config(&self) -> Option<PathBuf> {
        self.confinement.as_ref().map(|it| it.home.path().join(git_settings::FILE))
    }

    pub fn checkouts(&self) -> impl Iterator<Item = &Checkout> {
        [&self.top].into_iter().chain(&self.submodules)
    }
}

/// Writes `.git` as a fresh clone has it, but with no remote's address. The base branch stands at
/// the base commit, so that a diff against it shows the change and nothing else.
async fn write_own_repository(top: &Checkout, base: &str, base_commit: &str) -> Result<()> {
    let Checkout { git_dir, commit, clone, .. } = top;
    for folder in ["objects/info", "objects/pack", "refs/heads", "refs/tags", "refs/remotes/origin"]
    {
        fs::create_dir_all(git_dir.join(folder))?;
    }
    ["info", "hooks"].iter().try_for_each(|folder| fs::create_dir(git_dir.join(folder)))?;
    fs::write(git_dir.join("HEAD"), format!("{commit}\n"))?;
    fs::write(git_dir.join("objects/info/alternates"), top.objects.as_os_str().as_bytes())?;
    fs::copy(top.index(), git_dir.join("index"))?;
    if clone.path.join("shallow").exists() {
        fs::copy(clone.path.join("shallow"), git_dir.join("shallow"))?;
    }

    // A kind of leftover is not ignored if the repository has committed such files.
    let patterns = TOOL_LEFTOVERS.map(|(_, pattern)| format!("--exclude={pattern}"));
    let kept = top.git("ls-files").await?.args(["--cached", "--ignored"]).args(patterns);
    let kept = kept.text().await?;
    let patterns_to_ignore = TOOL_LEFTOVERS.iter().filter(|(name, _)| !kept.contains(name));
    let patterns_to_ignore: String =
        patterns_to_ignore.flat_map(|(_, pattern)| [pattern, "\n"]).collect();
    fs::write(git_dir.join("info/exclude"), &patterns_to_ignore)?;
    fs::write(top.private.join("exclude"), patterns_to_ignore)?;

    let mut config = start_of_config(git_dir, ObjectFormat::of_id(commit), "bare = false");
    for (section, prefix, settings) in
        [("core", "core.", &FILE_SETTINGS[..]), ("filter \"lfs\"", "filter.lfs.", &LFS_FILTER)]
    {
        config += &format!("[{section}]\n");
        config.extend(settings.iter().map(|it| format!("\t{}\n", it.trim_start_matches(prefix))));
    }
    fs::write(git_dir.join("config"), config)?;

    let tags = clone.git("for-each-ref").await?;
    let tags = tags.args(["--format=%(objectname) %(refname)", "refs/tags"]).bytes().await?;
    let branches =
        format!("{base_commit} refs/heads/{base}\n{base_commit} refs/remotes/origin/{base}\n");
    fs::write(git_dir.join("packed-refs"), [branches.as_bytes(), &tags].concat())?;
    fs::write(
        git_dir.join("refs/remotes/origin/HEAD"),
        format!("ref: refs/remotes/origin/{base}\n"),
    )?;
    Ok(())
}
