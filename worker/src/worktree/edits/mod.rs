//! Turning what an agent left in a worktree into a tree that differs from the commit's by just the
//! agent's changes.

pub(crate) mod in_submodules;
pub(crate) mod unfinished;

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use anyhow::{Result, ensure};

use super::checkout::{Checkout, IndexEntry, index_entries};
use super::{Worktree, submodules};
use crate::files::plain_file;
use crate::git::command::GitPath;
use crate::git::diff::{Blobs, DiffEntry, REMOVED, SUBMODULE_MODE, diff_entries, is_file};
use crate::git::lfs;

/// git's tag for a file that a sparse checkout leaves out.
const SPARSE: char = 'S';
/// How many paths go in one command, which is few enough for any system's limit on a command line.
pub(crate) const PATHS_PER_COMMAND: usize = 200;
const GIT_FILE_BYTES: u64 = 1024 * 1024;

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

/// Two lists of untracked folders. The first has those that are no part of any change: linked
/// worktrees and Python's virtual environments. The second has the other folders that have a
/// `.git`.
async fn special_folders(worktree: &Worktree) -> Result<(Vec<GitPath>, Vec<GitPath>)> {
    let is_linked = |folder: &GitPath| {
        let pointer = plain_file::read(&worktree.top.file(folder).join(".git"), GIT_FILE_BYTES);
        let pointer = pointer.ok().flatten().unwrap_or_default();
        let target = Path::new(OsStr::from_bytes(pointer.trim_ascii_end()));
        target.parent().is_some_and(|parent| parent.ends_with("worktrees"))
    };
    let untracked = worktree.top.untracked().await?;
    let folders = untracked.iter().filter_map(|path| path.strip_suffix(b"/"));
    let (mut left_out, nested): (Vec<_>, _) = folders.map(Vec::from).partition(is_linked);
    let environments = untracked.iter().filter_map(|path| path.strip_suffix(b"/pyvenv.cfg"));
    let has_python = |folder: &&[u8]| worktree.top.file(folder).join("bin/python").exists();
    left_out.extend(environments.filter(has_python).map(Vec::from));
    Ok((left_out, nested))
}

/// Has git take each nested repository that is no declared submodule as a folder, and returns the
/// folders that are no part of any change. Scaffolding tools run `git init`, and git would store
/// such a folder as a pointer to a commit that no remote has, so its files would be lost.
async fn flatten_nested_repositories(
    worktree: &Worktree,
    declared: &[GitPath],
) -> Result<Vec<GitPath>> {
    let mut opened = BTreeSet::new();
    loop {
        let (left_out, mut nested) = special_folders(worktree).await?;
        let is_left_out = |folder: &GitPath| {
            left_out.iter().any(|above| folder.starts_with(&[above, &b"/"[..]].concat()))
        };
        nested.retain(|folder| !declared.contains(folder) && !is_left_out(folder));
        if nested.iter().all(|folder| opened.contains(folder)) {
            return Ok(left_out);
        }
        // git looks into any folder that has an entry in the index. `git add` then removes this
        // entry, since there is no such file.
        let placeholder = |folder: &GitPath| Edit {
            path: [folder, &b"/.gateraft-placeholder"[..]].concat(),
            mode: "100644".into(),
            id: "1".repeat(worktree.top.commit.len()),
            found: None,
        };
        put_in_index(&worktree.top, &Vec::from_iter(nested.iter().map(placeholder))).await?;
        opened.extend(nested);
    }
}

/// For an ignored file, the agent's own index decides: `git add --force` puts it in the commit,
/// and `git rm --cached` takes it out.
async fn follow_index_on_ignored_files(worktree: &Worktree) -> Result<()> {
    const LIST: [&str; 4] = ["-z", "--cached", "--ignored", "--exclude-standard"];
    let theirs = worktree.top.untrusted_git("ls-files").args(LIST).records().await;
    // An agent that has broken its repository has decided nothing.
    let Some(theirs) = theirs.ok().filter(|_| worktree.top.git_dir.join("index").is_file()) else {
        return Ok(());
    };
    let ours = worktree.top.git("ls-files").await?.args(LIST).records().await?;
    let [theirs, ours] = [theirs, ours].map(BTreeSet::from_iter);
    worktree.top.update_index(&["--force-remove"], &Vec::from_iter(&ours - &theirs)).await?;
    for added in Vec::from_iter(&theirs - &ours).chunks(PATHS_PER_COMMAND) {
        let update = worktree.top.storing_git("update-index").await?;
        let update = update.args(["--add", "--replace", "--remove", "--"]);
        update.args(added.iter().map(|path| OsStr::from_bytes(path))).bytes().await?;
    }
    Ok(())
}

async fn stage_all_but(worktree: &Worktree, folders: &[GitPath]) -> Result<String> {
    if let Err(error) = submodules::add_all_around_submodules(worktree, folders).await {
        // The agent may have been the first to ask for Git LFS.
        if error.to_string().contains("git-lfs") {
            lfs::ensure_installed(&worktree.top.clone).await?;
        }
        return Err(error);
    }
    worktree.top.git("write-tree").await?.text().await
}
