//! Where the `steps` and `caches` of a worker are: in its work folder, unless Landlock rules that out.
//!
//! Tools look for their settings in every folder above the one that they run in. Landlock lets them see
//! that such a file exists, and Cargo and others then fail when they cannot read it. So below a home
//! folder or a checkout, both move to a folder of the account's own in `/var/tmp`.

use std::fs::{self, DirBuilder, File};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, symlink};
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use anyhow::{Result, ensure};
use rustix::fs::{StatVfsMountFlags, statvfs};
use rustix::process::geteuid;

use super::listing::paths_in;
use super::removal::remove_folder;

const ELSEWHERE: &str = "/var/tmp";
/// What tools look for above them, besides hidden files.
const SETTINGS: &str = ".cargo .config .git Cargo.toml conftest.py go.mod go.work mise.toml \
    node_modules package.json pnpm-workspace.yaml pyproject.toml pytest.ini ruff.toml rust-toolchain \
    rust-toolchain.toml rustfmt.toml setup.cfg tox.ini tsconfig.json uv.toml yarn.lock";
/// How the hidden files start that no tool looks for.
const HARMLESS: [&str; 5] = [".autorelabel", ".bash", ".dockerenv", ".profile", ".updated"];
/// The link in a moved folder that leads to its work folder.
const OWNER: &str = "work-folder";

/// The folder that holds a worker's `steps` and `caches`.
pub(crate) enum StepFolders {
    InWorkFolder(PathBuf),
    /// The lock is on the moved folder, and shows other workers that it is in use.
    Moved {
        work_folder: PathBuf,
        _lock: File,
    },
}

impl StepFolders {
    pub fn choose(work_folder: &Path, has_landlock: bool) -> Self {
        if is_ours() {
            // It may take long, and in `dev` the replica would wait for it too.
            std::thread::spawn(remove_abandoned);
        }
        if has_landlock && work_folder.ancestors().any(has_settings) {
            match make_moved_folder(work_folder).and_then(|()| lock(&moved_from(work_folder))) {
                Ok(_lock) => return Self::Moved { work_folder: work_folder.into(), _lock },
                Err(error) => tracing::warn!(
                    "tools may fail on the settings in the folders above the work folder, since \
                     worktrees cannot be kept in {ELSEWHERE}: {error:#}"
                ),
            }
        }
        Self::InWorkFolder(work_folder.into())
    }

    /// The folder that has `steps` and `caches`.
    pub fn path(&self) -> PathBuf {
        match self {
            Self::InWorkFolder(folder) => folder.clone(),
            Self::Moved { work_folder, .. } => moved_from(work_folder),
        }
    }

    /// Makes the folder if it is missing, as it is after the system has cleaned up.
    pub fn prepare(&self) -> Result<()> {
        match self {
            Self::InWorkFolder(_) => Ok(()),
            Self::Moved { work_folder, .. } => make_moved_folder(work_folder),
        }
    }
}

/// A folder for a command's temporary files, which goes when this is dropped. Its path is short,
/// since that of a Unix socket may have only 107 bytes.
pub(crate) struct ShortFolder {
    path: PathBuf,
    _lock: File,
}

impl ShortFolder {
    /// If the worker is killed, a later start removes it once the folder `owner` has gone.
    pub fn create(owner: &Path) -> Result<Self> {
        let path = moved_from(owner);
        if is_ours() {
            remove_folder(&path);
        }
        make_moved_folder(owner)?;
        Ok(Self { _lock: lock(&path)?, path })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }
}

impl Drop for ShortFolder {
    fn drop(&mut self) {
        static COUNT: AtomicU64 = AtomicU64::new(0);
        let bin = self.path.with_extension(COUNT.fetch_add(1, Relaxed).to_string());
        if fs::rename(&self.path, &bin).is_ok() {
            std::thread::spawn(move || remove_folder(&bin));
        }
    }
}

fn make_moved_folder(work_folder: &Path) -> Result<()> {
    let is_noexec = statvfs(ELSEWHERE)?.f_flag.contains(StatVfsMountFlags::NOEXEC);
    ensure!(!is_noexec, "no program can run from there");
    DirBuilder::new().recursive(true).mode(0o700).create(accounts_folder())?;
    ensure!(is_ours(), "{} is not this account's alone", accounts_folder().display());
    fs::create_dir_all(moved_from(work_folder))?;
    symlink(work_folder, moved_from(work_folder).join(OWNER)).ok();
    Ok(())
}

fn lock(folder: &Path) -> Result<File> {
    let file = File::open(folder)?;
    file.try_lock()?;
    Ok(file)
}

/// Each `steps` that a worker with this work folder may have used.
pub(crate) fn all_steps(work_folder: &Path) -> Vec<PathBuf> {
    let moved = is_ours().then(|| moved_from(work_folder));
    moved.into_iter().chain([work_folder.into()]).map(|folder| folder.join("steps")).collect()
}

/// The folder that has the moved folders of all the account's workers.
pub(crate) fn accounts_folder() -> PathBuf {
    let elsewhere = Path::new(ELSEWHERE).canonicalize().unwrap_or(ELSEWHERE.into());
    elsewhere.join(format!("gateraft-{}", geteuid().as_raw()))
}

fn moved_from(work_folder: &Path) -> PathBuf {
    let hash = xxhash_rust::xxh3::xxh3_64(work_folder.as_os_str().as_bytes());
    accounts_folder().join(format!("{:012x}", hash >> 16))
}

/// Whether the account's folder is really its own. Anyone could have made one of that name.
fn is_ours() -> bool {
    let found = accounts_folder().symlink_metadata();
    found.is_ok_and(|it| it.is_dir() && it.uid() == geteuid().as_raw() && it.mode() & 0o077 == 0)
}

fn has_settings(folder: &Path) -> bool {
    fs::read_dir(folder).into_iter().flatten().flatten().any(|entry| {
        let name = entry.file_name().to_string_lossy().into_owned();
        let is_hidden = name.starts_with('.') && !HARMLESS.iter().any(|it| name.starts_with(it));
        is_hidden && entry.path().is_file() || SETTINGS.split(' ').any(|known| known == name)
    })
}

/// Removes the moved folders whose work folder has been deleted. One in use is kept, since its worker
/// may see other folders than this one does.
fn remove_abandoned() {
    for folder in paths_in(&accounts_folder()) {
        let owner = folder.join(OWNER);
        let is_abandoned = owner.is_symlink() && owner.try_exists().is_ok_and(|exists| !exists);
        if is_abandoned && let Ok(_lock) = lock(&folder) {
            remove_folder(&folder);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_folder_has_settings_if_a_tool_below_it_would_look_at_one_of_its_entries() {
        for (file, expected) in [
            (".config/mise/config.toml", true),
            (".npmrc", true),
            ("pyproject.toml", true),
            (".bashrc", false),
            (".local/share/notes", false),
        ] {
            let folder = tempfile::tempdir().unwrap();
            let path = folder.path().join(file);
            fs::create_dir_all(path.parent().unwrap()).and(fs::write(&path, "")).unwrap();
            assert_eq!(has_settings(folder.path()), expected, "{file}");
        }
    }
}
