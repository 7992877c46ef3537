//! Pushing from a project's clone to its remotes, and deleting refs there.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use gateraft_guards::guard;
use gateraft_proto::v1::Revision;

use super::ProjectClone;
use super::files::ObjectFormat;
use crate::git::checkout_update::CheckoutUpdate;
use crate::git::settings::DURABLE;

const PUSH_OPTIONS: [&str; 4] =
    ["--quiet", "--no-follow-tags", "--no-signed", "--recurse-submodules=no"];

/// The option that lets a push move a ref only from this commit, or only create it.
fn lease(name: &str, from: Option<&str>) -> String {
    let lease = format!("--force-with-lease={name}:{}", from.unwrap_or_default());
    if guard!("compare-and-swap") { lease } else { "--force".into() }
}

impl ProjectClone {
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
}
