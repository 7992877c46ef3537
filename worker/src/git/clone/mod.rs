//! A project's bare clone, its repair, and pushing to its remotes.

mod fetch;
pub(crate) mod files;
mod partial;
mod remote_turns;
mod unpushed;

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use gateraft_guards::guard;
use gateraft_proto::v1::Revision;
use tokio::sync::{Mutex, RwLock};
use tokio::task::spawn_blocking;
use tokio::time::timeout;

use self::files::ObjectFormat;
use self::remote_turns::RemoteTurns;
use super::checkout_update::CheckoutUpdate;
use super::command::{DURABLE, Git, TooMuchOutput};
use super::failure::GitFailure;
use crate::files::removal::remove_folder;

/// How long a repair waits for the running fetches. Later ones wait behind it.
const REPAIR_WAIT: Duration = Duration::from_secs(40);

const PUSH_OPTIONS: [&str; 4] =
    ["--quiet", "--no-follow-tags", "--no-signed", "--recurse-submodules=no"];

/// The option that lets a push move a ref only from this commit, or only create it.
fn lease(name: &str, from: Option<&str>) -> String {
    let lease = format!("--force-with-lease={name}:{}", from.unwrap_or_default());
    if guard!("compare-and-swap") { lease } else { "--force".into() }
}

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

    /// Looks for damage after a failure, and returns whether it has repaired any.
    pub async fn repair(&self) -> Result<bool> {
        let Ok(_ref_lock) = timeout(REPAIR_WAIT, self.ref_lock.write()).await else {
            return Ok(false);
        };
        self.repair_while_locked().await
    }

    /// Pushes a draft, which descends from any that its ref has had.
    pub async fn push_draft(&self, remote: &str, draft: &Revision) -> Result<()> {
        self.push_with(&[], remote, [format!("{}:{}", draft.commit, draft.git_ref)]).await
    }

    /// Pushes a commit to the attempt's ref for other workers, in place of the attempt's `earlier`
    /// one.
    pub async fn hand_off(
        &self,
        remote: &str,
        revision: &Revision,
        earlier: Option<&str>,
    ) -> Result<()> {
        self.keep(revision).await?;
        self.push(remote, &revision.git_ref, earlier, &revision.commit).await
    }

    /// Gives the revision its ref in the clone alone.
    pub async fn keep(&self, Revision { commit, git_ref, .. }: &Revision) -> Result<()> {
        self.write_refs("update-ref", &[git_ref, commit], true).await
    }

    /// Moves a ref of the remote by compare-and-swap. `from` is `None` for a ref that must be new.
    pub async fn push(&self, remote: &str, name: &str, from: Option<&str>, to: &str) -> Result<()> {
        self.push_with(&[lease(name, from)], remote, [format!("{to}:{name}")]).await
    }

    /// As [`Self::push`], for a branch that may be checked out in a repository on this machine.
    pub async fn push_to_checkout(&self, remote: &str, update: &CheckoutUpdate<'_>) -> Result<()> {
        let name = format!("refs/heads/{}", update.branch);
        let push =
            self.git("push").await?.args(PUSH_OPTIONS).args([lease(&name, Some(update.from))]);
        let push = update.prepare(push)?.args(["--", remote, &format!("{}:{name}", update.to)]);
        push.bytes().await.map(drop)
    }

    /// Deletes each of these branches of tasks that is still at the commit given for it.
    pub async fn delete_task_branches(
        &self,
        remote: &str,
        branches: &BTreeMap<String, String>,
    ) -> Result<()> {
        ensure!(
            branches.keys().all(|it| it.starts_with("gateraft/")),
            "only a task's branch can be deleted"
        );
        let names = Vec::from_iter(branches.keys().map(|branch| format!("refs/heads/{branch}")));
        let leases = names.iter().zip(branches.values()).map(|(name, at)| lease(name, Some(at)));
        self.push_with(&Vec::from_iter(leases), remote, names.iter().map(|name| format!(":{name}")))
            .await
    }

    pub async fn delete_refs(&self, remote: &str, names: &[String]) -> Result<()> {
        ensure!(
            names.iter().all(|name| name.starts_with("refs/gateraft/")),
            "only an attempt's ref can be deleted"
        );
        let delete = || self.push_with(&[], remote, names.iter().map(|name| format!(":{name}")));
        let tried = ObjectFormat::of_clone(&self.path);
        match (delete().await, names.first()) {
            (Err(_), Some(name)) if self.match_object_format(remote, name, tried).await? => {
                delete().await
            }
            (done, _) => done,
        }
    }

    pub async fn list_refs(&self, remote: &str, pattern: &str) -> Result<Vec<String>> {
        let refs = self.ls_remote(remote, pattern).await?;
        Ok(refs.lines().filter_map(|line| Some(line.split_once('\t')?.1.into())).collect())
    }

    /// The commit that a branch of the remote is at. It fetches nothing.
    pub async fn branch_tip(&self, remote: &str, branch: &str) -> Result<String> {
        let tip = self.remote_tip(remote, &format!("refs/heads/{branch}")).await?;
        tip.with_context(|| format!("the repository has no branch {branch}"))
    }

    pub async fn remote_tip(&self, remote: &str, name: &str) -> Result<Option<String>> {
        let refs = self.ls_remote(remote, name).await?;
        self.note_reached(remote);
        let mut tips = refs.lines().filter_map(|line| line.split_once('\t'));
        Ok(tips.find(|(_, listed)| *listed == name).map(|(commit, _)| commit.into()))
    }

    pub async fn diff(
        &self,
        remote: &str,
        revision: &Revision,
        since: Option<&Revision>,
    ) -> Result<Bytes> {
        match revision.git_ref.strip_prefix("refs/heads/") {
            _ if super::commits::has_commit(self, &revision.commit).await? => {}
            _ if revision.git_ref.starts_with("refs/gateraft/") => {
                self.fetch_revision(remote, revision).await?;
            }
            Some(branch) => drop(self.fetch_branch(remote, branch).await?),
            None => drop(self.fetch_ref(remote, &revision.git_ref).await?),
        }
        let start = match since {
            Some(earlier) => self.files_on_base_of(remote, earlier, revision).await?,
            None => revision.base_commit.clone(),
        };
        let diff = self.git("diff-tree").await?.args(["--patch", "--find-renames"]);
        match diff.args([&start, &revision.commit]).bytes().await {
            Err(error) if error.is::<TooMuchOutput>() => Err(error.context(format!(
                "the diff is too large to send, so fetch {} and use git",
                revision.git_ref
            ))),
            made => Ok(made?.into()),
        }
    }

    /// The files that an earlier revision would have on the base of a later one. Where it conflicts with
    /// that base they have markers, so that a diff from them shows how the conflict was resolved.
    async fn files_on_base_of(
        &self,
        remote: &str,
        earlier: &Revision,
        later: &Revision,
    ) -> Result<String> {
        self.fetch_revision(remote, earlier).await?;
        if earlier.base_commit == later.base_commit {
            return Ok(earlier.commit.clone());
        }
        let change = [&*earlier.base_commit, &earlier.commit];
        Ok(super::commits::merge_change(self, change, &later.base_commit).await?.tree)
    }

    pub async fn resolve(&self, name: &str) -> Result<String> {
        self.git("rev-parse").await?.args(["--verify", "--end-of-options", name]).text().await
    }

    async fn ls_remote(&self, remote: &str, pattern: &str) -> Result<String> {
        let turn = self.listing_turns.take().await?;
        let list = self.git("ls-remote").await?.giving_up_at(turn.limit.clone());
        list.args(["--", remote, pattern]).text().await
    }

    async fn push_with(
        &self,
        more: &[String],
        remote: &str,
        refspecs: impl IntoIterator<Item = String>,
    ) -> Result<()> {
        // Settings do not reach the other end of a push, even on this machine.
        let durable = remote
            .starts_with('/')
            .then(|| format!("--receive-pack=git -c {DURABLE} receive-pack"));
        let push = self.git("push").await?.args(PUSH_OPTIONS).args(more).args(durable);
        push.args(["--", remote]).args(refspecs).bytes().await.map(drop)
    }

    /// Whether a repository has ever answered this clone at that address.
    pub fn has_reached(&self, remote: &str) -> bool {
        self.mark_of(remote).exists()
    }

    fn note_reached(&self, remote: &str) {
        if !self.has_reached(remote) {
            fs::write(self.mark_of(remote), "").ok();
        }
    }

    /// The address is hashed, since it may hold a password.
    fn mark_of(&self, remote: &str) -> PathBuf {
        self.path.join(format!("reached-{:016x}", xxhash_rust::xxh3::xxh3_64(remote.as_bytes())))
    }

    /// Makes the clone again if the remote has another object format. Returns whether the remote's
    /// format differs from the one that a call was `tried` with.
    async fn match_object_format(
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

    fn is_ready(&self) -> bool {
        self.is_open.load(Ordering::Acquire) && files::is_intact(&self.path)
    }

    async fn make(&self) -> Result<()> {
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
