//! A step's own global git config, so that `git config --global` in a command ends with the step.

use std::env::var_os;
use std::fs;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

/// Writes the config, which starts by including that of the worker's account.
pub(crate) fn write(file: &Path) -> io::Result<()> {
    let mut text = b"[include]\n".to_vec();
    for path in workers_files() {
        text.extend(b"\tpath = \"");
        for byte in std::path::absolute(path)?.as_os_str().as_bytes() {
            match byte {
                b'\n' => text.extend(b"\\n"),
                b'"' | b'\\' => text.extend([b'\\', *byte]),
                _ => text.push(*byte),
            }
        }
        text.extend(b"\"\n");
    }
    fs::write(file, text)
}

/// The account's config files, in the order in which git reads them. git skips one that is missing.
fn workers_files() -> Vec<PathBuf> {
    let path = |name| var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    if var_os("GIT_CONFIG_GLOBAL").is_some() {
        return path("GIT_CONFIG_GLOBAL").into_iter().collect();
    }
    let home = path("HOME");
    let xdg = path("XDG_CONFIG_HOME").or_else(|| Some(home.as_ref()?.join(".config")));
    let files = [xdg.map(|xdg| xdg.join("git/config")), home.map(|home| home.join(".gitconfig"))];
    files.into_iter().flatten().collect()
}
