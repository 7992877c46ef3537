//! A project's bare clone. This file has its state and runs git in it, and each of the others adds
//! one job.

mod fetch;
pub(crate) mod files;
mod listing;
mod partial;
mod patch;
mod push;
mod remote_turns;
mod unpushed;
mod upkeep;

use std::path::PathBuf;
use std::sync::atomic::AtomicBool;
use std::time::Instant;

use anyhow::{Context, Result};
use gateraft_proto::v1::Revision;
use tokio::sync::{Mutex, RwLock};

use self::remote_turns::RemoteTurns;
use super::command::Git;

/// The one clone that all of a project's steps on this worker share.
pub(crate) struct ProjectClone {
    pub path: PathBuf,
    /// Whether this process has tidied what an earlier one left.
    is_open: AtomicBool,
    /// Held to make or repair the clone. Whoever needs both locks takes `ref_lock` first.
    creation_lock: Mutex<()>,
    /// Shared by whatever writes refs. A repair holds it alone, since it removes git's own locks.
    ref_lock: RwLock<()>,
    fetch_turns: RemoteTurns,
    listing_turns: RemoteTurns,
    /// The remote of the last good fetch of tags, and when that began.
    tags_fetched: std::sync::Mutex<Option<(String, Instant)>>,
}

impl ProjectClone {
    pub fn new(path: PathBuf) -> Self {
        Self {
            path,
            is_open: false.into(),
            creation_lock: Mutex::default(),
            ref_lock: RwLock::default(),
            fetch_turns: RemoteTurns::of("fetch"),
            listing_turns: RemoteTurns::of("ls-remote"),
            tags_fetched: Default::default(),
        }
    }

    /// A git command in the clone, which is first made if need be.
    pub async fn git(&self, verb: &'static str) -> Result<Git> {
        self.git_with(&[], verb).await
    }

    pub async fn git_with(&self, settings: &[String], verb: &'static str) -> Result<Git> {
        if !self.is_ready() {
            let _creation_lock = self.creation_lock.lock().await;
            if !self.is_ready() {
                let made = self.make().await;
                made.with_context(|| format!("cannot make the clone {}", self.path.display()))?;
            }
        }
        Ok(Git::with_settings(&self.path, settings, verb))
    }

    /// A `git config` that reads the settings of the worker's account.
    pub fn account_config(&self) -> Git {
        Git::as_account(&self.path, &[], "config")
    }

    /// Runs a git that writes refs. If it fails and `repairs` is set, it runs once more after a repair.
    async fn write_refs(&self, verb: &'static str, args: &[&str], repairs: bool) -> Result<()> {
        let run = async || {
            let _ref_lock = self.ref_lock.read().await;
            self.git(verb).await?.args(args).bytes().await.map(drop)
        };
        match run().await {
            Err(_) if repairs && self.repair().await? => run().await,
            done => done,
        }
    }

    /// Gives the revision its ref in the clone alone.
    pub async fn keep(&self, Revision { commit, git_ref, .. }: &Revision) -> Result<()> {
        self.write_refs("update-ref", &[git_ref, commit], true).await
    }

    pub async fn resolve(&self, name: &str) -> Result<String> {
        self.git("rev-parse").await?.args(["--verify", "--end-of-options", name]).text().await
    }
}
