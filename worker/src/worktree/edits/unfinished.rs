//! Noticing that an agent stopped in the middle of something that it had asked git to do.

use std::collections::BTreeSet;

use anyhow::Result;

use super::Edit;
use crate::git::command::GitPath;
use crate::git::diff::{Blobs, FILE_BYTES, REMOVED, is_file};
use crate::worktree::Worktree;
use crate::worktree::checkout::listed;

/// The files in `.git` that show an operation under way, each with its name. Meanwhile the worktree
/// holds some commit on the way, and not the agent's work.
const OPERATIONS: [(&str, &str); 4] = [
    ("rebase-merge", "rebase"),
    ("rebase-apply", "rebase or `git am`"),
    ("sequencer", "cherry-pick or revert"),
    ("BISECT_LOG", "bisection"),
];
const MARKER_LENGTH: usize = 7;

pub(crate) fn unfinished_operation(worktree: &Worktree) -> Option<String> {
    let (_, name) = OPERATIONS.iter().find(|(file, _)| worktree.top.git_dir.join(file).exists())?;
    Some(format!("the agent left a git {name} half done, so its files are not its whole work"))
}

/// Names the stash and the branches whose commits `HEAD` lacks. They may hold forgotten work,
/// or an experiment that the agent gave up, so they block nothing.
pub(crate) async fn work_set_aside(worktree: &Worktree) -> Option<String> {
    let unmerged = ["HEAD", &worktree.top.commit].map(|commit| format!("--no-merged={commit}"));
    let list = worktree.top.untrusted_git("for-each-ref").args(unmerged);
    let names = list.args(["--count=20", "--format=%(refname:short)", "refs/heads", "refs/stash"]);
    let names = names.text().await.ok().filter(|names| !names.is_empty())?.replace('\n', ", ");
    Some(format!("only the worktree's files are committed, and not the agent's work in: {names}"))
}

/// Why the work cannot be committed, if the agent left conflict markers. Tests and manuals hold
/// markers on purpose. So new ones count only in a file that git has had in conflict, or, once git
/// may have forgotten that, in one that had none before.
pub(crate) async fn leftover_markers(
    worktree: &Worktree,
    edits: &[Edit],
) -> Result<Option<String>> {
    let conflicted = once_in_conflict(worktree).await;
    let may_have_forgotten = worktree.top.git_dir.join("ORIG_HEAD").exists();
    let may_have_moved =
        edits.iter().any(|edit| edit.mode == REMOVED && conflicted.contains(&edit.path));
    let is_suspect = |edit: &&Edit| {
        let is_likely = if edit.found.is_some() { may_have_forgotten } else { may_have_moved };
        is_file(&edit.mode) && (is_likely || conflicted.contains(&edit.path))
    };
    let suspects: Vec<_> = edits.iter().filter(is_suspect).collect();
    if suspects.is_empty() {
        return Ok(None);
    }
    let paths: Vec<_> = suspects.iter().map(|edit| edit.path.clone()).collect();
    let lengths = worktree.top.attribute("conflict-marker-size", &paths).await?;
    let (mut blobs, mut marked) = (Blobs::open(&worktree.top.clone).await?, Vec::new());
    for (edit, length) in suspects.into_iter().zip(lengths) {
        let length = length.parse().unwrap_or(MARKER_LENGTH);
        let now = count_markers(&mut blobs, &edit.id, length).await?;
        let before = match &edit.found {
            Some(id) if now > 0 => count_markers(&mut blobs, id, length).await?,
            _ => 0,
        };
        if now > before && (before == 0 || conflicted.contains(&edit.path)) {
            marked.push(&edit.path);
        }
    }
    Ok((!marked.is_empty())
        .then(|| format!("the agent left conflict markers in these files:\n{}", listed(marked))))
}

/// The files that git has had in conflict. The agent's index lists them until its next checkout or
/// reset, even once they are staged.
async fn once_in_conflict(worktree: &Worktree) -> BTreeSet<GitPath> {
    let list = worktree.top.untrusted_git("ls-files").args(["-z", "--unmerged", "--resolve-undo"]);
    let records = list.records().await.unwrap_or_default();
    let path = |record: &Vec<u8>| Some(record.splitn(2, |byte| *byte == b'\t').nth(1)?.into());
    records.iter().filter_map(path).collect()
}

/// Counts the lines that open or close a conflict. The middle line is also a heading's underline.
async fn count_markers(blobs: &mut Blobs, id: &str, length: usize) -> Result<usize> {
    if blobs.size(id).await? > FILE_BYTES {
        return Ok(0);
    }
    let is_marker = |line: &&[u8]| {
        line.get(length) == Some(&b' ')
            && b"<>".iter().any(|sign| line[..length].iter().all(|byte| byte == sign))
    };
    Ok(blobs.read(id).await?.split(|byte| *byte == b'\n').filter(is_marker).count())
}
