//! Watches the files that decide which tests run, and what counts as a pass.
//!
//! | File | Its job |
//! |---|---|
//! | `keys` | The settings of test runners, in their own files and in manifests |
//! | `reach` | The targets and scripts that the checks' commands lead to |
//! | `commands` | Whether a list of commands comes to check less |
//! | `doctests` | Python's examples, which are tests only if the settings say so |

mod commands;
mod doctests;
mod keys;
mod reach;

use std::collections::BTreeSet;

use crate::Inputs;
use crate::concern::{ConcernKind, Findings};
use crate::file::File;
use crate::paths;
use crate::text::{Bag, decode, is_in};

const CONFIG: &str = "gateraft.toml";

pub type ReadBase<'a> = &'a mut dyn FnMut(&str) -> Option<Vec<u8>>;

/// The base's text of a file, whether or not the change alters it.
fn base_text(files: &[File], path: &str, read_base: ReadBase) -> Option<String> {
    match files.binary_search_by(|it| (*it.path).cmp(path)) {
        Ok(at) => files[at].before.as_ref()?.text.clone(),
        Err(_) => read_base(path).map(|it| decode(&it)),
    }
}

/// Adds a finding for each change to what decides which tests run. `files` are sorted by path.
pub fn judge(files: &[File], commands: &[String], read_base: ReadBase, findings: &mut Findings) {
    let instructions = instruction_files(&base_text(files, CONFIG, read_base).unwrap_or_default());

    for file in files {
        let mut report = |kind, what| findings.add(kind, &file.path, what, "");
        if paths::name(&file.path) == CONFIG {
            report(ConcernKind::Config, "The config of the gates is changed");
        } else if instructions.contains(&file.path) {
            report(ConcernKind::Config, "A reviewer's instructions are changed");
        } else if file.after.is_some() && takes_over_python(&file.path) {
            report(
                ConcernKind::TestSettings,
                "Python may load this file before the test runner, or in its place",
            );
        }
    }
    judge_keys(files, findings);
    reach::judge(files, commands, read_base, findings);
    doctests::judge(files, commands, read_base, findings);
}

/// What a command, or a script that it names, reads beside the files.
pub fn inputs(files: &[File], command: &str, read_base: ReadBase) -> Inputs {
    const COMMIT_READERS: [&str; 6] =
        ["git log", "git show", "git rev-list", "commitlint", "gitlint", "cz check"];
    let words = command.split(|it: char| it.is_whitespace() || ";&|()\"'".contains(it));
    let paths = words.filter(|it| it.contains(['.', '/'])).map(|it| it.trim_start_matches("./"));
    let scripts = paths.flat_map(|path| {
        let changed = files.binary_search_by(|it| (*it.path).cmp(path)).ok();
        let after = changed.and_then(|at| files[at].after.as_ref()?.text.clone());
        [base_text(files, path, read_base), after].into_iter().flatten()
    });
    let texts = Vec::from_iter(scripts.chain([command.into()]));
    let has = |word: &str| texts.iter().any(|text| text.contains(word));
    Inputs {
        commits: COMMIT_READERS.into_iter().any(has),
        diff: has("git diff "),
        task_id: has("GATERAFT_TASK"),
    }
}

fn judge_keys(files: &[File], findings: &mut Findings) {
    let added =
        files.iter().filter(|it| it.before.is_none()).map(|it| paths::stem(&it.path)).collect();
    let edits: Vec<_> = files
        .iter()
        .flat_map(|file| keys::altered(file, &added).into_iter().map(move |it| (file, it)))
        .collect();
    // A setting that only moves to another file in its folder is undone there.
    let mut undone: Bag<_> = edits
        .iter()
        .map(|(file, it)| (paths::folder(&file.path), it.name(), &it.values[1], &it.values[0]))
        .collect();
    for (file, edit) in edits.iter().filter(|it| it.1.matters) {
        let [before, after] = &edit.values;
        if before == after || !undone.take(&(paths::folder(&file.path), edit.name(), before, after))
        {
            let what = "The settings of the tests are changed";
            findings.add(ConcernKind::TestSettings, &file.path, what, &edit.key);
        }
    }
}

fn takes_over_python(path: &str) -> bool {
    is_in(paths::name(path), "sitecustomize.py usercustomize.py")
        || is_in(
            path,
            "pytest.py unittest.py pytest/__init__.py pytest/__main__.py \
            unittest/__init__.py unittest/__main__.py",
        )
}

fn instruction_files(config: &str) -> BTreeSet<String> {
    let mut found = BTreeSet::new();
    let mut values: Vec<_> =
        config.parse::<toml::Table>().map(toml::Value::Table).into_iter().collect();
    while let Some(value) = values.pop() {
        match value {
            toml::Value::Array(items) => values.extend(items),
            toml::Value::Table(table) => {
                let path = table.get("instructions_file").and_then(|it| it.as_str());
                found.extend(path.map(|it| paths::join("", it)));
                values.extend(table.into_iter().map(|it| it.1));
            }
            _ => {}
        }
    }
    found
}
