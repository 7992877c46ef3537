//! Making a project's clone, tidying what an earlier worker left in it, and repairing it.

use std::fs;
use std::sync::atomic::Ordering;
use std::time::Duration;

use anyhow::{Context, Result};
use tokio::task::spawn_blocking;
use tokio::time::timeout;

use super::files::{self, ObjectFormat};
use super::{ProjectClone, unpushed};
use crate::files::removal::remove_folder;
use crate::git::command::Git;
use crate::git::failure::GitFailure;

/// How long a repair waits for the running fetches. Later ones wait behind it.
const REPAIR_WAIT: Duration = Duration::from_secs(40);

impl ProjectClone {
    /// Looks for damage after a failure, and returns whether it has repaired any.
    pub async fn repair(&self) -> Result<bool> {
        let Ok(_ref_lock) = timeout(REPAIR_WAIT, self.ref_lock.write()).await else {
            return Ok(false);
        };
        self.repair_while_locked().await
    }

    /// Makes the clone again if the remote has another object format. Returns whether the remote's
    /// format differs from the one that a call was `tried` with.
    pub(super) async fn match_object_format(
        &self,
        remote: &str,
        name: &str,
        tried: ObjectFormat,
    ) -> Result<bool> {
        let Ok(Some(tip)) = self.remote_tip(remote, name).await else { return Ok(false) };
        let format = ObjectFormat::of_id(&tip);
        let differs = || format != ObjectFormat::of_clone(&self.path);
        if differs()
            && let _ref_lock = self.ref_lock.write().await
            && differs()
        {
            self.recreate(format).await?;
        }
        Ok(format != tried)
    }

    pub(super) fn is_ready(&self) -> bool {
        self.is_open.load(Ordering::Acquire) && files::is_intact(&self.path)
    }

    pub(super) async fn make(&self) -> Result<()> {
        let is_inherited = !self.is_open.load(Ordering::Acquire) && self.path.exists();
        files::write(&self.path, ObjectFormat::of_clone(&self.path))?;
        // Real damage shows again in the step's own fetch or checkout, and is repaired then.
        if is_inherited && let Err(error) = self.tidy().await {
            tracing::warn!("cannot tidy {}: {error:#}", self.path.display());
        }
        self.is_open.store(true, Ordering::Release);
        Ok(())
    }

    /// Removes what an earlier worker left, and collects garbage. That is safe only before the
    /// first use, while no step borrows objects.
    async fn tidy(&self) -> Result<()> {
        self.remove_stale_files().await?;
        // The remote has every attempt's ref, and ours would keep their objects for ever.
        let list = ["--format=delete %(refname)", "refs/gateraft"];
        let deletions = Git::new(&self.path, "for-each-ref").args(list).bytes().await?;
        let deletions = [deletions, unpushed::expired(&self.path).await?.into()].concat();
        Git::new(&self.path, "update-ref").args(["--stdin"]).input(deletions).bytes().await?;
        let settings = ["gc.auto=6700", "gc.autoDetach=false"].map(String::from);
        let collect = Git::with_settings(&self.path, &settings, "gc").args(["--auto", "--quiet"]);
        collect.bytes().await.map(drop)
    }

    /// Repairs the clone, and returns whether it needed that. No other worker has this folder and
    /// no ref is being written, so every lock file is stale.
    async fn repair_while_locked(&self) -> Result<bool> {
        let had_stale_files = self.remove_stale_files().await?;
        let check = self.git("fsck").await?.args(["--connectivity-only", "--no-dangling"]);
        // Running steps borrow the clone's objects, so it is made again only if git itself reports
        // damage.
        let Some(damage) = check.bytes().await.err().filter(|error| error.is::<GitFailure>())
        else {
            return Ok(had_stale_files);
        };
        tracing::warn!("making {} again: {damage}", self.path.display());
        self.recreate(ObjectFormat::of_clone(&self.path)).await?;
        Ok(true)
    }

    async fn recreate(&self, format: ObjectFormat) -> Result<()> {
        let _creation_lock = self.creation_lock.lock().await;
        let damaged = self.path.with_extension("damaged");
        remove_folder(&damaged);
        fs::rename(&self.path, &damaged).context("cannot set the clone aside")?;
        files::write(&self.path, format).context("cannot make the clone again")?;
        Ok(spawn_blocking(move || remove_folder(&damaged)).await?)
    }

    async fn remove_stale_files(&self) -> Result<bool> {
        let path = self.path.clone();
        Ok(spawn_blocking(move || files::remove_stale_files(&path)).await?)
    }
}
