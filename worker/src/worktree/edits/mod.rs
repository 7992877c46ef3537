//! Turning what an agent left in a worktree into a tree that differs from the commit's by just the
//! agent's changes.

pub(crate) mod in_submodules;
mod staging;
pub(crate) mod unfinished;

use std::collections::{BTreeMap, BTreeSet};
use std::fs;

use anyhow::{Result, ensure};

use self::staging::{
    flatten_nested_repositories, follow_index_on_ignored_files, special_folders, stage_all_but,
};
use super::checkout::{Checkout, IndexEntry, index_entries};
use super::{Worktree, submodules};
use crate::git::command::GitPath;
use crate::git::diff::{Blobs, DiffEntry, REMOVED, SUBMODULE_MODE, diff_entries, is_file};

/// git's tag for a file that a sparse checkout leaves out.
const SPARSE: char = 'S';
/// How many paths go in one command, which is few enough for any system's limit on a command line.
pub(crate) const PATHS_PER_COMMAND: usize = 200;

/// What a path is to hold. The mode `REMOVED` removes it.
#[derive(Clone)]
pub(crate) struct Edit {
    pub path: GitPath,
    pub mode: String,
    pub id: String,
    /// The blob of the plain file that the agent found there.
    pub found: Option<String>,
}

impl From<DiffEntry<'_>> for Edit {
    fn from(DiffEntry { old_mode, new_mode, old_id, new_id, path, .. }: DiffEntry) -> Self {
        let found = is_file(old_mode).then(|| old_id.into());
        Self { path: path.into(), mode: new_mode.into(), id: new_id.into(), found }
    }
}

pub(crate) fn changes_attributes(edits: &[Edit]) -> bool {
    edits.iter().any(|edit| edit.path.ends_with(b".gitattributes"))
}

/// The tree of all the files that `setup` has left, and that are not ignored.
pub(crate) async fn tree_after_setup(worktree: &Worktree) -> Result<String> {
    worktree.top.copy_excludes()?;
    let (left_out, _) = special_folders(worktree).await?;
    let edits =
        edits_between(worktree, &worktree.top.commit, &stage_all_but(worktree, &left_out).await?)
            .await?;
    let untouched = untouched_files(worktree, &worktree.top.commit, &edits).await?;
    let undo = |edit: Edit| Some(Edit { id: edit.found.clone()?, ..edit });
    let undoings = edits.into_iter().filter(|edit| untouched.contains(&edit.path));
    apply(&worktree.top, &Vec::from_iter(undoings.filter_map(undo))).await
}

/// What the agent changed, compared with the tree that it `found`, whether or not it committed
/// that. The `conflicted` files are taken as they are on disk, even if it was `setup` that resolved
/// them.
pub(crate) async fn agents_edits(
    worktree: &Worktree,
    found: &str,
    conflicted: &[String],
) -> Result<Vec<Edit>> {
    worktree.top.copy_excludes()?;
    let submodules = submodules::declared_submodules(worktree).await?;
    let left_out = flatten_nested_repositories(worktree, &submodules).await?;
    follow_index_on_ignored_files(worktree).await?;
    let now = stage_all_but(worktree, &left_out).await?;
    let mut edits = edits_that_count(worktree, found, &now).await?;
    if !conflicted.is_empty() {
        let is_conflicted =
            |edit: &Edit| conflicted.iter().any(|file| file.as_bytes() == edit.path);
        edits.retain(|edit| !is_conflicted(edit));
        let resolutions = edits_between(worktree, &worktree.top.commit, &now)
            .await?
            .into_iter()
            .filter(is_conflicted);
        // They are whole files, from which nothing of `setup` is to be taken out.
        edits.extend(resolutions.map(|edit| Edit { found: None, ..edit }));
    }
    Ok(edits)
}

/// Fails if an edit makes a link to a repository that is no declared submodule.
pub(crate) async fn ensure_links_are_declared(worktree: &Worktree, edits: &[Edit]) -> Result<()> {
    let submodules = submodules::declared_submodules(worktree).await?;
    for edit in edits.iter().filter(|edit| edit.mode == SUBMODULE_MODE) {
        ensure!(
            submodules.contains(&edit.path),
            "{} is a git repository and no declared submodule, so its files would be lost",
            String::from_utf8_lossy(&edit.path)
        );
    }
    Ok(())
}

