//! Copies of the commit and of its base for scanners and reviewers. No earlier check has run in them,
//! and the change's files there hold the commit's own bytes.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use anyhow::Result;
use regex::bytes::Regex;

use super::bench::LocalBench;
use super::changes::{Blobs, Change, changes_of, is_blob, is_file};
use super::lfs;
use super::removal::remove_folder;
use super::worktree::Worktree;

const LINK_MODE: &str = "120000";

pub(super) struct Copy {
    pub worktree: Worktree,
    pub files: Vec<ChangedFile>,
    /// The plain files of the base that the change alters, renames or removes, with their blobs.
    pub replaced: Vec<(PathBuf, String)>,
}

/// One that the change adds or alters.
pub(super) struct ChangedFile {
    pub path: PathBuf,
    pub id: String,
    pub is_link: bool,
    /// Its path and its blob in the base, unless it is new or was no plain file there.
    pub before: Option<(PathBuf, String)>,
}

impl LocalBench {
    pub(super) async fn copy_of_change(&self) -> Result<Copy> {
        let Worktree { commit, base_commit, .. } = self.worktree()?;
        let diff = self.clone.git("diff-tree").await?.args(["-r", "-z", "--find-renames"]);
        let changes = diff.args([base_commit, commit]).bytes().await?;
        let path = |bytes| PathBuf::from(OsStr::from_bytes(bytes));
        let was_plain = |change: &Change| is_file(change.old_mode);
        let files = changes_of(&changes).filter(|change| is_blob(change.new_mode)).map(|change| {
            ChangedFile {
                path: path(change.path),
                id: change.new_id.into(),
                is_link: change.new_mode == LINK_MODE,
                before: was_plain(&change).then(|| (path(change.old_path), change.old_id.into())),
            }
        });
        let files: Vec<_> = files.collect();
        let replaced = changes_of(&changes).filter(was_plain);
        let replaced =
            replaced.map(|change| (path(change.old_path), change.old_id.into())).collect();
        let worktree = self.copy("change", commit).await?;
        let (links, plain): (Vec<_>, Vec<_>) = files.iter().partition(|file| file.is_link);
        self.write_blobs(&worktree, plain.iter().map(|file| (&file.path, &file.id)).collect())
            .await?;
        for link in links {
            replace_link(&worktree.path, &worktree.path.join(&link.path))?;
        }
        Ok(Copy { worktree, files, replaced })
    }

    pub(super) async fn copy_of_base(&self, files: &[ChangedFile]) -> Result<Worktree> {
        let worktree = self.copy("base", &self.worktree()?.base_commit).await?;
        let earlier = files.iter().flat_map(|file| &file.before).map(|(path, id)| (path, id));
        self.write_blobs(&worktree, earlier.collect()).await?;
        Ok(worktree)
    }

    async fn copy(&self, name: &'static str, commit: &str) -> Result<Worktree> {
        let (folder, base) = (self.folder.0.join(name), self.worktree()?.base_commit.clone());
        let old = folder.clone();
        tokio::task::spawn_blocking(move || remove_folder(&old)).await?;
        let cache = self.worktree()?.cache.clone();
        cache.lend().await?;
        let mut worktree = self.create_worktree(&folder, commit, &base, cache).await?;
        self.check_out_submodules(&mut worktree).await?;
        Ok(worktree)
    }

    /// An attribute such as `working-tree-encoding` could have made a file unreadable to a scanner.
    async fn write_blobs(
        &self,
        worktree: &Worktree,
        files: Vec<(&PathBuf, &String)>,
    ) -> Result<()> {
        let mut blobs = Blobs::open(&self.clone).await?;
        for (path, id) in files {
            let blob = blobs.read(id).await?;
            let path = worktree.path.join(path);
            match lfs::object_id(&blob)
                .filter(|_| is_only_a_pointer(&blob))
                .map(|id| lfs::object_path(&self.clone, id))
            {
                Some(content) if content.is_file() => fs::write(path, fs::read(content)?)?,
                _ => fs::write(path, blob)?,
            }
        }
        Ok(())
    }
}

/// Source code can quote a pointer, and must then be scanned itself.
fn is_only_a_pointer(blob: &[u8]) -> bool {
    static POINTER: LazyLock<Regex> = LazyLock::new(|| {
        let line = r"version https://[\w./-]+|(?:oid|ext-[\w-]+) sha256:[0-9a-f]{64}|size \d+";
        Regex::new(&format!(r"(?-u)\A(?:(?:{line})\s*)+\z")).expect("it is valid")
    });
    POINTER.is_match(blob)
}

/// Scanners pass over a link, or follow it out of the repository. So one that leads to a file of the
/// repository becomes a copy of that, and one that leads outside is removed.
fn replace_link(top: &Path, link: &Path) -> Result<()> {
    let target = link.canonicalize().ok().filter(|target| target.starts_with(top));
    if !target.as_ref().is_some_and(|target| target.is_dir()) {
        fs::remove_file(link)?;
        target.map(|target| fs::copy(target, link)).transpose()?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn code_that_quotes_a_pointer_is_none() {
        let pointer =
            format!("version https://git-lfs.github.com/spec/v1\noid sha256:{:064}\nsize 5\n", 7);
        assert!(is_only_a_pointer(pointer.as_bytes()));
        assert!(!is_only_a_pointer(format!("'''\n{pointer}'''\neval(x)\n").as_bytes()));
    }
}
