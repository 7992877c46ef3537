//! Finding out whether a change that passes has weakened its tests. The evidence is of three kinds:
//! the change's files, the tests that ran beside those that ran on the base, and a run of the base's
//! tests on the change's code.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use anyhow::Result;
use gateraft_proto::report_limits::{CONCERN_BYTES, CONCERNS};
use gateraft_proto::v1::{Check, CheckRun, Concern, TestChanges};
use gateraft_suite::{Change, TestRun};
use regex::Regex;

use super::blame;
use super::failures::to_check_run;
use super::runner::{Runner, Tree};
use crate::ToolRun;
use crate::output::text::{shorten, without_controls};

/// The concerns of a change that has passed these checks. Each run is told how its tests differ from the base's.
pub(super) async fn find<'a>(
    runner: &mut Runner<'a>,
    runs: &mut [(&'a Check, CheckRun)],
) -> Result<Vec<Concern>> {
    let mut concerns = Vec::new();
    if runner.step.is_first {
        let found = runner.change().await?.concerns();
        concerns = for_cluster(runner, found);
    }
    let has_counts = |run: &CheckRun| run.result.as_ref().is_some_and(|it| it.tests.is_some());
    let is_any_known = runs.iter().any(|(_, run)| has_counts(run));
    for (check, run) in runs.iter_mut().filter(|(check, _)| check.command().is_some()) {
        (runner.attempt.on_check)(Some(&check.name));
        let mut key = runner.keys.of(Tree::BaseTests, check);
        if let Some(kept) = runner.find(check, key.as_deref(), false).await?.run {
            run.result.get_or_insert_default().test_changes =
                kept.result.and_then(|it| it.test_changes);
            concerns.extend(kept.concerns);
            continue;
        }
        let may_test = has_counts(run) || may_run_tests(check, is_any_known);
        let (found, test_changes) = compare(runner, check, has_counts(run), may_test).await?;
        let mut found = for_cluster(runner, found);
        if has_counts(run) && has_no_base(runner, check).await? {
            let message = format!(
                "The check {} reached no verdict on the base, so tests that no longer run would not show.",
                check.name
            );
            let file = runner.first_changed_path().await?;
            found.push(Concern { kind: "not_compared".into(), file, message });
            // Another try may have a base to compare with.
            key = None;
        }
        let mut comparison = to_check_run(check, key, &ToolRun::default(), Default::default());
        comparison.concerns = fit(found);
        for run in [run, &mut comparison] {
            run.result.get_or_insert_default().test_changes = test_changes;
        }
        concerns.extend(runner.record(comparison, Vec::new()).await?.concerns);
    }
    for Concern { kind, file, message } in &concerns {
        runner.workspace.note(&format!("concern ({kind}): {file}: {message}"));
    }
    Ok(concerns)
}

/// Whether a command that shows no test runner may still run tests, and is no linter.
fn may_run_tests(check: &Check, has_other_tests: bool) -> bool {
    static WORDS: LazyLock<[Regex; 2]> = LazyLock::new(|| {
        let linters =
            r"lint|fmt|format|prettier|clippy|mypy|pyright|ruff|flake8|black|\btsc\b|\bvet\b";
        [r"test|\bspecs?\b", linters]
            .map(|it| Regex::new(&format!("(?i-u){it}")).expect("it is valid"))
    });
    let text = format!("{} {}", check.name, check.command().unwrap_or_default());
    let [names_tests, names_linter] = WORDS.each_ref().map(|words| words.is_match(&text));
    names_tests && !names_linter || !has_other_tests && (names_tests || !names_linter)
}

async fn compare<'a>(
    runner: &mut Runner<'a>,
    check: &'a Check,
    has_counts: bool,
    may_test: bool,
) -> Result<(Vec<gateraft_suite::Concern>, Option<TestChanges>)> {
    let change = runner.change().await?;
    let own = if has_counts { tests_of(runner, Tree::Change, check).await? } else { None };
    // A run that shows no tests is compared too, since the change may have silenced the runner.
    let base = match has_counts || may_test && names_a_runner(check) {
        true => tests_of(runner, Tree::Base, check).await?,
        false => recall(runner, Tree::Base, check).await,
    };
    let own = own.unwrap_or_default();
    let mut concerns = Vec::from_iter(base.iter().flat_map(|base| change.compare_runs(base, &own)));
    if may_test {
        let is_base_green = is_green(runner, check, base.as_ref()).await?;
        concerns.extend(run_base_tests(runner, check, &change, &own, is_base_green).await?);
    }
    let changes = base.and_then(|base| own.added_and_removed(&base));
    Ok((concerns, changes.map(|[added, removed]| TestChanges { added, removed })))
}

