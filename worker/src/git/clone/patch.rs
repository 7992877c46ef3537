//! The diff of a revision, as a person is shown it.

use anyhow::Result;
use bytes::Bytes;
use gateraft_proto::v1::Revision;

use super::ProjectClone;
use crate::git::command::TooMuchOutput;
use crate::git::{commits, merges};

impl ProjectClone {
    pub async fn diff(
        &self,
        remote: &str,
        revision: &Revision,
        since: Option<&Revision>,
    ) -> Result<Bytes> {
        match revision.git_ref.strip_prefix("refs/heads/") {
            _ if commits::has_commit(self, &revision.commit).await? => {}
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
        Ok(merges::merge_change(self, change, &later.base_commit).await?.tree)
    }
}
