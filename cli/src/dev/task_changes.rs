//! Tells whether a file of a checkout's config holds a change that a task has made to it, and that has not landed.
//!
//! It compares changed lines, so it does not matter how they came into the file.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use crate::git;

/// Lines with the `+` or `-` that a diff puts before them.
pub type ChangedLines = BTreeSet<String>;

const PLAIN_DIFF: [&str; 5] =
    ["--unified=0", "--text", "--no-color", "--no-ext-diff", "--no-textconv"];
const TASK_REFS: [&str; 3] =
    ["--branches=gateraft/*", "--remotes=*/gateraft/*", "--glob=refs/gateraft/*"];

/// How the file differs from the base's.
pub fn in_file(top: &Path, file: &str, base: &str) -> ChangedLines {
    let on_base = format!("refs/heads/{base}:{file}");
    match git::run(
        top,
        &[&["--literal-pathspecs", "diff"][..], &PLAIN_DIFF[..], &[&on_base, "--", file]].concat(),
    ) {
        Ok(diff) => changed_lines(&diff),
        // The base has no such file.
        Err(_) => {
            let text = fs::read_to_string(top.join(file)).unwrap_or_default();
            changed_lines(&String::from_iter(text.lines().map(|line| format!("+{line}\n"))))
        }
    }
}

/// What tasks have changed in the file, in commits that the base does not have.
pub fn by_tasks(top: &Path, file: &str, base: &str) -> anyhow::Result<ChangedLines> {
    let (local, remote) = (format!("refs/heads/{base}"), format!("--remotes=*/{base}"));
    let log = [
        "--literal-pathspecs",
        "log",
        "--format=",
        "--patch",
        "--full-history",
        "--no-renames",
        "--ignore-missing",
    ];
    let not_landed = ["--not", &local, &remote, "--", file];
    let args = [&log[..], &PLAIN_DIFF, &TASK_REFS, &not_landed].concat();
    Ok(changed_lines(&git::run(top, &args)?))
}

fn changed_lines(diff: &str) -> ChangedLines {
    let is_header = |line: &str| line.starts_with("+++ ") || line.starts_with("--- ");
    let changed = diff.lines().map(str::trim_end).filter(|line| line.starts_with(['+', '-']));
    changed.filter(|line| line.len() > 1 && !is_header(line)).map(Into::into).collect()
}
