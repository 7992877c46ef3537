//! Deciding which of a worktree's files belong to a change, and putting those in the private index.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use anyhow::Result;

use super::{Edit, PATHS_PER_COMMAND, put_in_index};
use crate::files::plain_file;
use crate::git::command::GitPath;
use crate::git::lfs;
use crate::worktree::{Worktree, submodules};

const GIT_FILE_BYTES: u64 = 1024 * 1024;

/// Two lists of untracked folders. The first has those that are no part of any change: linked
/// worktrees and Python's virtual environments. The second has the other folders that have a
/// `.git`.
pub(super) async fn special_folders(worktree: &Worktree) -> Result<(Vec<GitPath>, Vec<GitPath>)> {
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
pub(super) async fn flatten_nested_repositories(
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
pub(super) async fn follow_index_on_ignored_files(worktree: &Worktree) -> Result<()> {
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

pub(super) async fn stage_all_but(worktree: &Worktree, folders: &[GitPath]) -> Result<String> {
    if let Err(error) = submodules::add_all_around_submodules(worktree, folders).await {
        // The agent may have been the first to ask for Git LFS.
        if error.to_string().contains("git-lfs") {
            lfs::ensure_installed(&worktree.top.clone).await?;
        }
        return Err(error);
    }
    worktree.top.git("write-tree").await?.text().await
}
