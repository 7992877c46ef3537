//! The plain files of a data folder.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use bytes::Bytes;

use crate::{seal, unseal};

const COMMITS_FILE: &str = "commits";

/// A file with a lower bound on the number of the log's commits. It is written after each sync of
/// the log and is not synced itself, so after a power loss it may be too low, but never too high.
pub(crate) struct CommitCounter(File);

impl CommitCounter {
    pub fn create(folder: &Path) -> io::Result<()> {
        replace_file(folder, COMMITS_FILE, |file| file.write_all(&seal(0u64.to_be_bytes().into())))
    }

    pub fn open(folder: &Path) -> io::Result<(Self, u64)> {
        let count = read_if_present(&folder.join(COMMITS_FILE))?.and_then(unseal);
        let count = count.and_then(|bytes| Some(u64::from_be_bytes(*bytes.first_chunk()?)));
        let count =
            count.ok_or_else(|| damaged(format!("the file `{COMMITS_FILE}` cannot be read")))?;
        Ok((Self(File::options().write(true).open(folder.join(COMMITS_FILE))?), count))
    }

    pub fn note(&self, commits: u64) -> io::Result<()> {
        self.0.write_all_at(&seal(commits.to_be_bytes().into()), 0)
    }
}

/// The error for a damaged data folder. Its replica may have forgotten a vote or an entry, so it
/// must never run again under the same Raft id.
pub(crate) fn damaged(cause: impl std::fmt::Display) -> io::Error {
    io::Error::other(format!(
        "it is damaged: {cause}; move the folder away and start the replica again, \
         which then copies the state from the others; if there are none, restore a backup"
    ))
}

/// Turns the error for a missing file into `None`, and keeps every other error.
pub(crate) fn if_present<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        result => result.map(Some),
    }
}

pub(crate) fn read_if_present(path: &Path) -> io::Result<Option<Bytes>> {
    Ok(if_present(fs::read(path))?.map(Into::into))
}

pub(crate) fn remove_if_present(path: &Path) -> io::Result<()> {
    if_present(fs::remove_file(path)).map(drop)
}

/// The path that [`replace_file`] writes to before it renames the file.
pub(crate) fn draft_of(folder: &Path, name: &str) -> PathBuf {
    folder.join(format!("{name}.new"))
}

/// Replaces a file durably. A crash leaves the old file or the new one, and at most one draft,
/// which the next write reuses.
pub(crate) fn replace_file(
    folder: &Path,
    name: &str,
    write: impl FnOnce(&mut File) -> io::Result<()>,
) -> io::Result<()> {
    let draft = draft_of(folder, name);
    let mut file =
        File::options().write(true).create(true).truncate(true).mode(0o600).open(&draft)?;
    if let Err(error) = write(&mut file).and_then(|()| file.sync_all()) {
        // On a full disk, the draft would take up the space that a restart needs.
        fs::remove_file(draft).ok();
        return Err(error);
    }
    fs::rename(draft, folder.join(name))?;
    File::open(folder)?.sync_all()
}
