//! Git LFS. Its objects are kept in the clone, and since hooks are off they travel only by these calls.

use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::{Context, Result};
use gateraft_proto::v1::Revision;

use super::clone::ProjectClone;
use super::command::Git;
use super::diff::{self, Blobs, diff_entries, is_blob};

/// The size of the largest file that git-lfs takes for a pointer.
pub(crate) const POINTER_BYTES: u64 = 1024;
/// How many objects go in one push, which is few enough for any system's limit on a command line.
const OBJECTS_PER_PUSH: usize = 500;
/// The name that git-lfs is given for a remote. Some forms of address work only behind a name.
const REMOTE: &str = "gateraft";

/// The large files of a revision.
pub(crate) struct LargeFiles<'a> {
    pub clone: &'a ProjectClone,
    /// The project's repository, which has the base commit's objects.
    pub repo: &'a str,
    pub revision: &'a Revision,
}

impl LargeFiles<'_> {
    /// Gets every object of the commit, and those of its base that can be had.
    pub async fn fetch(&self, handoff_repo: &str) -> Result<()> {
        let Revision { commit, base_commit, earlier_repo, .. } = self.revision;
        if !is_used(self.clone, commit).await? {
            return Ok(());
        }
        ensure_installed(self.clone).await?;
        let mut fetched = self.fetch_from(self.repo, base_commit).await;
        if commit != base_commit {
            // Each remote may have only some of them, and a fetch asks only for what is missing.
            fetched = self.fetch_from(handoff_repo, commit).await;
            for other in earlier_repo.as_deref().into_iter().chain([self.repo]) {
                if fetched.is_err() && other != handoff_repo {
                    fetched = self.fetch_from(other, commit).await.or(fetched);
                }
            }
        }
        fetched.context("cannot fetch the Git LFS objects")
    }

    /// Sends the objects that the revision adds to its base. It must come before the commit's push.
    pub async fn push(&self, remote: &str) -> Result<()> {
        if !is_used(self.clone, &self.revision.commit).await? {
            return Ok(());
        }
        for ids in Vec::from_iter(self.added().await?).chunks(OBJECTS_PER_PUSH) {
            let push = self.lfs(remote).await?.args(["push", "--object-id", REMOTE]).args(ids);
            push.bytes().await.context("cannot push the Git LFS objects")?;
        }
        Ok(())
    }

    async fn added(&self) -> Result<BTreeSet<String>> {
        let Revision { commit, base_commit, .. } = self.revision;
        let diff = self.clone.git("diff-tree").await?.args(["-r", "-z", base_commit, commit]);
        let changes = diff.bytes().await?;
        let (mut blobs, mut ids) = (Blobs::open(self.clone).await?, BTreeSet::new());
        for change in diff_entries(&changes).filter(|change| is_blob(change.new_mode)) {
            if blobs.size(change.new_id).await? <= POINTER_BYTES {
                ids.extend(object_id(&blobs.read(change.new_id).await?).map(String::from));
            }
        }
        // A pointer that the agent copied from elsewhere names an object that we never had.
        ids.retain(|id| object_path(self.clone, id).is_file());
        Ok(ids)
    }

    async fn fetch_from(&self, remote: &str, commit: &str) -> Result<()> {
        self.lfs(remote).await?.args(["fetch", REMOTE, commit]).bytes().await.map(drop)
    }

    async fn lfs(&self, remote: &str) -> Result<Git> {
        let mut settings =
            vec![format!("remote.{REMOTE}.url={remote}"), "lfs.locksverify=false".into()];
        if remote == self.repo {
            // The base names the server, so that a change cannot send the worker elsewhere.
            let file = format!("{}:.lfsconfig", self.revision.base_commit);
            let url = self.clone.git("config").await?.args(["--blob", &file, "lfs.url"]);
            settings.extend(url.text().await.ok().map(|url| format!("lfs.url={url}")));
        }
        self.clone.git_with(&settings, "lfs").await
    }
}

pub(crate) async fn is_used(clone: &ProjectClone, commit: &str) -> Result<bool> {
    let pattern = r"^[^#].*[[:space:]]filter=lfs([[:space:]]|$)";
    diff::has_attribute_line(clone, commit, &["-E", pattern]).await
}

pub(crate) async fn ensure_installed(clone: &ProjectClone) -> Result<()> {
    let version = clone.git("lfs").await?.args(["version"]).bytes().await;
    version.map(drop).context("the repository uses Git LFS; install git-lfs on this worker")
}

/// The id that a pointer names. It accepts every spelling of a pointer that git-lfs does.
pub(crate) fn object_id(blob: &[u8]) -> Option<&str> {
    let text = str::from_utf8(blob).ok().filter(|_| blob.len() as u64 <= POINTER_BYTES)?.trim();
    let id = text.lines().find_map(|line| line.strip_prefix("oid sha256:"))?.trim();
    let is_id = id.len() == 64 && id.bytes().all(|byte| byte.is_ascii_hexdigit());
    (is_id && text.lines().any(|line| line.starts_with("version http"))).then_some(id)
}

pub(crate) fn object_path(clone: &ProjectClone, id: &str) -> PathBuf {
    clone.path.join("lfs/objects").join(&id[..2]).join(&id[2..4]).join(id)
}
