//! What a run of tests shows, and the names in a test's id.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::text::cut;

/// The most tests that one run names. Further ones are only counted.
pub(crate) const MAX_TESTS: usize = 200_000;
pub(crate) const MAX_ID_BYTES: usize = 400;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Outcome {
    Passed,
    Failed,
    /// It did not run, or was expected to fail.
    Skipped,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Test {
    pub outcome: Outcome,
    /// As the runner wrote it, so it may start at a subfolder.
    pub file: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Counts {
    pub passed: u32,
    pub failed: u32,
    pub skipped: u32,
}

/// What one run of a command says of its tests.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct TestRun {
    /// The tests that it names, by an id that is the same in each run. It may name only some.
    pub tests: BTreeMap<String, Test>,
    /// `None` if it shows no sign of a test runner.
    pub counts: Option<Counts>,
}

impl Counts {
    pub(crate) fn add(&mut self, outcome: Outcome, number: u32) {
        let count = match outcome {
            Outcome::Passed => &mut self.passed,
            Outcome::Failed => &mut self.failed,
            Outcome::Skipped => &mut self.skipped,
        };
        *count = count.saturating_add(number);
    }

    pub(crate) fn ran(self) -> u32 {
        self.passed.saturating_add(self.failed)
    }
}

impl TestRun {
    /// The run of a report that lists every test. Of two with one id, the worse counts.
    pub fn of_report(tests: Vec<(String, Test)>) -> Self {
        let mut run = Self { counts: Some(Counts::default()), ..Self::default() };
        for (id, test) in tests {
            run.count(test.outcome, 1);
            run.name(&id, test.outcome, test.file.as_deref());
        }
        run
    }

    pub fn failed(&self) -> impl Iterator<Item = &str> {
        self.tests.iter().filter(|(_, it)| it.outcome == Outcome::Failed).map(|(id, _)| &**id)
    }

    /// How many tests ran here and not on the base, and how many the other way round. `None` unless both
    /// runs show a test runner.
    pub fn added_and_removed(&self, base: &Self) -> Option<[u32; 2]> {
        let (own, theirs) = (self.counts?.ran(), base.counts?.ran());
        let (own_ids, their_ids) = (self.ids_that_ran(), base.ids_that_ran());
        // With some tests unnamed, only the totals can be compared.
        Some(match own_ids.len() == own as usize && their_ids.len() == theirs as usize {
            true => [own_ids.difference(&their_ids), their_ids.difference(&own_ids)]
                .map(|it| it.count() as u32),
            false => [own.saturating_sub(theirs), theirs.saturating_sub(own)],
        })
    }

    fn ids_that_ran(&self) -> BTreeSet<&str> {
        self.tests
            .iter()
            .filter(|(_, it)| it.outcome != Outcome::Skipped)
            .map(|(id, _)| &**id)
            .collect()
    }

    pub(crate) fn count(&mut self, outcome: Outcome, number: u32) {
        self.counts.get_or_insert_default().add(outcome, number);
    }

    /// Records a test without counting it. A failure outweighs a skip, and a skip a pass.
    pub(crate) fn name(&mut self, id: &str, outcome: Outcome, file: Option<&str>) {
        let id = cut(id, MAX_ID_BYTES);
        if let Some(known) = self.tests.get_mut(id) {
            if known.outcome == Outcome::Passed || outcome == Outcome::Failed {
                known.outcome = outcome;
            }
        } else if self.tests.len() < MAX_TESTS && !id.is_empty() {
            let file = file.map(|it| cut(it, MAX_ID_BYTES).to_owned());
            self.tests.insert(id.to_owned(), Test { outcome, file });
        }
    }
}

/// The name that a person would call the test with this id by, such as `test_vat`.
/// It leaves out the case of a parametrised test, and the subtest of a Go test.
pub fn short_name(id: &str) -> &str {
    let whole = without_case(id);
    let name = if let Some((_, title)) = whole.rsplit_once(" > ") {
        title
    } else if let Some(name) = go_function(whole) {
        name
    } else if let Some((_, name)) = whole.rsplit_once("::") {
        name
    } else if whole.contains([' ', '/']) || crate::paths::language(whole).is_some() {
        whole
    } else {
        whole.rsplit('.').next().unwrap_or(whole)
    };
    if name.is_empty() { id } else { name }
}

/// The names that the test with this id may have in its source file, the likeliest first.
pub(crate) fn source_names(id: &str) -> impl Iterator<Item = &str> {
    let whole = without_case(id);
    let title = id.rsplit(" > ").next().unwrap_or(id);
    let after_dots = whole.match_indices('.').take(8).map(move |(at, _)| &whole[at + 1..]);
    // A macro such as rstest makes a module of the function, with a test for each case.
    let module = whole.rsplit("::").nth(1).filter(|_| !whole.contains(".py"));
    [title, short_name(id), whole].into_iter().chain(after_dots).chain(module)
}

fn without_case(id: &str) -> &str {
    let id = match id.rsplit_once(" #") {
        Some((rest, number)) if number.parse::<u32>().is_ok() => rest,
        _ => id,
    };
    match id.find('[') {
        Some(at) if at > 0 && id.ends_with(']') => id[..at].trim_end(),
        _ => id,
    }
}

fn go_function(id: &str) -> Option<&str> {
    let marks = ["::Test", ".Test", "::Example", "::Fuzz"];
    let at = marks.iter().find_map(|mark| id.find(mark))?;
    let (function, _) = id[at..].trim_start_matches([':', '.']).split_once('/')?;
    Some(function)
}
