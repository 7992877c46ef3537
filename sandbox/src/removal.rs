//! Removing what commands have left, which may be nested to any depth and closed to its owner.

use std::path::Path;
use std::process::{Command, Stdio};
use std::{fs, io};

const REMOVE: [&str; 3] = ["rm", "-rf", "--"];
/// The command that makes a folder writable. Tools such as Go make their folders read-only, and
/// nothing can be removed from those.
const OPEN_UP: [&str; 4] = ["chmod", "-R", "--", "u+rwX"];

/// Removes the file, link or folder at this path, if there is one.
///
/// It runs `rm`, since the standard library's removal takes a stack frame and an open file for each
/// level, and aborts the program when the stack is used up.
pub fn remove_all(path: &Path) -> io::Result<()> {
    match path.symlink_metadata() {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        Ok(found) if found.is_dir() => run(&REMOVE, path).or_else(|_| {
            run(&OPEN_UP, path).ok();
            run(&REMOVE, path)
        }),
        _ => fs::remove_file(path),
    }
}

fn run(words: &[&str], path: &Path) -> io::Result<()> {
    let mut command = Command::new(words[0]);
    let status =
        command.args(&words[1..]).arg(path).stdin(Stdio::null()).stderr(Stdio::null()).status()?;
    status
        .success()
        .then_some(())
        .ok_or_else(|| io::Error::other(format!("{}: {status}", words[0])))
}

#[cfg(test)]
mod tests {
    use std::fs::Permissions;
    use std::os::unix::fs::PermissionsExt;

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

        run(&OPEN_UP, &step).unwrap();

        let modes = [&inner, &outside].map(|f| f.metadata().unwrap().permissions().mode() & 0o777);
        assert_eq!(modes, [0o755, 0o555]);
        remove_all(&step).unwrap();
        assert!(!step.exists() && outside.exists());
    }
}
