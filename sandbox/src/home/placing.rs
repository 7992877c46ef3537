//! Writing and reading below a folder that commands can write. One may have left a link on the way,
//! to have the worker touch a file that the command cannot.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use rustix::fs::{AtFlags, Mode, OFlags, openat, renameat, unlinkat};

/// A file's name in a folder that is held open, so that a command which is running cannot change
/// where it leads.
pub(super) struct Place {
    folder: File,
    name: OsString,
}

/// Makes real folders down to `path`, removes whatever is there, and returns the whole path.
pub(super) fn clear_place(top: &Path, path: &Path) -> io::Result<PathBuf> {
    let mut place = top.to_owned();
    for part in path.parent().into_iter().flatten() {
        place.push(part);
        if !place.symlink_metadata().is_ok_and(|it| it.is_dir()) {
            fs::remove_file(&place).ok();
            fs::create_dir(&place)?;
        }
    }
    let place = top.join(path);
    crate::remove_all(&place).ok();
    Ok(place)
}

pub(super) fn write(top: &Path, path: &Path, bytes: &[u8], mode: u32) -> io::Result<()> {
    let place = clear_place(top, path)?;
    File::options().write(true).create_new(true).mode(mode).open(place)?.write_all(bytes)
}

impl Place {
    pub fn of(path: &Path) -> io::Result<Self> {
        let name = path.file_name().ok_or(io::ErrorKind::InvalidFilename)?.into();
        Ok(Self { folder: File::open(path.with_file_name(""))?, name })
    }

    /// The start of the file. It follows no link, and does not wait for a pipe.
    pub fn read(&self, limit: u64) -> io::Result<Vec<u8>> {
        let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
        let file = File::from(openat(&self.folder, &self.name, flags, Mode::empty())?);
        let mut bytes = Vec::new();
        file.take(limit).read_to_end(&mut bytes).map(|_| bytes)
    }

    /// Puts a private file there, whole or not at all.
    pub fn replace(&self, bytes: &[u8]) -> io::Result<()> {
        let draft = Path::new(&self.name).with_extension("gateraft-draft");
        let remove_draft = || unlinkat(&self.folder, &draft, AtFlags::empty()).ok();
        remove_draft();
        let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
        let mut file = File::from(openat(&self.folder, &draft, flags, Mode::RUSR | Mode::WUSR)?);
        let rename = || Ok(renameat(&self.folder, &draft, &self.folder, &self.name)?);
        let placed = file.write_all(bytes).and_then(|()| file.sync_all()).and_then(|()| rename());
        remove_draft();
        placed
    }
}
