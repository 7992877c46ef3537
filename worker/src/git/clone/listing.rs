//! Asking a remote which refs it has, and remembering that it has answered.

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result};

use super::ProjectClone;

impl ProjectClone {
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

    /// Whether a repository has ever answered this clone at that address.
    pub fn has_reached(&self, remote: &str) -> bool {
        self.reached_file(remote).exists()
    }

    pub(super) fn note_reached(&self, remote: &str) {
        if !self.has_reached(remote) {
            fs::write(self.reached_file(remote), "").ok();
        }
    }

    async fn ls_remote(&self, remote: &str, pattern: &str) -> Result<String> {
        let turn = self.listing_turns.take().await?;
        let list = self.git("ls-remote").await?.giving_up_at(turn.limit.clone());
        list.args(["--", remote, pattern]).text().await
    }

    /// The file that shows that this remote has answered. The address is hashed, since it may hold
    /// a password.
    fn reached_file(&self, remote: &str) -> PathBuf {
        self.path.join(format!("reached-{:016x}", xxhash_rust::xxh3::xxh3_64(remote.as_bytes())))
    }
}
