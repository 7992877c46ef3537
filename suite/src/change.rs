//! A change, and all that can be asked of it.

use crate::compare::{self, Summary};
use crate::concern::{Concern, Findings};
use crate::file::{ChangedFile, File, MAX_PARSED_BYTES};
use crate::run::{Test, source_names};
use crate::{paths, settings};

pub struct Change {
    /// They are sorted by path.
    pub(crate) files: Vec<File>,
    pub(crate) findings: Findings,
    pub(crate) summary: Summary,
    inputs: Vec<(String, Inputs)>,
}

/// What a command reads beside the files.
#[derive(Clone, Copy, Debug, Default)]
pub struct Inputs {
    /// The commits themselves, such as their messages.
    pub commits: bool,
    /// What differs from the base.
    pub diff: bool,
    pub task_id: bool,
}

impl Change {
    /// Reads a change from its files. `commands` are those of the project's checks and `setup`.
    /// `read_base` gives a file of the base that the change leaves alone, such as the Makefile.
    pub fn new(
        mut files: Vec<ChangedFile>,
        commands: &[String],
        read_base: &mut dyn FnMut(&str) -> Option<Vec<u8>>,
    ) -> Self {
        files.sort_by(|a, b| a.path.cmp(&b.path));
        let mut budget = MAX_PARSED_BYTES;
        let files: Vec<_> = files.into_iter().map(|it| File::read(it, &mut budget)).collect();
        let mut findings = Findings::default();
        let summary = compare::compare(&files, &mut findings);
        settings::judge(&files, commands, read_base, &mut findings);
        let inputs =
            commands.iter().map(|it| (it.clone(), settings::inputs(&files, it, read_base)));
        Self { inputs: inputs.collect(), files, findings, summary }
    }

    /// What this one of the project's commands, or a script that it names, reads.
    pub fn inputs(&self, command: &str) -> Inputs {
        self.inputs.iter().find(|(it, _)| it == command).map(|it| it.1).unwrap_or_default()
    }

    /// What the files alone show.
    pub fn concerns(&self) -> Vec<Concern> {
        self.findings.concerns()
    }

    /// Whether the change adds or alters the test with this id.
    pub fn touches(&self, id: &str, test: &Test) -> bool {
        let written = test.file.as_deref().filter(|it| paths::language(it).is_some());
        let is_its_file = |path: &String| written.is_none_or(|it| is_same_file(path, it));
        let mut touched = source_names(id).filter_map(|it| self.summary.touched.get(it));
        if touched.any(|files| files.iter().any(is_its_file)) {
            return true;
        }
        // A test whose name is made as it runs is known only by its file.
        !source_names(id).any(|it| self.summary.fates.contains_key(it))
            && test
                .file
                .as_deref()
                .and_then(|it| self.changed_file(it))
                .is_some_and(File::is_among_tests)
    }

    /// The changed file that a runner calls `written`.
    pub(crate) fn changed_file(&self, written: &str) -> Option<&File> {
        let exact = self
            .files
            .binary_search_by(|it| (*it.path).cmp(written))
            .ok()
            .map(|at| &self.files[at]);
        exact.or_else(|| self.files.iter().take(2000).find(|it| is_same_file(&it.path, written)))
    }
}

/// Whether a path that a runner has written means this file. A runner may write a path from a
/// subfolder, or from the root of the machine.
fn is_same_file(path: &str, written: &str) -> bool {
    let ends_with = |long: &str, short: &str| {
        long.strip_suffix(short).is_some_and(|it| it.is_empty() || it.ends_with('/'))
    };
    ends_with(path, written.trim_start_matches("./"))
        || (written.starts_with('/') && ends_with(written, path))
}
