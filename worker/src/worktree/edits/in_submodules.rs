//! Finding work inside submodules. A commit holds only a pointer to each, so such work would be lost.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::ffi::OsStrExt;

use anyhow::Result;
use tokio::task::spawn_blocking;

use crate::git::command::{GitPath, records};
use crate::worktree::checkout::{Checkout, Fingerprint, listed};
use crate::worktree::{Worktree, submodules};

/// Each path inside a submodule that is not as the submodule's commit has it, and what is there.
#[derive(Default)]
pub(crate) struct SubmoduleEdits(BTreeMap<GitPath, Content>);

#[derive(PartialEq)]
enum Content {
    File(Fingerprint),
    /// A commit that the submodule's remote lacks, or that its parent cannot point to.
    Commit(String),
}

impl SubmoduleEdits {
    /// Why the agent's work cannot be committed, if it has added to the `earlier` edits.
    pub fn objection(&self, earlier: &Self) -> Option<String> {
        let is_new = |(path, found): &(&GitPath, &Content)| earlier.0.get(*path) != Some(found);
        let paths: Vec<_> = self.0.iter().filter(is_new).map(|(path, _)| path).collect();
        (!paths.is_empty()).then(|| {
            format!(
                "the agent made changes inside a submodule, which no commit of this repository can \
                 hold; land them in the submodule's own repository first:\n{}",
                listed(paths)
            )
        })
    }
}

/// Finds the edits inside submodules. The private index must be up to date, so that it has the
/// submodules that are there now.
pub(crate) async fn submodule_edits(worktree: &Worktree) -> Result<SubmoduleEdits> {
    let (mut files, mut untracked, mut edits) = (Vec::new(), Vec::new(), BTreeMap::new());
    let links = worktree.top.links().await?.into_iter();
    let mut pending: Vec<_> = links.map(|link| (link.path, None)).collect();
    while let Some((path, pinned)) = pending.pop() {
        let inside = |name: &[u8]| [&path[..], b"/", name].concat();
        let Some(mut checkout) = submodules::open_submodule(worktree, &path, "edits").await? else {
            let folder = worktree.top.file(&path);
            let mut entries = fs::read_dir(&folder).into_iter().flatten().flatten();
            if worktree.submodules.iter().any(|it| it.path == folder) {
                // Its repository is gone, so there is nothing to compare its files with.
                files.extend(entries.next().map(|_| path.clone()));
            } else {
                untracked.extend(entries.map(|entry| inside(entry.file_name().as_bytes())));
            }
            continue;
        };
        let is_moved = !worktree.submodules.iter().any(|it| is_same(it, &checkout));
        let is_unpinned = pinned.is_some_and(|pinned| pinned != checkout.commit);
        if is_moved && (is_unpinned || has_agents_commit(&checkout).await) {
            edits.insert(path.clone(), Content::Commit(checkout.commit.clone()));
        }
        // git is right about which large files have changed, so none is downloaded to be compared.
        checkout.settings.push("filter.lfs.process=git-lfs filter-process --skip".into());
        checkout.git("read-tree").await?.args([&checkout.commit]).bytes().await?;
        checkout.copy_excludes()?;
        files.extend(checkout.altered().await?.iter().map(|name| inside(name)));
        untracked.extend(checkout.untracked().await?.iter().map(|name| inside(name)));
        let links = checkout.links().await?.into_iter();
        pending.extend(links.map(|link| (inside(&link.path), Some(link.id))));
    }
    // When a submodule is moved to a commit without an inner one, git leaves that one behind.
    untracked
        .retain(|path| !worktree.submodules.iter().any(|it| it.path == worktree.top.file(path)));
    files.extend(not_ignored(worktree, untracked).await?);
    let top = worktree.top.clone();
    let read = move || {
        let found = |path: &GitPath| Content::File(Fingerprint::of(&top.file(path)));
        edits.extend(files.iter().map(|path| (path.clone(), found(path))));
        SubmoduleEdits(edits)
    };
    Ok(spawn_blocking(read).await?)
}

/// The paths that the project does not ignore. A build leaves files in submodules that only the
/// project's rules ignore.
async fn not_ignored(worktree: &Worktree, mut paths: Vec<GitPath>) -> Result<Vec<GitPath>> {
    if !paths.is_empty() {
        let ask = worktree.top.git("check-ignore").await?.args(["--no-index"]).paths(&paths);
        let mut ignored = records(&ask.yes_or_no().await?.1);
        ignored.sort();
        paths.retain(|path| ignored.binary_search(path).is_err());
    }
    Ok(paths)
}

fn is_same(one: &Checkout, other: &Checkout) -> bool {
    one.path == other.path && one.commit == other.commit
}

/// Whether the checkout has an unpushed commit of an agent's, which is known by its committer's
/// address.
async fn has_agents_commit(checkout: &Checkout) -> bool {
    let options = ["--max-count=1", "-F", "--committer=@gateraft.invalid>"];
    let list =
        checkout.untrusted_git("rev-list").args(options).args(["HEAD", "--not", "--remotes"]);
    list.text().await.is_ok_and(|commit| !commit.is_empty())
}
