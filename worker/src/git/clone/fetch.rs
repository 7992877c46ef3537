//! Fetching into a project's clone, and forgetting the copies of refs that are no longer needed.

use std::collections::BTreeSet;
use std::fs;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use gateraft_proto::v1::Revision;

use super::files::ObjectFormat;
use super::remote_turns::Turn;
use super::{ProjectClone, partial};
use crate::git::command::Git;
use crate::git::commits;
use crate::git::failure::GitFailure;

/// With `--progress`, a server that is making a large pack says so, and is not taken for one that hangs.
const FETCH_OPTIONS: [&str; 6] = [
    "--quiet",
    "--progress",
    "--no-tags",
    "--prune",
    "--update-shallow",
    "--recurse-submodules=no",
];
const ATTEMPTS: &str = "refs/gateraft/";
const BRANCHES: &str = "refs/fetched/";
const FORKS: &str = "refs/pull/";
/// The newest commit that no other ref may lead to. A fetch offers the remote only what refs lead to,
/// and would otherwise get the whole history again.
const LAST_FORGOTTEN: &str = "refs/last-forgotten";

/// The clone's name for a branch. It is flat, since the clone could not hold both an old branch `a`
/// and a new one `a/b`.
fn copy_of(branch: &str) -> String {
    format!("{BRANCHES}{}", branch.replace('%', "%25").replace('/', "%2f"))
}

impl ProjectClone {
    /// Fetches a branch, and returns the commit at its tip.
    pub async fn fetch_branch(&self, remote: &str, branch: &str) -> Result<String> {
        let fetched = self.fetch(remote, &format!("refs/heads/{branch}"), &copy_of(branch)).await;
        fetched.with_context(|| format!("cannot fetch the branch {branch}"))
    }

    /// Whether the branch has the commit in its history. It is fetched only if the clone's copy lacks that.
    pub async fn branch_holds(&self, remote: &str, branch: &str, commit: &str) -> Result<bool> {
        if commits::is_ancestor(self, commit, &copy_of(branch)).await.unwrap_or(false) {
            return Ok(true);
        }
        commits::is_ancestor(self, commit, &self.fetch_branch(remote, branch).await?).await
    }

    /// Fetches a ref that is no branch, and returns its commit. It keeps its name in the clone.
    pub async fn fetch_ref(&self, remote: &str, name: &str) -> Result<String> {
        self.fetch(remote, name, name).await.with_context(|| format!("cannot fetch {name}"))
    }

    /// Makes the clone's tags the same as the remote's. Steps that ask at once share one fetch.
    pub async fn fetch_tags(&self, remote: &str) -> Result<()> {
        let asked = Instant::now();
        let turn = self.fetch_turns.take().await.context("cannot fetch the tags")?;
        let last = || self.tags_fetched.lock().expect("no holder of the time panics");
        if last().as_ref().is_some_and(|(from, began)| from == remote && *began > asked) {
            return Ok(());
        }
        let began = Instant::now();
        // Tags are not synced to disk: a project may have thousands, and a lost one is fetched
        // again.
        let (refspec, unsynced) =
            (["+refs/tags/*:refs/tags/*".into()], ["core.fsync=objects,-reference".into()]);
        let is_up = async { self.remote_tip(remote, "HEAD").await.is_ok() };
        let fetched = self.fetch_refspecs(&turn, &unsynced, remote, &refspec, is_up).await;
        fetched.context("cannot fetch the tags")?;
        if fs::read_dir(self.path.join("refs/tags")).is_ok_and(|mut loose| loose.next().is_some()) {
            self.write_refs("pack-refs", &[], false).await?;
        }
        *last() = Some((remote.into(), began));
        Ok(())
    }

    /// Fetches a commit from its ref, which may be at a later draft or a longer candidate.
    pub async fn fetch_revision(&self, remote: &str, revision: &Revision) -> Result<()> {
        let Revision { commit, git_ref, earlier_repo, .. } = revision;
        let holds_it = async |tip: &str| {
            anyhow::Ok(tip == commit || commits::is_ancestor(self, commit, tip).await?)
        };
        if let Ok(local) = self.resolve(git_ref).await
            && holds_it(&local).await?
        {
            return Ok(());
        }
        let fetched = match (self.fetch(remote, git_ref, git_ref).await, earlier_repo) {
            (Err(error), Some(earlier)) if !GitFailure::is_stall(&error) => {
                self.fetch(earlier, git_ref, git_ref).await.or(Err(error))
            }
            (fetched, _) => fetched,
        }?;
        ensure!(
            holds_it(&fetched).await?,
            "{git_ref} on the remote is at {fetched}, not at {commit}"
        );
        Ok(())
    }

