//! Admission: the leader's checks of input, before a command enters the log.
//!
//! The state machine trusts what it finds in the log. So a limit or a message here can change from
//! one version to the next, and replicas of both versions still reach the same state.

mod command;
mod config;
pub(crate) mod limits;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;
use std::fmt::Display;

use gateraft_proto::v1 as pb;
use gateraft_statemachine::{Invalid, Labels};

pub(crate) use self::command::{check_client_command, check_command};
pub(crate) use self::config::admit_project;
use crate::convert;

/// An error in a user's file: the key's path, such as `gate.1.check.0.run`, and what is wrong with
/// its value.
pub type KeyError = (String, String);

/// A function that checks the presets and built-in checks that a project names. It is passed in,
/// because only the worker's crate knows those.
pub type CheckTools = fn(&pb::Project) -> Result<(), KeyError>;

/// Checks a `gateraft.toml` as the leader would, apart from checks that depend on the cluster's state.
pub fn check_project(project: pb::Project, check_tools: CheckTools) -> Result<(), KeyError> {
    admit_project(project, check_tools).map(drop).map_err(|Invalid { field, cause }| (field, cause))
}

/// Checks a backlog file as the leader would, apart from checks that depend on the cluster's state.
pub fn check_backlog(request: pb::ImportTasksRequest) -> Result<(), KeyError> {
    let import = convert::import(request);
    let checked = import.and_then(|import| command::check_client_command(&import));
    checked.map_err(|Invalid { field, cause }| (field, cause))
}

fn check_labels(field: &str, labels: &Labels) -> Result<(), Invalid> {
    Invalid::unless_counted(field, labels.len(), "labels", 0..=limits::LABELS)
}

/// Fails if a name is used twice. `field` gives the path of the name at an index, for the error.
fn check_unique<T: Ord + Display + Copy>(
    names: impl IntoIterator<Item = T>,
    field: impl Fn(usize) -> String,
) -> Result<(), Invalid> {
    let mut seen = BTreeSet::new();
    match names.into_iter().enumerate().find(|(_, name)| !seen.insert(*name)) {
        Some((index, name)) => Err(Invalid::new(field(index), format!("\"{name}\" is used twice"))),
        None => Ok(()),
    }
}
