//! Making commits in the clone, without a worktree: an agent's, a rebased one, and a landing one.

use anyhow::{Context, Result};
use gateraft_proto::v1::{Revision, TaskRef};

use super::clone::ProjectClone;
use super::command::Git;
use super::credit::{Credit, Person};
use crate::output::text::one_line;
use crate::process::script::Variables;
use crate::secrets::mask;

/// Who wrote a commit, and what it says.
pub(crate) struct CommitMeta {
    pub author: Person,
    pub message: String,
}

/// The variables that give git an author and a committer.
pub(crate) fn identity(author: &Person, committer: &Person) -> Variables {
    vec![
        ("GIT_AUTHOR_NAME", author.name.clone().into()),
        ("GIT_AUTHOR_EMAIL", author.email.clone().into()),
        ("GIT_COMMITTER_NAME", committer.name.clone().into()),
        ("GIT_COMMITTER_EMAIL", committer.email.clone().into()),
    ]
}

/// A task's title as the first line of a message.
pub(crate) fn subject(title: &str) -> String {
    one_line(&mask(title))
}

impl CommitMeta {
    /// Runs a `commit-tree` with this author and message.
    pub(super) async fn commit(
        &self,
        git: Git,
        committer: &Person,
        tree: &str,
        parents: &[&str],
    ) -> Result<String> {
        let git = git.args([tree]).args(parents.iter().flat_map(|parent| ["-p", parent]));
        git.envs(identity(&self.author, committer)).input(self.message.clone()).text().await
    }
}

pub(crate) async fn commit_tree(
    clone: &ProjectClone,
    tree: &str,
    parents: &[&str],
    meta: CommitMeta,
) -> Result<String> {
    let git = clone.git("commit-tree").await?.args(["--no-gpg-sign"]);
    meta.commit(git, &Person::bot("gateraft"), tree, parents).await
}

/// Makes a temporary commit, which is never pushed.
pub(crate) async fn scratch_commit(
    clone: &ProjectClone,
    tree: &str,
    parents: &[&str],
) -> Result<String> {
    let meta = CommitMeta { author: Person::bot("gateraft"), message: "Work in progress\n".into() };
    commit_tree(clone, tree, parents, meta).await
}

/// A temporary commit with the files of `commit`, and with these parents.
pub(super) async fn files_on(
    clone: &ProjectClone,
    commit: &str,
    parents: &[&str],
) -> Result<String> {
    scratch_commit(clone, &format!("{commit}^{{tree}}"), parents).await
}

/// The parents of a commit on top of `parent`. `base` is the second, unless `parent` holds it already.
pub(crate) async fn parents_after<'a>(
    clone: &ProjectClone,
    parent: &'a str,
    base: &'a str,
) -> Result<Vec<&'a str>> {
    Ok(if is_ancestor(clone, base, parent).await? { vec![parent] } else { vec![parent, base] })
}

pub(crate) async fn parents_of(clone: &ProjectClone, commit: &str) -> Result<Vec<String>> {
    let parents = clone.git("rev-parse").await?.args([format!("{commit}^@")]).text().await?;
    Ok(parents.lines().map(Into::into).collect())
}

pub(crate) async fn tree_of(clone: &ProjectClone, commit: &str) -> Result<String> {
    clone.resolve(&format!("{commit}^{{tree}}")).await
}

pub(crate) async fn trees_of<const N: usize>(
    clone: &ProjectClone,
    commits: [&str; N],
) -> Result<[String; N]> {
    let names = commits.map(|commit| format!("{commit}^{{tree}}"));
    let trees = clone.git("rev-parse").await?.args(names).text().await?;
    Vec::from_iter(trees.lines().map(String::from)).try_into().ok().context("git gave no tree")
}

pub(crate) async fn has_commit(clone: &ProjectClone, commit: &str) -> Result<bool> {
    let look = clone.git("rev-parse").await?.args(["--verify", "--quiet"]);
    Ok(look.args([format!("{commit}^{{commit}}")]).yes_or_no().await?.0)
}

/// Whether the commit is in the history of `tip`. `tip` has been fetched, so a commit that the
/// clone lacks is not.
pub(crate) async fn is_ancestor(clone: &ProjectClone, commit: &str, tip: &str) -> Result<bool> {
    let ask = clone.git("merge-base").await?.args(["--is-ancestor", commit, tip]);
    Ok(has_commit(clone, commit).await? && ask.yes_or_no().await?.0)
}

/// The newest of `candidates` that lies between the two commits, or else `start`.
pub(crate) async fn newest_of(
    clone: &ProjectClone,
    candidates: &[String],
    start: &str,
    end: &str,
) -> Result<String> {
    if candidates.is_empty() {
        return Ok(start.into());
    }
    let list = clone.git("rev-list").await?.args(["--topo-order", "--ancestry-path"]);
    let between = list.args([format!("{start}..{end}")]).text().await?;
    let newest = between.lines().find(|commit| candidates.iter().any(|each| each == commit));
    Ok(newest.unwrap_or(start).into())
}

pub(crate) async fn is_one_commit_on(
    clone: &ProjectClone,
    commit: &str,
    parent: &str,
) -> Result<bool> {
    Ok(parents_of(clone, commit).await? == [parent])
}

/// The author and message of a commit that replaces the revision. It keeps every author,
/// message and trailer.
pub(crate) async fn meta_of(
    clone: &ProjectClone,
    revision: &Revision,
    task: &TaskRef,
    title: &str,
) -> Result<CommitMeta> {
    let Revision { commit, base_commit, .. } = revision;
    let mut credit = Credit::of(clone, base_commit, commit).await?;
    let mut paragraphs = std::mem::take(&mut credit.texts);
    if !is_one_commit_on(clone, commit, base_commit).await? {
        paragraphs.insert(0, subject(title));
    }
    Ok(credit.into_meta(task, &Vec::from_iter(paragraphs.iter().map(String::as_str))))
}
