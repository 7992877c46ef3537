//! Finding work inside submodules. A commit holds only a pointer to each, so such work would be lost.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::ffi::OsStrExt;

use anyhow::Result;
use tokio::task::spawn_blocking;

use super::checkout::{Checkout, Fingerprint, listed};
use super::git::{GitPath, records};
use super::worktree::Worktree;

/// Each path inside a submodule that is not as the submodule's commit has it, and what is there.
#[derive(Default)]
pub(super) struct SubmoduleEdits(BTreeMap<GitPath, Found>);

#[derive(PartialEq)]
enum Found {
    File(Fingerprint),
    /// A commit that the submodule's remote lacks, or that its parent cannot point to.
    Commit(String),
}

impl SubmoduleEdits {
    /// Why the agent's work cannot be committed, if it has added to the `earlier` edits.
    pub fn objection(&self, earlier: &Self) -> Option<String> {
        let is_new = |(path, found): &(&GitPath, &Found)| earlier.0.get(*path) != Some(found);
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

impl Worktree {
    /// The private index must be up to date, so that it has the submodules that are there now.
    pub async fn submodule_edits(&self) -> Result<SubmoduleEdits> {
        let (mut files, mut untracked, mut edits) = (Vec::new(), Vec::new(), BTreeMap::new());
        let links = self.top.links().await?.into_iter();
        let mut pending: Vec<_> = links.map(|link| (link.path, None)).collect();
        while let Some((path, pinned)) = pending.pop() {
            let inside = |name: &[u8]| [&path[..], b"/", name].concat();
            let Some(mut checkout) = self.open_submodule(&path, "edits").await? else {
                let folder = self.top.file(&path);
                let mut entries = fs::read_dir(&folder).into_iter().flatten().flatten();
                if self.submodules.iter().any(|it| it.path == folder) {
                    // Its repository is gone, so there is nothing to compare its files with.
                    files.extend(entries.next().map(|_| path.clone()));
                } else {
                    untracked.extend(entries.map(|entry| inside(entry.file_name().as_bytes())));
                }
                continue;
            };
            let is_moved = !self.submodules.iter().any(|it| is_same(it, &checkout));
            let is_unpinned = pinned.is_some_and(|pinned| pinned != checkout.commit);
            if is_moved && (is_unpinned || has_agents_commit(&checkout).await) {
                edits.insert(path.clone(), Found::Commit(checkout.commit.clone()));
            }
            // A large file that git calls changed is so, and needs no fresh copy to be compared with.
            checkout.settings.push("filter.lfs.process=git-lfs filter-process --skip".into());
            checkout.git("read-tree").await?.args([&checkout.commit]).bytes().await?;
            checkout.adopt_excludes()?;
            files.extend(checkout.altered().await?.iter().map(|name| inside(name)));
            untracked.extend(checkout.untracked().await?.iter().map(|name| inside(name)));
            let links = checkout.links().await?.into_iter();
            pending.extend(links.map(|link| (inside(&link.path), Some(link.id))));
        }
        // When a submodule is moved to a commit without an inner one, git leaves that one behind.
        untracked.retain(|path| !self.submodules.iter().any(|it| it.path == self.top.file(path)));
        files.extend(self.not_ignored(untracked).await?);
        let top = self.top.clone();
        let read = move || {
            let found = |path: &GitPath| Found::File(Fingerprint::of(&top.file(path)));
            edits.extend(files.iter().map(|path| (path.clone(), found(path))));
            SubmoduleEdits(edits)
        };
        Ok(spawn_blocking(read).await?)
    }

    /// A build of the project leaves files in its submodules that only the project ignores.
    async fn not_ignored(&self, mut paths: Vec<GitPath>) -> Result<Vec<GitPath>> {
        if !paths.is_empty() {
            let ask = self.top.git("check-ignore").await?.args(["--no-index"]).paths(&paths);
            let mut ignored = records(&ask.answer().await?.1);
            ignored.sort();
            paths.retain(|path| ignored.binary_search(path).is_err());
        }
        Ok(paths)
    }
}

fn is_same(one: &Checkout, other: &Checkout) -> bool {
    one.path == other.path && one.commit == other.commit
}

/// Agents commit under an address of gateraft's.
async fn has_agents_commit(checkout: &Checkout) -> bool {
    let options = ["--max-count=1", "-F", "--committer=@gateraft.invalid>"];
    let list = checkout.own_git("rev-list").args(options).args(["HEAD", "--not", "--remotes"]);
    list.text().await.is_ok_and(|commit| !commit.is_empty())
}
