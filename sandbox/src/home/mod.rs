//! The home and temp folders that the commands of one worktree share, and the variables that point
//! their tools there.

pub(crate) mod loan;
mod placing;
mod python;
mod renewal;
mod versions;

use std::ffi::OsString;
use std::os::unix::fs::{DirBuilderExt, symlink};
use std::path::{Component, Path, PathBuf};
use std::{env, fs, io};

use crate::toolchains::{MANAGERS, pythons_of_uv};
use crate::{Account, Mirrors, Reach};

/// The folder in a step's cache that takes what package managers download.
const DOWNLOADS: &str = ".downloads";
/// Each variable that names a cache, and its folder among the downloads.
const CACHES: [(&str, &str); 6] = [
    ("XDG_CACHE_HOME", ""),
    ("CARGO_HOME", "cargo"),
    ("GOMODCACHE", "go-modules"),
    ("GOCACHE", "go-build"),
    ("npm_config_cache", "npm"),
    ("YARN_GLOBAL_FOLDER", "yarn-global"),
];

/// The home folder that confined commands get in place of the account's.
pub struct Home {
    path: PathBuf,
    /// The account's home, for which this one stands.
    of_account: Option<PathBuf>,
    temp: PathBuf,
    cache: PathBuf,
    variables: Vec<(String, OsString)>,
}

impl Home {
    /// Makes `home` in `folder`, and the folder `temp`. `cache` is the step's cache folder.
    pub fn create(
        folder: &Path,
        temp: PathBuf,
        cache: &Path,
        account: &Account,
        mirrors: &Mirrors,
    ) -> io::Result<Self> {
        let path = folder.join("home");
        [&path, &temp].iter().try_for_each(|it| fs::DirBuilder::new().mode(0o700).create(it))?;
        let (cache, of_account) = (cache.into(), account.home());
        let mut home = Self { path, of_account, temp, cache, variables: Vec::new() };
        for (file, text) in &mirrors.files {
            home.write(file, text.as_bytes())?;
        }
        for (file, text) in versions::files(account) {
            home.write(file, text.as_bytes())?;
        }
        mirrors.variables.iter().for_each(|(name, value)| home.set(name, value));
        home.set("HOME", home.path.clone());
        home.set("TMPDIR", home.temp.clone());
        // These two would use `/tmp`, and Java the account's home, whatever the usual variables say.
        home.set("CLAUDE_CODE_TMPDIR", home.temp.clone());
        let (path, temp) = (home.path.display(), home.temp.display());
        home.set(
            "JAVA_TOOL_OPTIONS",
            format!("\"-Duser.home={path}\" \"-Djava.io.tmpdir={temp}\""),
        );
        home.set("GOPATH", home.path.join("go"));
        home.set("npm_config_prefix", home.path.join(".local"));
        let downloads = home.cache.join(DOWNLOADS);
        CACHES.iter().for_each(|(name, folder)| home.set(name, downloads.join(folder)));
        // A version manager would look for its tools in the new home.
        for (name, usual) in MANAGERS {
            account
                .path_or(name, usual)
                .filter(|root| root.is_dir())
                .inspect(|it| home.set(name, it));
        }
        if rustix::process::geteuid().is_root() {
            // As root, tar would fail when it may not give files their owners.
            home.set("TAR_OPTIONS", "--no-same-owner");
        }

        let mut programs = Vec::from_iter(python::set_up(&mut home, account)?);
        programs.extend([".local/bin", "go/bin"].map(|folder| home.path.join(folder)));
        programs.push(downloads.join("cargo/bin"));
        let active = account.path("VIRTUAL_ENV").map(|environment| environment.join("bin"));
        let others = account.program_folders().into_iter().filter(|it| Some(it) != active.as_ref());
        let programs = programs.into_iter().chain(others).chain(pythons_of_uv(account));
        home.set("PATH", env::join_paths(programs).map_err(io::Error::other)?);
        Ok(home)
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The variables of a command, which replace the worker's own.
    pub fn variables(&self) -> &[(String, OsString)] {
        &self.variables
    }

    /// Lets a command write the two folders.
    pub fn admit(&self, reach: &mut Reach) {
        [&self.path, &self.temp].iter().for_each(|folder| reach.allow_write(folder));
        reach.homes = self.of_account.clone().map(|of_account| [self.path.clone(), of_account]);
    }

    /// Gets ready for a command. No command may be running.
    pub fn prepare(&self) -> io::Result<()> {
        // Cargo keeps its settings among its downloads, and the cache may have been replaced.
        let settings = self.path.join(".cargo/config.toml");
        if settings.symlink_metadata().is_ok() {
            let link = Path::new(DOWNLOADS).join("cargo/config.toml");
            symlink(settings, placing::clear_place(&self.cache, &link)?)?;
        }
        Ok(())
    }

    /// Writes a file in the home folder, whatever a command has put in its way. No command may be
    /// running.
    pub fn write(&self, file: impl AsRef<Path>, bytes: &[u8]) -> io::Result<()> {
        placing::write(&self.path, file.as_ref(), bytes, 0o600)
    }

    /// Links a path of the account's home at the same place in this one, where a tool looks for it.
    /// It does nothing if the path is elsewhere, or if the place is taken.
    pub fn link_to(&self, path: &Path, account: &Account) -> io::Result<()> {
        let inside = account.home().and_then(|home| path.strip_prefix(home).ok());
        let is_plain =
            |inside: &&Path| inside.components().all(|it| matches!(it, Component::Normal(_)));
        match inside.filter(is_plain).filter(|inside| !self.path.join(inside).exists()) {
            Some(inside) => symlink(path, placing::clear_place(&self.path, inside)?),
            None => Ok(()),
        }
    }

    fn set(&mut self, name: &str, value: impl Into<OsString>) {
        self.variables.push((name.into(), value.into()));
    }
}
