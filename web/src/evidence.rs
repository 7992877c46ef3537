//! What the gates have found out about a task's work.

use gateraft_proto::v1::{CheckOutcome, CheckResult, Task, Verdict};

/// A task's verdicts, parted into those that count now and those before.
pub(crate) struct Evidence<'a> {
    /// Each gate's newest verdict on the commit that was judged last, in the order of the gates.
    pub newest: Vec<&'a Verdict>,
    /// The other verdicts with their numbers, newest first.
    pub earlier: Vec<(usize, &'a Verdict)>,
}

/// The results of a commit's checks, added up.
#[derive(Default)]
pub(crate) struct Totals {
    pub passed: usize,
    /// The names of the checks that failed, and of those that passed only in some runs.
    pub failed: Vec<String>,
    pub flaky: Vec<String>,
    pub skipped: usize,
    pub tests_run: u64,
    pub tests_added: u64,
    pub tests_removed: u64,
}

impl<'a> Evidence<'a> {
    pub fn of(task: &'a Task) -> Self {
        let (mut newest, mut earlier) = (Vec::<&Verdict>::new(), Vec::new());
        let last_commit = task.verdicts.last().map(|verdict| &verdict.commit);
        for (index, verdict) in task.verdicts.iter().enumerate().rev() {
            let is_repeated = newest.iter().any(|later| later.gate == verdict.gate);
            if Some(&verdict.commit) == last_commit && !is_repeated {
                newest.insert(0, verdict);
            } else {
                earlier.push((index + 1, verdict));
            }
        }
        Self { newest, earlier }
    }

    /// The newest verdicts, if they are on this commit.
    pub fn on(&self, commit: &str) -> impl Iterator<Item = &'a Verdict> {
        self.newest.iter().copied().filter(move |verdict| verdict.commit == commit)
    }
}

impl Totals {
    pub fn of(checks: &[CheckResult]) -> Self {
        let mut totals = Self::default();
        for check in checks {
            match check.outcome() {
                CheckOutcome::Passed => totals.passed += 1,
                CheckOutcome::Flaky => totals.flaky.push(check.name.clone()),
                CheckOutcome::Skipped => totals.skipped += 1,
                outcome if outcome.is_failure() => totals.failed.push(check.name.clone()),
                _ => {}
            }
            let (tests, changes) =
                (check.tests.unwrap_or_default(), check.test_changes.unwrap_or_default());
            totals.tests_run += u64::from(tests.passed) + u64::from(tests.failed);
            totals.tests_added += u64::from(changes.added);
            totals.tests_removed += u64::from(changes.removed);
        }
        totals
    }
}

/// How many of a verdict's findings are this check's.
pub(crate) fn findings_of(verdict: &Verdict, check: &CheckResult) -> usize {
    verdict.findings.iter().filter(|finding| finding.check == check.name).count()
}

/// Whether a check has run, now or for the result that is reused.
pub(crate) fn has_run(check: &CheckResult) -> bool {
    !matches!(check.outcome(), CheckOutcome::Skipped | CheckOutcome::NotRun)
}
