//! Signing commits as the worker's account does, if it does.

use std::time::Duration;

use anyhow::{Context, Result};
use tokio::time::timeout;

use super::clone::ProjectClone;
use super::command::Git;
use super::commits::CommitMeta;
use super::credit::Person;

/// How long signing may take. A key may wait for a passphrase that nobody is there to type.
const SIGNING_WAIT: Duration = Duration::from_secs(30);

/// Whether the account's git settings have `commit.gpgSign`.
pub(crate) async fn is_wanted(clone: &ProjectClone) -> bool {
    setting(clone, &["--type=bool", "commit.gpgSign"]).await.is_some_and(|value| value == "true")
}

pub(crate) async fn is_signed(clone: &ProjectClone, commit: &str) -> Result<bool> {
    let object = clone.git("cat-file").await?.args(["commit", commit]).text().await?;
    Ok(object.lines().take_while(|line| !line.is_empty()).any(|line| line.starts_with("gpgsig")))
}

/// Makes a commit with the account's key. The account is its committer, since a forge checks a
/// signature against the committer's keys.
pub(crate) async fn commit_tree(
    clone: &ProjectClone,
    tree: &str,
    parents: &[&str],
    meta: &CommitMeta,
) -> Result<String> {
    let (name, email) =
        (setting(clone, &["user.name"]).await, setting(clone, &["user.email"]).await);
    let committer =
        name.zip(email).map_or(Person::bot("gateraft"), |(name, email)| Person { name, email });
    let git = Git::as_account(&clone.path, &["i18n.commitEncoding=UTF-8".into()], "commit-tree");
    let signed = meta.commit(git.args(["--gpg-sign"]), &committer, tree, parents);
    timeout(SIGNING_WAIT, signed).await.context("the key gave no signature in time")?
}

async fn setting(clone: &ProjectClone, query: &[&str]) -> Option<String> {
    clone.account_config().args(query).text().await.ok()
}
