//! What a run comes to, in the form in which it is kept and compared with another.

use std::collections::BTreeSet;
use std::sync::LazyLock;
use std::time::Duration;

use gateraft_proto::report_limits::{FAILURE_BYTES, FAILURES};
use gateraft_proto::v1::{Check, CheckOutcome, CheckResult, CheckRun, TestCounts};
use gateraft_suite::Counts;
use regex::Regex;

use super::keys::hash;
use crate::ToolRun;
use crate::output::excerpt::tells_of_trouble;

pub(super) fn to_check_run(
    check: &Check,
    key: Option<String>,
    run: &ToolRun,
    time: Duration,
) -> CheckRun {
    let outcome = if run.has_passed() { CheckOutcome::Passed } else { CheckOutcome::Failed };
    let mut failures = failed_tests(run);
    let names_tests = !failures.is_empty();
    let mut findings = run.findings.clone();
    if let Some(first) = findings.first_mut().filter(|_| names_tests) {
        first.message.insert_str(0, &format!("Failed: {}\n", listed(&failures)));
    }
    if !names_tests && !run.has_passed() {
        failures =
            run.output.lines().filter(|line| tells_of_trouble(line)).map(normalize_line).collect();
        failures.insert(format!("status {}", run.status));
    }
    let counts = |Counts { passed, failed, skipped }| TestCounts { passed, failed, skipped };
    CheckRun {
        result: Some(CheckResult {
            name: check.name.clone(),
            outcome: outcome.into(),
            duration_ms: time.as_millis() as u64,
            tests: run.tests.counts.map(counts),
            key,
            ..CheckResult::default()
        }),
        findings,
        concerns: Vec::new(),
        failures: fit(failures),
        names_tests,
        leaves_files: run.leaves_files,
    }
}

/// The ids of the tests that failed, as they are kept. A run that passes has none, whatever it prints.
pub(super) fn failed_tests(run: &ToolRun) -> BTreeSet<String> {
    run.tests.failed().filter(|_| !run.has_passed()).map(kept_id).collect()
}

/// An id within the limit, which is still unlike any other.
pub(super) fn kept_id(id: &str) -> String {
    match id.len() > FAILURE_BYTES {
        true => {
            format!("{} {}", &id[..id.floor_char_boundary(FAILURE_BYTES - 17)], &hash([id])[..16])
        }
        false => id.into(),
    }
}

/// A line without what differs from run to run: numbers, and the folders of paths.
fn normalize_line(line: &str) -> String {
    static VARYING: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?-u:\b[0-9a-f]*[0-9][0-9a-fx.]*)|/[^\s:]*/").expect("it is valid")
    });
    kept_id(VARYING.replace_all(line, "").trim())
}

/// Cuts the list to the limit. The last entry then stands for all the rest.
fn fit(failures: BTreeSet<String>) -> Vec<String> {
    let mut failures = Vec::from_iter(failures);
    if failures.len() > FAILURES {
        let rest = failures.split_off(FAILURES - 1);
        failures.push(format!("{} more ({})", rest.len(), &hash(&rest)[..16]));
    }
    failures
}

/// For a message: the first few of these ids.
pub(super) fn listed<'a>(ids: impl IntoIterator<Item = &'a String>) -> String {
    const SHOWN: usize = 5;
    let mut ids = ids.into_iter().map(|id| if id.is_empty() { "the check" } else { id });
    let shown = Vec::from_iter(ids.by_ref().take(SHOWN)).join(", ");
    match ids.count() {
        0 => shown,
        more => format!("{shown} and {more} more"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lines_of_one_failure_are_the_same_in_any_folder_and_at_any_time() {
        let one = normalize_line("error: /var/tmp/1/tree/src/vat.c:12: no rate at 0x7f3a (0.31 s)");
        assert_eq!(
            one,
            normalize_line("error: /var/tmp/2/tree/src/vat.c:14: no rate at 0x81bc (1.5 s)")
        );
        assert_ne!(
            one,
            normalize_line("error: /var/tmp/1/tree/src/tip.c:12: no rate at 0x7f3a (0.31 s)")
        );
    }

    #[test]
    fn long_lists_and_long_ids_fit_and_still_differ() {
        let list = |last: &str| {
            let ids = (0..500).map(|number| format!("{}{number}", "é".repeat(400)));
            fit(ids.chain([last.into()]).map(|id| kept_id(&id)).collect())
        };
        let (one, other) = (list("ü1"), list("ü2"));
        assert!(one.len() == FAILURES && one.iter().all(|id| id.len() <= FAILURE_BYTES));
        assert_ne!(one, other);
    }
}
