//! Keeping a replica's or a worker's folder from other accounts.

use std::fs::{self, DirBuilder, Permissions};
use std::io;
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::Path;

/// Makes the folder if it is missing, and takes all rights of other accounts from those of its
/// entries that are named in `own`.
///
/// The folder itself loses them too if it holds nothing else. So a folder that has other uses, such
/// as `/tmp`, or that is another account's, such as a mounted volume, stays as it is.
pub fn make_private(folder: &Path, own: &[&str]) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
    let mut has_other_uses = folder.metadata()?.permissions().mode() & STICKY != 0;
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        match own.iter().any(|name| entry.file_name() == *name) {
            true => close(&entry.path())?,
            false => has_other_uses |= entry.file_name() != "lost+found",
        }
    }
    if has_other_uses { Ok(()) } else { close(folder) }
}

const STICKY: u32 = 0o1000;
const OF_OTHERS: u32 = 0o077;

/// Takes the rights of other accounts from a file or folder, if it is this account's.
fn close(path: &Path) -> io::Result<()> {
    let mode = path.metadata()?.permissions().mode();
    if mode & OF_OTHERS == 0 {
        return Ok(());
    }
    match fs::set_permissions(path, Permissions::from_mode(mode & !OF_OTHERS)) {
        Err(error) if error.kind() == io::ErrorKind::PermissionDenied => Ok(()),
        changed => changed,
    }
}
