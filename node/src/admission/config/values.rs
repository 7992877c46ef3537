//! Checks the kinds of value that occur in several tables of a config.

use gateraft_proto::v1 as pb;
use gateraft_statemachine::{Invalid, Labels};

use crate::admission::{check_labels, limits};
use crate::convert;

pub(super) fn check_shell_command(field: &str, command: &str) -> Result<(), Invalid> {
    Invalid::unless_filled(field, command, limits::COMMAND_BYTES)
}

pub(super) fn check_list(field: &str, items: &[String]) -> Result<(), Invalid> {
    Invalid::unless_counted(field, items.len(), "entries", 0..=limits::LIST_ENTRIES)?;
    let mut items = items.iter().enumerate();
    items.try_for_each(|(index, item)| check_shell_command(&format!("{field}.{index}"), item))
}

/// Checks a list of arguments. Unlike an entry of other lists, an argument may be empty.
pub(super) fn check_args(args: &[String]) -> Result<(), Invalid> {
    check_list("args", &Vec::from_iter(args.iter().map(|arg| format!("-{arg}"))))
}

pub(super) fn admit_labels(field: &str, names: Vec<String>) -> Result<Labels, Invalid> {
    let labels = convert::labels(&names, field)?;
    check_labels(field, &labels).map(|()| labels)
}

pub(super) fn admit_timeout(
    field: &str,
    ms: &mut Option<u64>,
    default: u64,
) -> Result<(), Invalid> {
    if (1..=limits::TIMEOUT_MS).contains(ms.get_or_insert(default)) {
        return Ok(());
    }
    Err(Invalid::new(field, "must be above zero and at most 7 days"))
}

pub(super) fn admit_access(access: &mut Option<pb::Access>) -> Result<(), Invalid> {
    let pass_env = &access.get_or_insert_default().pass_env;
    check_list("pass_env", pass_env)?;
    for (index, pattern) in pass_env.iter().enumerate() {
        let name = pattern.strip_suffix('*').unwrap_or(pattern);
        let is_plain = |c: char| c.is_ascii_alphanumeric() || c == '_';
        let cause = if name.is_empty() || !name.chars().all(is_plain) {
            // The entry may be NAME=VALUE with a secret, so the message does not repeat it.
            "takes names, such as \"NPM_TOKEN\" or \"AWS_*\"; their values come from the worker"
        } else if name.starts_with("GATERAFT_") {
            "the worker's own GATERAFT_ variables are never passed on"
        } else {
            continue;
        };
        return Err(Invalid::new(format!("pass_env.{index}"), cause));
    }
    Ok(())
}
