//! Writing and reading below a folder that commands can write. One may have left a link on the way,
//! to have the worker touch a file that the command cannot.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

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
    fs::remove_file(&place).or_else(|_| fs::remove_dir_all(&place)).ok();
    Ok(place)
}

pub(super) fn write(top: &Path, path: &Path, bytes: &[u8], mode: u32) -> io::Result<()> {
    let place = clear_place(top, path)?;
    File::options().write(true).create_new(true).mode(mode).open(place)?.write_all(bytes)
}

/// The start of a plain file that no link leads to.
pub(super) fn read(top: &Path, path: &Path, limit: u64) -> Option<Vec<u8>> {
    let place = top.canonicalize().ok()?.join(path);
    place.canonicalize().ok().filter(|real| *real == place && real.is_file())?;
    let mut bytes = Vec::new();
    File::open(place).ok()?.take(limit).read_to_end(&mut bytes).ok()?;
    Some(bytes)
}