/// Takes the lines and modes that `setup` changed out of the files that the agent changed or
/// moved. Where the two changed the same lines, the agent's file stands.
pub(crate) async fn leave_out_setup(
    worktree: &Worktree,
    after_setup: &str,
    edits: &mut [Edit],
) -> Result<()> {
    let diff =
        worktree.top.git("diff-tree").await?.args(["-r", "-z", &worktree.top.commit, after_setup]);
    let diff = diff.bytes().await?;
    let of_setup = diff_entries(&diff).filter(|it| is_file(it.old_mode) && is_file(it.new_mode));
    let of_setup: BTreeMap<_, _> = of_setup.map(|change| (change.path, change)).collect();
    let removed = edits.iter().filter(|edit| edit.mode == REMOVED);
    let removed = removed.filter_map(|edit| of_setup.get(&edit.path[..]));
    let removed: BTreeMap<_, _> = removed.map(|change| (change.new_id, change)).collect();
    let mut blobs = Blobs::open(&worktree.top.clone).await?;
    for edit in edits.iter_mut().filter(|edit| is_file(&edit.mode)) {
        if let Some(moved) = removed.get(&*edit.id).filter(|_| edit.found.is_none()) {
            edit.id = moved.old_id.into();
        }
        let Some((by_setup, found)) = of_setup.get(&edit.path[..]).zip(edit.found.as_ref()) else {
            continue;
        };
        if edit.mode == by_setup.new_mode {
            edit.mode = by_setup.old_mode.into();
        }
        let sides = ["agent", "found", "original"].map(|name| worktree.top.private.join(name));
        for (file, id) in sides.iter().zip([&*edit.id, found, by_setup.old_id]) {
            fs::write(file, blobs.read(id).await?)?;
        }
        let merge = worktree.top.git("merge-file").await?.args(["--quiet"]).args(&sides);
        if merge.bytes().await.is_ok() {
            let store = worktree.top.git("hash-object").await?.args(["-w", "--no-filters"]);
            edit.id = store.args(&sides[..1]).text().await?;
        }
    }
    Ok(())
}

/// The commit's tree with these edits.
pub(crate) async fn tree_with(worktree: &Worktree, edits: &[Edit]) -> Result<String> {
    apply(&with_index_at(worktree, &worktree.top.commit).await?, edits).await
}

/// A view of the worktree whose index holds that tree.
pub(crate) async fn with_index_at(worktree: &Worktree, tree: &str) -> Result<Checkout> {
    let view = Checkout { private: worktree.top.private.join("view"), ..worktree.top.clone() };
    fs::create_dir_all(&view.private)?;
    view.git("read-tree").await?.args([tree]).bytes().await?;
    Ok(view)
}

/// Makes these edits in the checkout's private index, and returns its tree.
async fn apply(checkout: &Checkout, edits: &[Edit]) -> Result<String> {
    put_in_index(checkout, edits).await?;
    checkout.git("write-tree").await?.text().await
}

async fn put_in_index(checkout: &Checkout, edits: &[Edit]) -> Result<()> {
    let line = |Edit { path, mode, id, .. }: &Edit| {
        [format!("{mode} {id}\t").as_bytes(), path, &[0]].concat()
    };
    let lines: Vec<u8> = edits.iter().flat_map(line).collect();
    let update = checkout.git("update-index").await?.args(["-z", "--index-info"]);
    update.input(lines).bytes().await.map(drop)
}

/// The agent's own index. It is empty if the agent has broken its repository.
pub(crate) async fn agents_index(worktree: &Worktree) -> Vec<IndexEntry> {
    index_entries(worktree.top.untrusted_git("ls-files")).await.unwrap_or_default()
}

/// The edits between two trees, without the files that only seem changed: those that are as they
/// were checked out, but that git would store in another form, and those that a sparse checkout has
/// taken off the disk.
async fn edits_that_count(worktree: &Worktree, found: &str, now: &str) -> Result<Vec<Edit>> {
    let mut edits = edits_between(worktree, found, now).await?;
    let changes_attributes = changes_attributes(&edits);
    if changes_attributes {
        worktree.top.storing_git("add").await?.args(["--renormalize", "."]).bytes().await?;
        edits =
            edits_between(worktree, found, &worktree.top.git("write-tree").await?.text().await?)
                .await?;
    }
    let untouched = untouched_files(worktree, found, &edits).await?;
    let staged = agents_index(worktree).await;
    let staged: BTreeMap<_, _> = staged.iter().map(|entry| (&entry.path, entry)).collect();
    edits.retain(|edit| match staged.get(&edit.path) {
        Some(entry) if entry.tag == SPARSE && edit.mode == REMOVED => false,
        // The agent has asked for the new form, as with `git add --renormalize`.
        Some(entry) if changes_attributes && entry.id == edit.id => true,
        _ => !untouched.contains(&edit.path),
    });
    Ok(edits)
}

/// Those of the edited files that are on disk as a checkout of `tree` would write them.
async fn untouched_files(
    worktree: &Worktree,
    tree: &str,
    edits: &[Edit],
) -> Result<BTreeSet<GitPath>> {
    let rewrites = edits.iter().filter(|edit| edit.found.is_some() && is_file(&edit.mode));
    let rewrites: Vec<_> = rewrites.map(|edit| edit.path.clone()).collect();
    if rewrites.is_empty() {
        return Ok(BTreeSet::new());
    }
    let touched = with_index_at(worktree, tree).await?.unlike_index(rewrites.clone()).await?;
    Ok(&BTreeSet::from_iter(rewrites) - &BTreeSet::from_iter(touched))
}

pub(crate) async fn edits_between(worktree: &Worktree, from: &str, to: &str) -> Result<Vec<Edit>> {
    let diff = worktree.top.git("diff-tree").await?;
    let changes = diff.args(["-r", "-z", "--ignore-submodules=none", from, to]).bytes().await?;
    Ok(diff_entries(&changes).map(Edit::from).collect())
}
