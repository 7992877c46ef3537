//! Reading and replacing a file in a folder that commands can write. A command may have put a link
//! or a pipe in its place, to have the worker read or write what the command cannot.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use rustix::fs::{Mode, OFlags};
use rustix::io::Errno;

/// Opens a plain file to read it. `None` if there is no such file.
pub(crate) fn open(path: &Path) -> Result<Option<File>> {
    let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
    let file = match rustix::fs::open(path, flags, Mode::empty()) {
        Err(Errno::NOENT) => return Ok(None),
        opened => File::from(opened.context("it is not a plain file")?),
    };
    ensure!(file.metadata()?.is_file(), "it is not a plain file");
    Ok(Some(file))
}

/// Reads a plain file of at most `limit` bytes. `None` if there is no such file.
pub(crate) fn read(path: &Path, limit: u64) -> Result<Option<Vec<u8>>> {
    let Some(file) = open(path)? else { return Ok(None) };
    let mut bytes = Vec::new();
    file.take(limit + 1).read_to_end(&mut bytes)?;
    ensure!(bytes.len() as u64 <= limit, "it is over the limit of {} MiB", limit >> 20);
    Ok(Some(bytes))
}

/// A file's text, or `None` if there is no such file.
pub(crate) fn read_text(path: &Path, limit: u64) -> Result<Option<String>> {
    let Some(bytes) = read(path, limit)? else { return Ok(None) };
    ensure!(!bytes.trim_ascii().is_empty(), "it is empty");
    Ok(Some(encoding_rs::UTF_8.decode(&bytes).0.into()))
}

pub(crate) fn replace(path: &Path, bytes: &[u8]) -> io::Result<()> {
    fs::remove_file(path).ok();
    File::create_new(path)?.write_all(bytes)
}

/// Whether the folder exists, and no link lies on the way to it. Its path must be absolute.
pub(crate) fn is_real_folder(folder: &Path) -> bool {
    folder.is_dir() && folder.canonicalize().is_ok_and(|real| real == folder)
}
