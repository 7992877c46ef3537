//! Following a commit's work into the commits that replace it, by their trailers.

use std::collections::BTreeSet;

use anyhow::Result;

use super::clone::ProjectClone;
use super::commits;
use super::credit::{SOURCE, TASK};
use super::failure::GitFailure;

/// How many of the commits that a revision has replaced are asked for. Each brings its history.
const SOURCES_FETCHED: usize = 8;

/// A commit, and what its message says of where its work came from.
pub(super) struct Traced {
    pub id: String,
    pub parents: Vec<String>,
    /// The commits that it replaces, the newest first.
    sources: Vec<String>,
    /// Its title and its task, if gateraft has made it. A move keeps both.
    pub made_for: Option<(String, String)>,
}

/// The work that some commits hold.
pub(super) struct Work<'a> {
    ids: BTreeSet<&'a String>,
    made_for: BTreeSet<&'a (String, String)>,
}

impl<'a> Work<'a> {
    pub fn of(commits: &'a [Traced]) -> Self {
        Self {
            ids: commits.iter().flat_map(|it| it.sources.iter().chain([&it.id])).collect(),
            made_for: commits.iter().flat_map(|it| &it.made_for).collect(),
        }
    }

    /// Whether it has this commit: as it is, moved, or in a squash.
    pub fn has(&self, commit: &Traced) -> bool {
        self.ids.contains(&commit.id) || commit.made_for.iter().any(|it| self.made_for.contains(it))
    }
}

/// The commits that `tip` has beyond `base`, each before its parents.
pub(super) async fn between(clone: &ProjectClone, base: &str, tip: &str) -> Result<Vec<Traced>> {
    list(clone, "--topo-order", format!("{base}..{tip}\n")).await
}

/// The commits that these have replaced, the newest first, as far as the remotes have them. A commit
/// that was copied from elsewhere may name any.
pub(super) async fn replaced_by(
    clone: &ProjectClone,
    remotes: &[&str],
    commits: &[Traced],
) -> Result<Vec<Traced>> {
    let mut wanted = Vec::from_iter(commits.iter().flat_map(|it| &it.sources));
    let mut found = Vec::<Traced>::new();
    for _ in 0..SOURCES_FETCHED {
        let Some(&newest) = wanted.first() else { break };
        if fetch(clone, remotes, newest).await? {
            let ids = wanted.iter().map(|id| format!("{id}\n")).collect();
            found.extend(list(clone, "--no-walk=unsorted", ids).await?);
        }
        let settled = BTreeSet::from_iter(found.iter().map(|it| &it.id).chain([newest]));
        wanted.retain(|id| !settled.contains(id));
    }
    Ok(found)
}

/// Whether one of the remotes has the commit.
async fn fetch(clone: &ProjectClone, remotes: &[&str], commit: &str) -> Result<bool> {
    for remote in remotes {
        if commits::has_commit(clone, commit).await? {
            return Ok(true);
        }
        match clone.fetch_commit(remote, commit).await {
            Ok(()) => return Ok(true),
            Err(error) if error.downcast_ref().is_some_and(GitFailure::is_of_network) => {
                return Err(error);
            }
            Err(_) => {}
        }
    }
    Ok(false)
}

async fn list(clone: &ProjectClone, order: &str, revisions: String) -> Result<Vec<Traced>> {
    let values = |key| format!("%(trailers:key={key},valueonly,unfold,separator=%x20)");
    let format = format!("--format=%H%x00%P%x00%s%x00{}%x00{}", values(SOURCE), values(TASK));
    let options = [order, "--no-commit-header", &format, "--ignore-missing", "--stdin"];
    let listed = clone.git("rev-list").await?.args(options).input(revisions).text().await?;
    let read = |line: &str| {
        let [id, parents, title, sources, tasks] = Vec::from_iter(line.split('\0'))[..] else {
            return None;
        };
        let is_id = |it: &&str| it.len() == id.len() && it.bytes().all(|c| c.is_ascii_hexdigit());
        Some(Traced {
            id: id.into(),
            parents: parents.split_whitespace().map(Into::into).collect(),
            sources: sources.split_whitespace().rev().filter(is_id).map(Into::into).collect(),
            made_for: tasks.split_whitespace().next_back().map(|task| (title.into(), task.into())),
        })
    };
    Ok(listed.lines().filter_map(read).collect())
}
