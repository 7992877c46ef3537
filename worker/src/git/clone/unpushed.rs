//! An agent's work that is not pushed, for a secret or because the remote would not take it. The
//! clone keeps it for the next attempt, and for a person to fetch.

use std::path::Path;
use std::time::{Duration, UNIX_EPOCH};

use anyhow::Result;
use gateraft_proto::v1::Revision;

use super::ProjectClone;
use crate::git::command::Git;

const REFS: &str = "refs/unpushed/";
const KEEP_FOR: Duration = Duration::from_secs(14 * 24 * 60 * 60);

impl ProjectClone {
    /// Keeps an attempt's commit in place of its earlier one, and returns the ref.
    pub async fn keep_unpushed(&self, revision: &Revision) -> Result<String> {
        let git_ref = unpushed_ref(&revision.git_ref);
        self.write_refs("update-ref", &[&git_ref, &revision.commit], true).await?;
        Ok(git_ref)
    }

    /// Whether the clone still keeps this commit.
    pub async fn has_unpushed(&self, Revision { git_ref, commit, .. }: &Revision) -> bool {
        self.resolve(&unpushed_ref(git_ref)).await.is_ok_and(|kept| kept == *commit)
    }

    pub async fn forget_unpushed(&self, Revision { git_ref, .. }: &Revision) -> Result<()> {
        self.write_refs("update-ref", &["-d", &unpushed_ref(git_ref)], false).await
    }
}

/// The clone's ref for an attempt's unpushed work. An attempt has one such ref, whether or not its
/// work counts as finished.
fn unpushed_ref(git_ref: &str) -> String {
    git_ref.trim_end_matches("-draft").replacen("refs/gateraft/", REFS, 1)
}

/// The input for `git update-ref --stdin` that deletes what has been kept long enough.
pub(super) async fn expired(clone: &Path) -> Result<String> {
    let list = ["--format=%(committerdate:unix) %(refname)", REFS];
    let refs = Git::new(clone, "for-each-ref").args(list).text().await?;
    let oldest = UNIX_EPOCH.elapsed()?.saturating_sub(KEEP_FOR).as_secs();
    let refs = refs.lines().filter_map(|line| line.split_once(' '));
    let expired = refs.filter(|(made, _)| made.parse().is_ok_and(|made: u64| made < oldest));
    Ok(expired.map(|(_, name)| format!("delete {name}\n")).collect())
}
