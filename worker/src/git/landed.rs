//! Moving a branch that was built on another, which has landed since.
//!
//! Such a branch differs from its base commit by both changes together. Where it undoes the other, as
//! by deleting a file that the other added, that difference shows nothing, and a plain merge would lose it.

use std::collections::BTreeSet;

use anyhow::Result;
use gateraft_proto::v1::Revision;

use super::clone::ProjectClone;
use super::commits::{self, CommitMeta, MergedTree};
use super::credit::{SOURCE, TASK};
use super::failure::GitFailure;

/// How many of the base's newest squashes are searched for a commit that they share with a branch.
const SOURCES_COMPARED: usize = 1_000;
/// How many of the sources that a revision names are fetched and searched.
const SOURCES_FOLLOWED: usize = 8;

/// A commit, and what its message says of where its work came from.
struct Traced {
    id: String,
    /// The last commits of the branches that it replaces, the newest first.
    sources: Vec<String>,
    /// Its title and its task, if gateraft has made it. A move keeps both.
    made_for: Option<(String, String)>,
}

/// What `tip` has gained since a revision's base commit.
struct Gain<'a> {
    base_commit: &'a str,
    tip: &'a str,
    commits: Vec<Traced>,
}

/// As [`commits::merge_onto`], and with all that the revision has changed since the part of it that
/// `tip` holds already. The commits that the revision has replaced are looked for on `remotes`.
pub(crate) async fn merge_own_change(
    clone: &ProjectClone,
    remotes: &[&str],
    revision: &Revision,
    tip: &str,
) -> Result<MergedTree> {
    let (whole, rest) = tokio::try_join!(
        commits::merge_onto(clone, revision, tip),
        after_landed_part(clone, remotes, revision, tip)
    )?;
    let Some(rest) = rest else { return Ok(whole) };
    // The whole goes first if it can, since the base may have reverted the part that had landed.
    let onto = match whole.conflict {
        None => commits::commit_tree(clone, &whole.tree, &[tip], CommitMeta::scratch()).await?,
        Some(_) => tip.into(),
    };
    commits::merge_onto(clone, &rest, &onto).await
}

/// The revision as a change to the part of it that has reached `tip`, if there is such a part.
async fn after_landed_part(
    clone: &ProjectClone,
    remotes: &[&str],
    revision: &Revision,
    tip: &str,
) -> Result<Option<Revision>> {
    let Revision { commit, base_commit, .. } = revision;
    let own = trace(clone, &["--ancestry-path", &format!("{base_commit}..{commit}")]).await?;
    let below = own.get(1..).unwrap_or_default();
    let sources = Vec::from_iter(own.iter().flat_map(|it| &it.sources).take(SOURCES_FOLLOWED));
    if below.is_empty() && sources.is_empty() {
        return Ok(None);
    }
    let commits = trace(clone, &[&format!("{base_commit}..{tip}")]).await?;
    let gain = Gain { base_commit, tip, commits };
    if let Some(base_commit) = gain.newest_of(clone, commit, below).await? {
        return Ok(Some(Revision { base_commit, ..revision.clone() }));
    }
    for source in sources {
        if !fetch_source(clone, remotes, source).await? {
            continue;
        }
        let replaced = trace(clone, &[&format!("{base_commit}..{source}")]).await?;
        if let Some(landed) = gain.newest_of(clone, source, &replaced).await? {
            return on_top_of(clone, revision, landed).await.map(Some);
        }
    }
    Ok(None)
}

impl Gain<'_> {
    /// The first of these commits from the history of `top` that was gained, as it is, moved or in a
    /// squash.
    async fn newest_of(
        &self,
        clone: &ProjectClone,
        top: &str,
        commits: &[Traced],
    ) -> Result<Option<String>> {
        let sources = self.commits.iter().flat_map(|it| &it.sources).take(SOURCES_COMPARED);
        // The clone may lack a source, unless `top` has it in its history.
        let range = ["--ignore-missing", top, "--not", self.base_commit, self.tip];
        let unlanded = clone.git("rev-list").await?.args(range).args(sources).text().await?;
        let unlanded = BTreeSet::from_iter(unlanded.lines());
        let moved = BTreeSet::from_iter(self.commits.iter().flat_map(|it| &it.made_for));
        let was_gained = |it: &&Traced| {
            !unlanded.contains(&*it.id) || it.made_for.as_ref().is_some_and(|it| moved.contains(it))
        };
        Ok(commits.iter().find(was_gained).map(|it| it.id.clone()))
    }
}

/// The revision's files, as a change to its base commit with the work of `part` merged in.
async fn on_top_of(clone: &ProjectClone, revision: &Revision, part: String) -> Result<Revision> {
    let Revision { commit, base_commit, .. } = revision;
    let fork = clone.git("merge-base").await?.args([&part, base_commit]).text().await?;
    let part = Revision { commit: part, base_commit: fork, ..revision.clone() };
    let with_part = commits::merge_onto(clone, &part, base_commit).await?.tree;
    let base_commit =
        commits::commit_tree(clone, &with_part, &[base_commit], CommitMeta::scratch()).await?;
    let tree = format!("{commit}^{{tree}}");
    let commit = commits::commit_tree(clone, &tree, &[&base_commit], CommitMeta::scratch()).await?;
    Ok(Revision { commit, base_commit, ..part })
}

/// Whether one of the remotes has the commit. A commit that was copied from elsewhere may name any.
async fn fetch_source(clone: &ProjectClone, remotes: &[&str], source: &str) -> Result<bool> {
    for remote in remotes {
        if commits::has_commit(clone, source).await? {
            return Ok(true);
        }
        match clone.fetch_commit(remote, source).await {
            Ok(()) => return Ok(true),
            Err(error) if error.downcast_ref().is_some_and(GitFailure::is_of_network) => {
                return Err(error);
            }
            Err(_) => {}
        }
    }
    Ok(false)
}

/// The commits that `git rev-list` finds with these arguments, each before its parents.
async fn trace(clone: &ProjectClone, args: &[&str]) -> Result<Vec<Traced>> {
    let values = |key| format!("%(trailers:key={key},valueonly,unfold,separator=%x20)");
    let format = format!("--format=%H%x00%s%x00{}%x00{}", values(SOURCE), values(TASK));
    let list = clone.git("rev-list").await?.args(["--topo-order", "--no-commit-header", &format]);
    let read = |line: &str| {
        let [id, title, sources, tasks] = Vec::from_iter(line.split('\0'))[..] else { return None };
        let is_id = |it: &&str| it.len() == id.len() && it.bytes().all(|c| c.is_ascii_hexdigit());
        Some(Traced {
            id: id.into(),
            sources: sources.split_whitespace().rev().filter(is_id).map(Into::into).collect(),
            made_for: tasks.split_whitespace().next_back().map(|task| (title.into(), task.into())),
        })
    };
    Ok(list.args(args).text().await?.lines().filter_map(read).collect())
}
