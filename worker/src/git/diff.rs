//! Reading what changed between two trees, and the blobs on either side.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;

use anyhow::{Context, Result, ensure};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::process::{Child, ChildStdin, ChildStdout};

use super::clone::ProjectClone;

pub(crate) const SUBMODULE_MODE: &str = "160000";
pub(crate) const LINK_MODE: &str = "120000";
/// The mode of a path at which there is nothing.
pub(crate) const REMOVED: &str = "000000";
pub(crate) const FILE_BYTES: u64 = 256 * 1024 * 1024;

/// A record of `git diff-tree -r -z`.
pub(crate) struct DiffEntry<'a> {
    pub old_mode: &'a str,
    pub new_mode: &'a str,
    pub old_id: &'a str,
    pub new_id: &'a str,
    pub old_path: &'a [u8],
    /// The new path. It differs from the old one only if the file was renamed.
    pub path: &'a [u8],
}

pub(crate) fn diff_entries(output: &[u8]) -> impl Iterator<Item = DiffEntry<'_>> {
    let mut fields = output.split(|byte| *byte == 0);
    std::iter::from_fn(move || {
        let header: Vec<&str> =
            str::from_utf8(fields.next()?).ok()?.strip_prefix(':')?.split(' ').collect();
        let [old_mode, new_mode, old_id, new_id, status] = header[..] else { return None };
        let old_path = fields.next()?;
        let path = if status.starts_with('R') { fields.next()? } else { old_path };
        Some(DiffEntry { old_mode, new_mode, old_id, new_id, old_path, path })
    })
}

/// What differs between two commits, for [`diff_entries`]. A renamed file has an entry for each name.
pub(crate) async fn changes(clone: &ProjectClone, from: &str, to: &str) -> Result<Vec<u8>> {
    let options = ["-r", "-z", "--no-renames", "--ignore-submodules=none", from, to];
    clone.git("diff-tree").await?.args(options).bytes().await
}

/// Every path that differs between two commits.
pub(crate) async fn changed_paths(
    clone: &ProjectClone,
    from: &str,
    to: &str,
) -> Result<Vec<OsString>> {
    let changes = changes(clone, from, to).await?;
    Ok(diff_entries(&changes).map(|change| OsStr::from_bytes(change.path).into()).collect())
}

/// Whether a `.gitattributes` of the commit has a line that `git grep` finds with these options.
pub(crate) async fn has_attribute_line(
    clone: &ProjectClone,
    commit: &str,
    search: &[&str],
) -> Result<bool> {
    let grep = clone.git("grep").await?.args(["--quiet", "--no-recurse-submodules"]).args(search);
    Ok(grep.args([commit, "--", ":(top,glob)**/.gitattributes"]).yes_or_no().await?.0)
}

/// Whether the mode is that of a file or a symbolic link.
pub(crate) fn is_blob(mode: &str) -> bool {
    !matches!(mode, REMOVED | SUBMODULE_MODE)
}

/// Whether the mode is that of a plain file, executable or not.
pub(crate) fn is_file(mode: &str) -> bool {
    mode.starts_with("100")
}

pub(crate) fn ensure_readable(size: u64) -> Result<()> {
    ensure!(size <= FILE_BYTES, "it is over the limit of {} MiB", FILE_BYTES >> 20);
    Ok(())
}

/// A running `git cat-file`, which reads any number of blobs.
pub(crate) struct Blobs {
    requests: ChildStdin,
    answers: BufReader<ChildStdout>,
    _git: Child,
}

impl Blobs {
    pub async fn open(clone: &ProjectClone) -> Result<Self> {
        let mut git = clone.git("cat-file").await?.args(["--batch-command"]).spawn()?;
        let (requests, answers) =
            git.stdin.take().zip(git.stdout.take()).context("git has no pipes")?;
        Ok(Self { requests, answers: BufReader::new(answers), _git: git })
    }

    pub async fn size(&mut self, id: &str) -> Result<u64> {
        self.ask("info", id).await
    }

    pub async fn read(&mut self, id: &str) -> Result<Vec<u8>> {
        let size = self.ask("contents", id).await?;
        ensure_readable(size)?;
        let mut blob = vec![0; usize::try_from(size)?];
        self.answers.read_exact(&mut blob).await?;
        self.answers.read_u8().await?;
        Ok(blob)
    }

    /// Sends one request, and returns the size that the first line of its answer gives.
    async fn ask(&mut self, what: &str, id: &str) -> Result<u64> {
        self.requests.write_all(format!("{what} {id}\n").as_bytes()).await?;
        let mut header = String::new();
        self.answers.read_line(&mut header).await?;
        let size = header.split_whitespace().nth(2).and_then(|size| size.parse().ok());
        size.with_context(|| format!("git cannot read the object {id}"))
    }
}