    /// Fetches at once those of the revisions that the clone lacks, and returns those that it still lacks.
    pub async fn fetch_together<'a>(
        &self,
        remote: &str,
        revisions: &[&'a Revision],
    ) -> Result<Vec<&'a Revision>> {
        let lacking = async || {
            let list = self.git("for-each-ref").await?.args(["--format=%(objectname) %(refname)"]);
            let known = list.args(revisions.iter().map(|it| &it.git_ref)).text().await?;
            let known = BTreeSet::from_iter(known.lines().filter_map(|it| it.split_once(' ')));
            let lacking = revisions.iter().filter(|it| !known.contains(&(&it.commit, &it.git_ref)));
            anyhow::Ok(Vec::from_iter(lacking.copied()))
        };
        let wanted = lacking().await?;
        if wanted.len() < 2 {
            return Ok(wanted);
        }
        let refspecs = Vec::from_iter(wanted.iter().map(|it| format!("+{0}:{0}", it.git_ref)));
        let turn = self.fetch_turns.take().await?;
        match self.fetch_refspecs(&turn, &[], remote, &refspecs, async { false }).await {
            Err(error) if GitFailure::is_stall(&error) => Err(error),
            _ => lacking().await,
        }
    }

    /// Fetches a revision that the remote holds under another ref than its own.
    pub async fn fetch_by_commit(&self, remote: &str, revision: &Revision) -> Result<()> {
        self.fetch(remote, &revision.commit, &revision.git_ref).await.map(drop)
    }

    /// Fetches a commit by its id. It is forgotten with the copies of branches.
    pub async fn fetch_commit(&self, remote: &str, commit: &str) -> Result<()> {
        self.fetch(remote, commit, &copy_of(commit)).await.map(drop)
    }

    /// Completes when the remote has left this clone's fetches waiting for some seconds.
    pub async fn until_fetches_stall(&self) -> GitFailure {
        self.fetch_turns.until_silent().await
    }

    /// The attempts' refs that the clone has, the newest commit first.
    pub async fn copied_refs(&self) -> Result<Vec<String>> {
        self.refs_below(&[ATTEMPTS]).await
    }

    /// Deletes these of [`Self::copied_refs`], and the copies of all branches but the base. It does
    /// nothing while a fetch runs, since the next call will do as well.
    pub async fn forget_refs(&self, base: &str, released: &[String]) -> Result<()> {
        let Some((newest, _turn)) = released.first().zip(self.fetch_turns.take_if_free()) else {
            return Ok(());
        };
        let _ref_lock = self.ref_lock.read().await;
        let mut names = BTreeSet::from_iter(self.refs_below(&[BRANCHES, FORKS]).await?);
        names.remove(&copy_of(base));
        let deletions = names.iter().chain(released).map(|name| format!("delete {name}\n"));
        let input = format!("update {LAST_FORGOTTEN} {newest}\n{}", String::from_iter(deletions));
        self.git("update-ref").await?.args(["--stdin"]).input(input).bytes().await.map(drop)
    }

    async fn refs_below(&self, folders: &[&str]) -> Result<Vec<String>> {
        let list =
            self.git("for-each-ref").await?.args(["--format=%(refname)", "--sort=-committerdate"]);
        Ok(list.args(folders).text().await?.lines().map(Into::into).collect())
    }

    async fn fetch(&self, remote: &str, name: &str, local: &str) -> Result<String> {
        let (refspec, turn) = ([format!("+{name}:{local}")], self.fetch_turns.take().await?);
        let is_offered =
            async || self.remote_tip(remote, name).await.is_ok_and(|tip| tip.is_some());
        let tried = ObjectFormat::of_clone(&self.path);
        let fetch = async || {
            self.fetch_refspecs(&turn, &[], remote, &refspec, is_offered()).await?;
            self.note_reached(remote);
            self.resolve(local).await
        };
        match fetch().await {
            Err(error) if GitFailure::is_stall(&error) => Err(error),
            Err(_) if self.match_object_format(remote, name, tried).await? => fetch().await,
            fetched => fetched,
        }
    }

    /// Runs `git fetch`. If that fails and the clone is damaged, it runs once more after the repair.
    /// Looking for damage reads the whole clone, so that is done only if `may_be_damaged` says so.
    async fn fetch_refspecs(
        &self,
        turn: &Turn<'_>,
        settings: &[String],
        remote: &str,
        refspecs: &[String],
        may_be_damaged: impl Future<Output = bool>,
    ) -> Result<()> {
        let run = async |git: Git, remote: &str, refspecs: &[String]| {
            let _ref_lock = self.ref_lock.read().await;
            let git = git.args(FETCH_OPTIONS).args(["--", remote]).args(refspecs);
            git.giving_up_at(turn.limit.clone()).bytes().await.map(drop)
        };
        let fetch = async || run(self.git_with(settings, "fetch").await?, remote, refspecs).await;
        let fetched = match fetch().await {
            Err(error) if GitFailure::is_stall(&error) => return Err(error),
            Err(_) if turn.has_overlapped() => fetch().await,
            Err(_) if may_be_damaged.await && self.repair().await? => fetch().await,
            fetched => fetched,
        };
        let Err(error) = fetched else { return Ok(()) };
        let Some(origin) = partial::origin_of(remote).await else { return Err(error) };
        // A partial clone lacks most of its history, and would fetch that a piece at a time. So the
        // history is fetched from its origin first.
        let history =
            run(self.git("fetch").await?, &origin, &["+HEAD:refs/origin-of-partial-clone".into()])
                .await;
        let lazy = self.git("fetch").await?.envs([("GIT_NO_LAZY_FETCH", "0")]);
        match (run(lazy, remote, refspecs).await, history) {
            (Err(error), Err(cause)) => Err(error.context(format!(
                "the repository is a partial clone, and its origin cannot be fetched ({cause})"
            ))),
            (fetched, _) => fetched,
        }
    }
}