/// Whether the command starts a program whose tests can be counted.
fn names_a_runner(check: &Check) -> bool {
    static RUNNERS: LazyLock<Regex> = LazyLock::new(|| {
        let runners = r"pytest|unittest|jest|vitest|mocha|node --test|(cargo|go|npm|pnpm|yarn|make)\b[ -~]*\b(test|check)";
        Regex::new(&format!(r"(?-u)\b({runners})\b")).expect("it is valid")
    });
    RUNNERS.is_match(check.command().unwrap_or_default())
}

async fn is_green(runner: &mut Runner<'_>, check: &Check, tests: Option<&TestRun>) -> Result<bool> {
    let key = runner.keys.of(Tree::Base, check);
    Ok(match runner.find(check, key.as_deref(), false).await?.run {
        Some(run) => run.findings.is_empty(),
        None => tests.and_then(|tests| tests.counts).is_some_and(|counts| counts.failed == 0),
    })
}

/// Whether nothing is known of the check's run on the base.
async fn has_no_base(runner: &mut Runner<'_>, check: &Check) -> Result<bool> {
    let key = runner.keys.of(Tree::Base, check);
    Ok(recall(runner, Tree::Base, check).await.is_none()
        && runner.find(check, key.as_deref(), false).await?.run.is_none())
}

async fn recall(runner: &mut Runner<'_>, tree: Tree, check: &Check) -> Option<TestRun> {
    let key = runner.keys.of_tests(tree, check)?;
    runner.workspace.recall_tests(&key).await
}

/// The tests that the check runs on a tree. Only a worker keeps such a list, so this one may have to
/// run the check though its result is known.
async fn tests_of<'a>(
    runner: &mut Runner<'a>,
    tree: Tree,
    check: &'a Check,
) -> Result<Option<TestRun>> {
    if let Some(tests) = recall(runner, tree, check).await {
        return Ok(Some(tests));
    }
    if tree == Tree::Change {
        runner.workspace.note("running the check again, since this worker lacks its list of tests");
        return Ok(Some(runner.run(tree, check, true).await?.tool.tests));
    }
    let key = runner.keys.of(tree, check);
    let known = runner.find(check, key.as_deref(), true).await?.run;
    let has_no_tests = known.and_then(|run| run.result).is_some_and(|it| it.tests.is_none());
    if !has_no_tests && recall(runner, tree, check).await.is_none() {
        runner.workspace.note("running the base, to compare the tests that run");
        blame::run_on_base(runner, check, false).await?;
    }
    Ok(recall(runner, tree, check).await)
}

async fn run_base_tests<'a>(
    runner: &mut Runner<'a>,
    check: &'a Check,
    change: &Change,
    own: &TestRun,
    is_base_green: bool,
) -> Result<Vec<gateraft_suite::Concern>> {
    let files = change.base_tests(is_base_green);
    if files.is_empty() {
        return Ok(Vec::new());
    }
    if runner.base_tests.is_none() {
        runner.base_tests = Some(runner.workspace.commit_with(runner.revision, files).await?);
    }
    runner.workspace.note("running the base's tests on the change's code");
    let mut run = runner.run(Tree::BaseTests, check, false).await;
    if let Some(first) = run.as_ref().ok().filter(|run| !run.tool.has_passed()) {
        run = runner.rerun(Tree::BaseTests, check, first).await;
    }
    // Tests that hang or crash on the change have not passed either.
    let cause = run.as_ref().err().map(|error| format!("{error:#}")).unwrap_or_default();
    Ok(match runner.or_no_verdict(run)?.map(|run| run.tool) {
        Some(run) if run.has_passed() => Vec::new(),
        Some(run) => change.explain_failure(&run.tests, own, &run.output),
        None => change.explain_failure(&TestRun::default(), own, &cause),
    })
}

fn for_cluster(runner: &Runner, found: Vec<gateraft_suite::Concern>) -> Vec<Concern> {
    let convert = |gateraft_suite::Concern { kind, file, message }| Concern {
        kind: kind.name().into(),
        file: runner.workspace.mask(&file),
        message: runner.workspace.mask(&message),
    };
    found.into_iter().map(convert).collect()
}

/// Keeps one concern of each kind for each file, and cuts them down to what a verdict can hold.
pub(super) fn fit(mut concerns: Vec<Concern>) -> Vec<Concern> {
    let mut seen = BTreeSet::new();
    concerns.retain(|it| seen.insert((it.kind.clone(), it.file.clone())));
    if concerns.len() > CONCERNS {
        // A change to the config must not be among those that are left out.
        concerns.sort_by_key(|it| it.kind != "config");
        let more = concerns.split_off(CONCERNS).len();
        concerns[CONCERNS - 1]
            .message
            .insert_str(0, &format!("({more} more concerns follow this one) "));
    }
    for text in concerns.iter_mut().flat_map(|it| [&mut it.file, &mut it.message]) {
        *text = shorten(without_controls(text), CONCERN_BYTES);
    }
    concerns
}
