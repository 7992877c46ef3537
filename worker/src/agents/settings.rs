//! Looking up how the worker's account has set up an agent's tool.

use std::collections::HashMap;
use std::ffi::OsString;
use std::path::Path;

/// A set of environment variables.
#[derive(Default)]
pub(crate) struct Environment(HashMap<String, OsString>);

impl FromIterator<(String, OsString)> for Environment {
    /// An empty variable counts as not set.
    fn from_iter<T: IntoIterator<Item = (String, OsString)>>(variables: T) -> Self {
        Self(variables.into_iter().filter(|(_, value)| !value.is_empty()).collect())
    }
}

impl Environment {
    pub(super) fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name)?.to_str()
    }

    pub(super) fn names(&self) -> impl Iterator<Item = &str> {
        self.0.keys().map(String::as_str)
    }

    pub(super) fn path(&self, name: &str) -> Option<&Path> {
        self.0.get(name).map(Path::new)
    }

    /// The text of a tool's settings file, which is empty if there is none. The file is in the
    /// folder that `variable` names, or else in the folder `in_home` of the account's home.
    pub(super) fn settings(&self, variable: &str, in_home: &str, file: &str) -> String {
        let usual = self.path("HOME").map(|home| home.join(in_home));
        let folder = self.path(variable).map(Into::into).or(usual);
        folder
            .and_then(|folder| std::fs::read_to_string(folder.join(file)).ok())
            .unwrap_or_default()
    }
}
