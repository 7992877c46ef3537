//! Removing a folder in which commands have been at work.

use std::fs::{self, Permissions};
use std::io::ErrorKind;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

/// Removes the folder. A failure costs only disk space, so it is logged and fails no step.
pub(crate) fn remove_folder(folder: &Path) {
    let removed = fs::remove_dir_all(folder).or_else(|_| {
        make_writable(folder);
        fs::remove_dir_all(folder)
    });
    if let Some(error) = removed.err().filter(|error| error.kind() != ErrorKind::NotFound) {
        tracing::warn!("cannot remove {}: {error}", folder.display());
    }
}

/// Makes every folder below this one writable. Tools such as Go make theirs read-only, and nothing
/// can be removed from those.
fn make_writable(folder: &Path) {
    let mut pending = vec![folder.to_owned()];
    while let Some(path) = pending.pop() {
        if path.symlink_metadata().is_ok_and(|metadata| metadata.is_dir()) {
            fs::set_permissions(&path, Permissions::from_mode(0o700)).ok();
            pending.extend(fs::read_dir(&path).into_iter().flatten().flatten().map(|e| e.path()));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// It looks at modes, since no mode keeps root from removing a folder.
    #[test]
    fn closed_folders_are_opened_but_not_through_a_link() {
        let root = tempfile::tempdir().unwrap();
        let [step, inner, outside] = ["step", "step/a/b", "outside"].map(|n| root.path().join(n));
        fs::create_dir_all(&inner).unwrap();
        fs::create_dir(&outside).unwrap();
        std::os::unix::fs::symlink(&outside, inner.join("link")).unwrap();
        for (folder, mode) in [(&inner, 0o555), (&step.join("a"), 0), (&outside, 0o555)] {
            fs::set_permissions(folder, Permissions::from_mode(mode)).unwrap();
        }

        make_writable(&step);

        let modes = [inner, outside].map(|f| f.metadata().unwrap().permissions().mode() & 0o777);
        assert_eq!(modes, [0o700, 0o555]);
    }
}
