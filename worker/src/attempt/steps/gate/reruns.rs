//! Deciding what a tool says of the change. A command that fails runs again, since one failure may be
//! that of a flaky test, of a clash with another run, or of the base's build.

use std::collections::BTreeSet;

use anyhow::Result;
use gateraft_guards::planted;
use gateraft_proto::report_limits::FAILURES;
use gateraft_proto::v1::{Check, CheckOutcome, CheckRun, Concern};
use gateraft_suite::{Outcome, Test};

use super::failures::{failed_tests, kept_id, listed, to_check_run};
use super::runner::{Run, Runner, Tree};
use crate::ToolRun;
use crate::checks::findings;

/// The further runs that a check gets while all that fails in it looks flaky.
const RUNS_FOR_FLAKY_TESTS: u32 = 3;
/// How often the base, and then the change, is run to see which of them has made a test flaky.
const PROBES: u32 = 3;

/// Who has made a test flaky.
enum Cause {
    NotTheChange,
    TheChange,
    /// Only a person can tell.
    Unsure(Concern),
}

/// Runs the check on the change until its result is sure, and records that.
pub(super) async fn judge<'a>(
    runner: &mut Runner<'a>,
    check: &'a Check,
    known_flaky: &[String],
) -> Result<CheckRun> {
    let key = runner.keys.of(Tree::Change, check);
    // A candidate that fails is split, and the change that it fails for is judged by itself.
    let skips_reruns = runner.step.candidate.as_ref().is_some_and(|candidate| !candidate.reruns);
    let mut run = runner.run(Tree::Change, check, false).await?;
    let (mut time, mut reruns, mut last_failure) = (run.time, 0, None);
    let (mut ever_failed, mut always_failed) = (BTreeSet::new(), None::<BTreeSet<_>>);
    while !run.tool.has_passed() {
        let failed = failed_or_whole(&run.tool);
        let always = always_failed.get_or_insert_with(|| failed.clone());
        always.retain(|test| failed.contains(test));
        let allowed = match check.command() {
            None => check.retries,
            Some(_) if always.iter().all(|test| known_flaky.contains(test)) => {
                check.retries.max(1) + RUNS_FOR_FLAKY_TESTS
            }
            Some(_) if skips_reruns && !run.tool.may_be_stale => check.retries,
            Some(_) => check.retries.max(1),
        };
        if reruns >= allowed {
            break;
        }
        let next = runner.rerun(Tree::Change, check, &run).await?;
        (time, reruns) = (time + next.time, reruns + 1);
        let last = std::mem::replace(&mut run, next);
        if !last.is_doubtful() && check.command().is_some() {
            ever_failed.extend(failed);
            last_failure = Some(last);
        }
    }
    let key = key.filter(|_| {
        run.tool.has_passed() || !skips_reruns || planted!("hasty-failure-is-not-kept")
    });
    let mut result = to_check_run(check, key.clone(), &run.tool, time);
    let Some(failure) = last_failure.filter(|_| run.tool.has_passed() && runner.keys.exist())
    else {
        return runner.record(result, Vec::new()).await;
    };
    runner.workspace.note(&format!("flaky: {}", listed(&ever_failed)));
    result.result.get_or_insert_default().set_outcome(CheckOutcome::Flaky);
    match Box::pin(find_cause(runner, check, &run.tool, &ever_failed, known_flaky)).await? {
        Cause::NotTheChange => {
            return runner.record(result, ever_failed.into_iter().take(FAILURES).collect()).await;
        }
        Cause::Unsure(concern) => result.concerns = super::concerns::fit(vec![concern]),
        Cause::TheChange => {
            result = to_check_run(check, key, &failure.tool, time);
            let message = format!(
                "{} failed in one run and passed in another. The base is not flaky in that way, so \
                 this change has brought it in. Make it pass every time.",
                listed(&ever_failed)
            );
            result.findings.insert(0, findings::plain(&check.name, message));
        }
    }
    runner.record(result, Vec::new()).await
}

/// The tests that failed. An empty id stands for a check that fails and names none.
fn failed_or_whole(run: &ToolRun) -> BTreeSet<String> {
    let failed = failed_tests(run);
    if failed.is_empty() && !run.has_passed() { [String::new()].into() } else { failed }
}

/// Finds out who has made tests flaky. `passed` is a run of the change, and `flaky` has the tests
/// that failed in others.
async fn find_cause<'a>(
    runner: &mut Runner<'a>,
    check: &'a Check,
    passed: &ToolRun,
    flaky: &BTreeSet<String>,
    known_flaky: &[String],
) -> Result<Cause> {
    let mut never_on_base = flaky.clone();
    never_on_base.retain(|test| !known_flaky.contains(test));
    let (mut always_on_base, mut of_base) = (never_on_base.clone(), None);
    for _ in 0..PROBES {
        if !never_on_base.is_empty() || !always_on_base.is_empty() {
            runner.workspace.note("running the base, to see whether it is flaky too");
            let run = runner.run(Tree::Base, check, true).await;
            let Some(Run { tool, .. }) = runner.or_no_verdict(run)? else { break };
            let failed = failed_or_whole(&tool);
            (never_on_base, always_on_base) = (&never_on_base - &failed, &always_on_base & &failed);
            of_base = Some(tool.tests);
        }
    }
    let change = runner.change().await?;
    let tests = passed.tests.tests.iter().filter(|(id, _)| flaky.contains(&kept_id(id)));
    let is_new = |id: &String| of_base.as_ref().is_some_and(|base| !base.tests.contains_key(id));
    let touched = tests.clone().filter(|(id, test)| is_new(id) || change.touches(id, test));
    let mut touched = BTreeSet::from_iter(touched.map(|(id, _)| kept_id(id)));
    // A runner may name only the tests that fail.
    let unnamed = Test { outcome: Outcome::Failed, file: None };
    touched
        .extend(flaky.iter().filter(|id| !id.is_empty() && change.touches(id, &unnamed)).cloned());
    let (suspects, why) = if !touched.is_disjoint(&never_on_base) {
        return Ok(Cause::TheChange);
    } else if !touched.is_empty() {
        (touched, "which alters it. It was flaky before".into())
    } else if of_base.is_some() && !always_on_base.is_empty() {
        (always_on_base, "and in every run on the base".into())
    } else if fails_again(runner, check, &never_on_base).await? {
        (never_on_base, format!("and did not in {PROBES} runs on the base"))
    } else {
        return Ok(Cause::NotTheChange);
    };
    let mut tests = tests.filter(|(id, _)| suspects.contains(&kept_id(id)));
    let file = match tests.find_map(|(_, test)| test.file.clone()) {
        Some(file) => file,
        None => runner.first_changed_path().await?,
    };
    let message = format!("{} fails now and then with this change, {why}", listed(&suspects));
    Ok(Cause::Unsure(Concern { kind: "flaky_test".into(), file, message }))
}

/// Whether one of the tests fails in a few more runs on the change.
async fn fails_again<'a>(
    runner: &mut Runner<'a>,
    check: &'a Check,
    tests: &BTreeSet<String>,
) -> Result<bool> {
    for _ in (0..PROBES).filter(|_| !tests.is_empty()) {
        if !failed_or_whole(&runner.run(Tree::Change, check, true).await?.tool).is_disjoint(tests) {
            return Ok(true);
        }
    }
    Ok(false)
}
