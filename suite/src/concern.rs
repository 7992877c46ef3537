//! Concerns, and how findings are gathered into one for each kind and file.

use std::collections::{BTreeMap, BTreeSet};

use crate::text::cut;

const NAMES_SHOWN: usize = 3;
const MAX_NAME_BYTES: usize = 80;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum ConcernKind {
    TestRemoved,
    TestSkipped,
    TestWeakened,
    ExpectationChanged,
    TestSettings,
    Config,
}

impl ConcernKind {
    /// Its name in the API.
    pub fn name(self) -> &'static str {
        match self {
            Self::TestRemoved => "test_removed",
            Self::TestSkipped => "test_skipped",
            Self::TestWeakened => "test_weakened",
            Self::ExpectationChanged => "expectation_changed",
            Self::TestSettings => "test_settings",
            Self::Config => "config",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Concern {
    pub kind: ConcernKind,
    pub file: String,
    pub message: String,
}

/// For each kind and file: what happened, and to which tests or settings.
#[derive(Default)]
pub(crate) struct Findings(BTreeMap<(ConcernKind, String), Names>);

type Names = BTreeMap<&'static str, BTreeSet<String>>;

impl Findings {
    /// Records a finding. `what` begins a sentence that the names end. An empty name is left out.
    pub fn add(&mut self, kind: ConcernKind, file: &str, what: &'static str, name: &str) {
        let names = self.0.entry((kind, file.to_owned())).or_default().entry(what).or_default();
        if !name.is_empty() {
            names.insert(cut(name, MAX_NAME_BYTES).replace(char::is_control, " "));
        }
    }

    /// The files whose tests lose something.
    pub fn test_files(&self) -> impl Iterator<Item = &str> {
        let keys = self.0.keys().filter(|(kind, _)| *kind < ConcernKind::TestSettings);
        keys.map(|(_, file)| &**file)
    }

    pub fn files(&self) -> impl Iterator<Item = &str> {
        self.0.keys().map(|(_, file)| &**file)
    }

    pub fn concerns(&self) -> Vec<Concern> {
        let concern = |((kind, file), found): (&(ConcernKind, String), &Names)| {
            let sentences: Vec<_> = found.iter().map(|(what, it)| sentence(what, it)).collect();
            Concern { kind: *kind, file: file.clone(), message: sentences.join(" ") }
        };
        self.0.iter().map(concern).collect()
    }
}

fn sentence(what: &str, names: &BTreeSet<String>) -> String {
    let shown: Vec<_> = names.iter().take(NAMES_SHOWN).map(|it| format!("`{it}`")).collect();
    match names.len() - shown.len() {
        _ if names.is_empty() => format!("{what}."),
        0 => format!("{what}: {}.", shown.join(", ")),
        more => format!("{what}: {} and {more} more.", shown.join(", ")),
    }
}
