//! The account that runs the worker, as its variables describe it.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::{env, fs};

#[derive(Clone, Default)]
pub struct Account(BTreeMap<String, OsString>);

impl<N: Into<String>, V: Into<OsString>> FromIterator<(N, V)> for Account {
    /// An empty variable counts as not set.
    fn from_iter<T: IntoIterator<Item = (N, V)>>(variables: T) -> Self {
        let variables = variables.into_iter().map(|(name, value)| (name.into(), value.into()));
        Self(variables.filter(|(_, value): &(_, OsString)| !value.is_empty()).collect())
    }
}

impl Account {
    pub fn home(&self) -> Option<PathBuf> {
        self.path("HOME")
    }

    /// The absolute path in a variable.
    pub fn path(&self, variable: &str) -> Option<PathBuf> {
        self.0.get(variable).map(PathBuf::from).filter(|path| path.is_absolute())
    }

    /// The path in a variable, or else the usual one in the home folder.
    pub fn path_or(&self, variable: &str, in_home: &str) -> Option<PathBuf> {
        self.path(variable).or_else(|| self.in_home(in_home))
    }

    pub(crate) fn in_home(&self, path: &str) -> Option<PathBuf> {
        Some(self.home()?.join(path))
    }

    pub(crate) fn in_config(&self, path: &str) -> Option<PathBuf> {
        Some(self.path_or("XDG_CONFIG_HOME", ".config")?.join(path))
    }

    pub(crate) fn text(&self, variable: &str) -> Option<&str> {
        self.0.get(variable)?.to_str()
    }

    pub(crate) fn texts(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().filter_map(|(name, value)| Some((name.as_str(), value.to_str()?)))
    }

    /// The entries of `PATH`.
    pub(crate) fn program_folders(&self) -> Vec<PathBuf> {
        self.0.get("PATH").map(|path| env::split_paths(path).collect()).unwrap_or_default()
    }

    /// The file of a program on the `PATH`.
    pub fn program(&self, name: &str) -> Option<PathBuf> {
        let files = self.program_folders().into_iter().map(|folder| folder.join(name));
        files.into_iter().find(|file| file.is_absolute() && file.is_file())
    }
}

/// The paths in a folder, in order. One that cannot be listed has none.
pub(crate) fn entries(folder: &Path) -> Vec<PathBuf> {
    let listed = fs::read_dir(folder).into_iter().flatten().flatten();
    let mut paths: Vec<_> = listed.map(|entry| entry.path()).collect();
    paths.sort();
    paths
}

/// The last part of a path, or nothing if that is not text.
pub(crate) fn name_of(path: &Path) -> &str {
    path.file_name().and_then(|name| name.to_str()).unwrap_or_default()
}
