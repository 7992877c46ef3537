//! The folder in which an attempt's commands run, and how it is made.
//!
//! It is a repository of its own that borrows the clone's objects. A linked worktree would share its
//! branches, stash and config with every other step.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Result;
use tokio::task::spawn_blocking;

use super::bench::LocalBench;
use super::cache::Cache;
use super::checkout::Checkout;
use super::editable_installs;
use super::filters::Filters;
use super::git::{FILE_SETTINGS, LFS_FILTER};
use super::layout::{ObjectFormat, start_of_config};
use super::removal::remove_folder;
use super::submodule_edits::SubmoduleEdits;

/// What tools leave beside the source. Many people ignore these only in their account's settings,
/// which do not count here. Each is a name, and the pattern that ignores it.
const LITTER: [(&str, &str); 5] = [
    ("__pycache__/", "__pycache__/"),
    (".egg-info/", "*.egg-info/"),
    (".venv/", ".venv/"),
    ("node_modules/", "/node_modules/"),
    (".DS_Store", ".DS_Store"),
];

pub(super) struct Worktree {
    pub path: PathBuf,
    pub commit: String,
    pub base_commit: String,
    pub cache: Arc<Cache>,
    /// The folders that Python must search first, in place of those of the user's checkout.
    pub python_path: Vec<PathBuf>,
    pub top: Checkout,
    /// Those that the worker has checked out, at any depth. Each comes before those inside it.
    pub submodules: Vec<Checkout>,
}

/// What `setup` has left in a worktree.
#[derive(Default)]
pub(super) struct AfterSetup {
    pub filters: Filters,
    /// For the agent's step, so that these are not taken for its work. There is no tree without a
    /// `setup`.
    pub tree: Option<String>,
    pub submodule_edits: SubmoduleEdits,
    /// For a gate, so that they are not taken for a check's: the untracked files and folders of
    /// each checkout.
    pub untracked: Vec<BTreeSet<PathBuf>>,
}

impl LocalBench {
    /// Checks out `commit` as `folder/tree/<project>`, without its submodules.
    pub(super) async fn create_worktree(
        &self,
        folder: &Path,
        commit: &str,
        base_commit: &str,
        cache: Arc<Cache>,
    ) -> Result<Worktree> {
        let (path, private) =
            (folder.join("tree").join(&self.task.project), folder.join("private"));
        for folder in [&path, &private] {
            // An earlier try may have come half way.
            remove_folder(folder);
            fs::create_dir_all(folder)?;
        }
        let top = Checkout {
            path: path.clone(),
            commit: commit.into(),
            own: path.join(".git"),
            private,
            objects: self.clone.path.join("objects"),
            clone: self.clone.clone(),
            settings: Filters::of_account(&self.clone).await?.settings(),
        };
        let read = top.git("read-tree").await?;
        read.args(["--reset", "-u", "--no-recurse-submodules", commit]).bytes().await?;
        write_own_repository(&top, &self.workspace.base, base_commit).await?;
        let (commit, base_commit) = (commit.into(), base_commit.into());
        let (repo, folder) = (self.workspace.repo.clone(), path.clone());
        let python_path =
            spawn_blocking(move || editable_installs::redirect(&repo, &folder)).await??;
        Ok(Worktree { path, commit, base_commit, cache, python_path, top, submodules: Vec::new() })
    }
}

impl Worktree {
    pub fn checkouts(&self) -> impl Iterator<Item = &Checkout> {
        [&self.top].into_iter().chain(&self.submodules)
    }
}

/// Writes `.git` as a fresh clone has it, but with no remote's address. The base branch stands at
/// the base commit, so that a diff against it shows the change and nothing else.
async fn write_own_repository(top: &Checkout, base: &str, base_commit: &str) -> Result<()> {
    let Checkout { own, commit, clone, .. } = top;
    for folder in ["objects/info", "objects/pack", "refs/heads", "refs/tags", "refs/remotes/origin"]
    {
        fs::create_dir_all(own.join(folder))?;
    }
    ["info", "hooks"].iter().try_for_each(|folder| fs::create_dir(own.join(folder)))?;
    fs::write(own.join("HEAD"), format!("{commit}\n"))?;
    fs::write(own.join("objects/info/alternates"), top.objects.as_os_str().as_bytes())?;
    fs::copy(top.index(), own.join("index"))?;
    if clone.path.join("shallow").exists() {
        fs::copy(clone.path.join("shallow"), own.join("shallow"))?;
    }

    // A repository that has such files means to have them.
    let patterns = LITTER.map(|(_, pattern)| format!("--exclude={pattern}"));
    let kept = top.git("ls-files").await?.args(["--cached", "--ignored"]).args(patterns);
    let kept = kept.text().await?;
    let litter = LITTER.iter().filter(|(name, _)| !kept.contains(name));
    let litter: String = litter.flat_map(|(_, pattern)| [pattern, "\n"]).collect();
    fs::write(own.join("info/exclude"), &litter)?;
    fs::write(top.private.join("exclude"), litter)?;

    let mut config = start_of_config(own, ObjectFormat::of_id(commit), "bare = false");
    for (section, prefix, settings) in
        [("core", "core.", &FILE_SETTINGS[..]), ("filter \"lfs\"", "filter.lfs.", &LFS_FILTER)]
    {
        config += &format!("[{section}]\n");
        config.extend(settings.iter().map(|it| format!("\t{}\n", it.trim_start_matches(prefix))));
    }
    fs::write(own.join("config"), config)?;

    let tags = clone.git("for-each-ref").await?;
    let tags = tags.args(["--format=%(objectname) %(refname)", "refs/tags"]).bytes().await?;
    let branches =
        format!("{base_commit} refs/heads/{base}\n{base_commit} refs/remotes/origin/{base}\n");
    fs::write(own.join("packed-refs"), [branches.as_bytes(), &tags].concat())?;
    fs::write(own.join("refs/remotes/origin/HEAD"), format!("ref: refs/remotes/origin/{base}\n"))?;
    Ok(())
}
