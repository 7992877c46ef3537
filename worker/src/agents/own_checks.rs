//! The script with which a dev agent runs the gates' commands itself, before it hands its work in.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::Result;
use gateraft_proto::v1::DevStep;

/// `check GATE NAME COMMAND` runs one check, unless the script's argument names neither it
/// nor its gate. With `--tidy` in its place, the files that the checks leave are removed, unless git
/// ignores them. That is for an agent that cannot remove them, and writes none of its own meanwhile.
const START: &str = r#"only=${1-} status=
reports=$(mktemp -d) || exit
trap 'rm -rf "$reports"' EXIT
untracked() { git -c core.quotePath=false ls-files --others --exclude-standard; }
[ "$only" != --tidy ] || { only=; untracked > "$reports/before" || rm "$reports/before"; }
check() {
    case $only in "" | "$1" | "$2" | "$1/$2") status=${status:-0} ;; *) return ;; esac
    printf '== %s/%s\n' "$1" "$2"
    rm -f "$reports/report.xml"
    GATERAFT_GATE=$1 GATERAFT_REPORT=$reports/report.xml sh -c "$3" sh < /dev/null && return
    printf '== %s/%s FAILED\n' "$1" "$2"
    status=1
}
"#;
const END: &str = r#"if [ -e "$reports/before" ]; then
    untracked | grep -vxFf "$reports/before" | while IFS= read -r file; do rm -rf -- "$file"; done
fi
[ -n "$status" ] || printf 'no check that is a command has the name %s\n' "$only" >&2
exit "${status:-2}"
"#;

/// Where the script is, in the folder that the agent shares with the worker. `None` if no check is
/// a command.
pub(crate) fn path(step: &DevStep, shared: &Path) -> Option<PathBuf> {
    let mut checks = step.briefing.iter().flat_map(|it| &it.gates).flat_map(|gate| &gate.checks);
    checks.any(|check| check.command().is_some()).then(|| shared.join("checks"))
}

/// The script's path as one word of a shell.
pub(super) fn command_line(path: &Path) -> String {
    let path = path.to_string_lossy();
    shlex::try_quote(&path).map_or_else(|_| path.to_string(), Into::into)
}

pub(super) fn write(step: &DevStep, path: &Path, checkout: &Path) -> Result<()> {
    let mut text = format!("#!/bin/sh\ncd {} || exit\n{START}", command_line(checkout));
    for gate in step.briefing.iter().flat_map(|briefing| &briefing.gates) {
        for (check, command) in gate.checks.iter().filter_map(|it| Some((it, it.command()?))) {
            text += &(shlex::try_join(["check", &gate.name, &check.name, command])? + "\n");
        }
    }
    fs::write(path, text + END)?;
    Ok(fs::set_permissions(path, fs::Permissions::from_mode(0o755))?)
}
