//! The folder that commands know as `GATERAFT_CACHE_DIR`.
//!
//! Each step has one to itself, which starts as a copy of what `setup` once left there on the base
//! branch. Whatever an agent, a check or another change adds is thrown away, so no gate can approve
//! because of it. Tools write the folder's path into their files. So a project has numbered places,
//! each with a fixed path and its own copy to start from.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, Mutex, MutexGuard};

use anyhow::{Context, Result, ensure};
use tokio::task::spawn_blocking;

use crate::files::plain_file::is_real_folder;
use crate::files::removal::remove_folder;

/// The places of all projects, and which of them are in use.
#[derive(Clone)]
pub(crate) struct Caches {
    folder: PathBuf,
    taken: Arc<Mutex<BTreeSet<PathBuf>>>,
}

/// A place that is one step's until this is dropped.
pub(crate) struct Cache {
    caches: Caches,
    place: PathBuf,
    attempt_folder: PathBuf,
}

impl Caches {
    pub fn new(folder: PathBuf) -> Self {
        Self { folder, taken: Arc::default() }
    }

    /// Takes a free place for one step, and fills it. Call this before the checkout, since tools
    /// that go by file times must find the sources newer.
    pub async fn take(&self, project: &str, attempt_folder: &Path) -> Result<Arc<Cache>> {
        let mut places = (1u32..).map(|number| self.folder.join(project).join(number.to_string()));
        let place = places.find(|place| self.taken().insert(place.clone())).expect("it is endless");
        let cache =
            Arc::new(Cache { caches: self.clone(), place, attempt_folder: attempt_folder.into() });
        cache
            .prepare(|cache| cache.discard(&cache.set_aside()).and_then(|()| cache.fill()))
            .await?;
        Ok(cache)
    }

    fn taken(&self) -> MutexGuard<'_, BTreeSet<PathBuf>> {
        self.taken.lock().expect("no holder of the places panics")
    }
}

impl Cache {
    pub fn path(&self) -> PathBuf {
        self.place.join("in-use")
    }

    /// The project's folder for Go's compiled standard library, which all its places share.
    pub fn go_library(&self) -> PathBuf {
        self.place.with_file_name("go-library")
    }

    /// Keeps what the folder holds now for later steps. Only the base's `setup` may have run.
    pub async fn keep(self: &Arc<Self>) -> Result<()> {
        self.prepare(|cache| {
            cache.discard(&cache.kept())?;
            let is_used = fs::read_dir(cache.path()).is_ok_and(|mut files| files.next().is_some());
            if is_used && is_real_folder(&cache.path()) {
                fs::rename(cache.path(), cache.kept())?;
            }
            cache.fill()
        })
        .await
    }

    /// Sets the folder's files aside, and leaves it empty for the commands that run in a copy of
    /// the worktree.
    pub async fn empty_for_copy(self: &Arc<Self>) -> Result<()> {
        self.prepare(|cache| {
            if !cache.set_aside().exists() && is_real_folder(&cache.path()) {
                fs::rename(cache.path(), cache.set_aside())?;
            }
            cache.discard(&cache.path())?;
            Ok(fs::create_dir(cache.path())?)
        })
        .await
    }

    /// Fills the folder for a copy of the worktree, as it is filled at the start of a step.
    pub async fn refill(self: &Arc<Self>) -> Result<()> {
        self.prepare(Self::fill).await
    }

    /// Brings back the files that were set aside for a copy, if any were.
    pub async fn restore_for_worktree(self: &Arc<Self>) -> Result<()> {
        self.prepare(|cache| {
            if cache.set_aside().exists() {
                cache.discard(&cache.path())?;
                fs::rename(cache.set_aside(), cache.path())?;
            }
            Ok(())
        })
        .await
    }

    /// Does file work on another thread. The place stays taken until that has ended, even if the
    /// step is stopped.
    async fn prepare(self: &Arc<Self>, work: fn(&Self) -> Result<()>) -> Result<()> {
        let cache = self.clone();
        spawn_blocking(move || work(&cache)).await?.context("cannot prepare the cache folder")
    }

    fn kept(&self) -> PathBuf {
        self.place.join("from-base")
    }

    fn set_aside(&self) -> PathBuf {
        self.place.join("set-aside")
    }

    fn fill(&self) -> Result<()> {
        self.discard(&self.path())?;
        if self.kept().exists()
            && let Err(error) = copy(&self.kept(), &self.path())
        {
            // Half a cache misleads tools, and one that cannot be copied would fail every step.
            self.discard(&self.kept())?;
            return Err(error);
        }
        Ok(fs::create_dir_all(self.path())?)
    }

    /// Removes a folder. It is moved first, so that a kill or a file that cannot be removed leaves
    /// no part in place.
    fn discard(&self, folder: &Path) -> Result<()> {
        if folder.symlink_metadata().is_ok() {
            let bin = self.place.join("discarded");
            fs::create_dir_all(&bin)?;
            let mut names = (0u32..).map(|number| bin.join(number.to_string()));
            let unused =
                names.find(|name| name.symlink_metadata().is_err()).expect("it is endless");
            fs::rename(folder, unused)?;
            remove_folder(&bin);
        }
        Ok(())
    }
}

impl Drop for Cache {
    /// Moves the cache's files into the attempt's folder, to be removed with that. If they cannot
    /// be moved, the next step discards them.
    fn drop(&mut self) {
        for (folder, name) in [(self.path(), "cache"), (self.set_aside(), "cache-set-aside")] {
            fs::rename(folder, self.attempt_folder.join(name)).ok();
        }
        self.caches.taken().remove(&self.place);
    }
}

/// Copies a folder with its times, modes and links. `cp` copies no data where the file system can
/// share it.
fn copy(from: &Path, to: &Path) -> Result<()> {
    let copied = Command::new("cp").arg("-a").args([from, to]).output().context("cannot run cp")?;
    ensure!(copied.status.success(), "{}", String::from_utf8_lossy(&copied.stderr).trim());
    Ok(())
}
