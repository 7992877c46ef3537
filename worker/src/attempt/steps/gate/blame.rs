//! Runs on the base: to find out whether a failure is the change's own, and to have a build to start
//! from.

use std::collections::BTreeSet;

use anyhow::{Error, Result};
use gateraft_proto::short;
use gateraft_proto::v1::{Check, CheckOutcome, CheckRun, Finding, GateStep, RedBase};

use super::failures::{listed, to_check_run};
use super::keys::hash;
use super::runner::{Run, Runner, Tree};
use crate::SetupFailure;
use crate::checks::findings;
use crate::mending::is_to_mend_base;

/// Runs the checks on the base, if the worker lacks a build of it that they could start from.
pub(super) async fn warm_up<'a>(runner: &mut Runner<'a>, checks: &[&'a Check]) -> Result<()> {
    let revision = runner.revision;
    let mut commands = Vec::from_iter(checks.iter().copied().filter(|it| it.command().is_some()));
    let mut last_wanted = None;
    for (index, check) in commands.iter().enumerate() {
        let leaves_files = runner.leaves_files(check);
        if runner.workspace.lacks_build(revision, &runner.gate.name, check, leaves_files).await? {
            last_wanted = Some(index);
        }
    }
    commands.truncate(last_wanted.map_or(0, |index| index + 1));
    for check in commands {
        runner.workspace.note("running the base, whose build later steps start from");
        runner.claim(check).await?;
        if run_on_base(runner, check, false).await?.is_none() {
            break;
        }
    }
    Ok(())
}

/// Runs the check on the base, and records the result for every task. `None` if it has no verdict.
pub(super) async fn run_on_base<'a>(
    runner: &mut Runner<'a>,
    check: &'a Check,
    is_alone: bool,
) -> Result<Option<CheckRun>> {
    let run = runner.run_without_doubt(Tree::Base, check, is_alone).await;
    let Some(Run { tool, time, .. }) = runner.or_no_verdict(run)? else { return Ok(None) };
    let result = to_check_run(check, runner.keys.of(Tree::Base, check), &tool, time);
    runner.record(result, Vec::new()).await.map(Some)
}

/// Marks each failure that the base has too. Returns the red base if the change has none of its own.
pub(super) async fn for_failures<'a>(
    runner: &mut Runner<'a>,
    runs: &mut [(&'a Check, CheckRun)],
) -> Result<Option<RedBase>> {
    if runner.step.candidate.is_some() {
        return Ok(None);
    }
    let (mut has_own, mut of_base) = (false, Vec::new());
    let commit = short(&runner.revision.base_commit);
    for (check, run) in runs.iter_mut().filter(|(_, run)| !run.findings.is_empty()) {
        // A check with `paths` may have been left out of the run that the base has passed.
        if runner.step.base_has_passed && check.paths.is_empty() {
            has_own = true;
            continue;
        }
        let key = runner.keys.of(Tree::Base, check).filter(|_| check.command().is_some());
        let found = runner.find(check, key.as_deref(), true).await?;
        let mut base = found.run;
        if base.is_none() && key.is_some() {
            runner.workspace.note("running the base, to see whether it fails too");
            base = run_on_base(runner, check, true).await?;
        }
        let Some(base) = base.filter(|base| !base.findings.is_empty()) else {
            has_own = true;
            continue;
        };
        // Such a command may ask for something that a change must bring, which no base has.
        let inputs = runner.change().await?.inputs(check.command().unwrap_or_default());
        let is_about_change = !run.names_tests && (inputs.commits || inputs.diff);
        let message = if is_about_change || !fails_alike(run, &base, &found.flaky_tests) {
            has_own = true;
            let shared =
                Vec::from_iter(run.failures.iter().filter(|it| base.failures.contains(it)));
            (base.names_tests && !shared.is_empty()).then(|| {
                format!("The base commit {commit} fails some of these too: {}.", listed(shared))
            })
        } else {
            run.result.get_or_insert_default().set_outcome(CheckOutcome::FailsOnBase);
            has_own |= is_task_to_mend(runner.step, &runner.keys.settings.base, &base);
            of_base.push(hash([&check.name].into_iter().chain(&base.failures)));
            Some(format!(
                "The base commit {commit} fails this check in the same way, so this change is not \
                 the cause. Nothing can pass until that is mended, without weakening a test."
            ))
        };
        run.findings.splice(..0, message.map(|message| findings::plain(&check.name, message)));
    }
    if has_own {
        return Ok(None);
    }
    let has_moved = runner.workspace.base_tip().await? != runner.revision.base_commit;
    Ok(Some(RedBase { failure: hash(of_base), has_moved }))
}

/// Whether the change fails just as the base does. One that fails fewer tests is mending the base, and
/// should go on with that.
fn fails_alike(own: &CheckRun, base: &CheckRun, flaky: &[String]) -> bool {
    let steady = |run: &CheckRun| {
        BTreeSet::from_iter(run.failures.iter().filter(|it| !flaky.contains(it)).cloned())
    };
    match (own.names_tests, base.names_tests) {
        (true, true) => {
            own.failures == base.failures || steady(own) == steady(base) && !steady(own).is_empty()
        }
        (false, false) => steady(own).is_subset(&steady(base)),
        _ => false,
    }
}

/// Whether the task's text says that it is to mend this failure of the base.
fn is_task_to_mend(
    GateStep { title, prompt, .. }: &GateStep,
    branch: &str,
    base: &CheckRun,
) -> bool {
    // A name that is one plain word may be in the text by chance.
    let is_telling = |name: &&str| name.len() > 5 && name.contains(|c: char| !c.is_lowercase());
    let names = base.failures.iter().filter(|_| base.names_tests);
    let mut names = names.map(|id| gateraft_suite::short_name(id)).filter(is_telling);
    is_to_mend_base(title, branch)
        || names.any(|name| title.contains(name) || prompt.contains(name))
}

/// The finding for a `setup` that has failed on the change. It is an error if the base's fails too,
/// or if it fails only now and then.
pub(super) async fn for_setup(runner: &mut Runner<'_>, failure: Error) -> Result<Finding> {
    runner.workspace.note("running setup on the base, to see whether it fails there too");
    runner.enter(Tree::Base).await?;
    match runner.enter(Tree::Change).await {
        Ok(()) => Err(failure),
        Err(error) => {
            let SetupFailure(text) = error.downcast()?;
            let message =
                format!("The project's setup works on the base. With this change, {text}");
            Ok(findings::plain("setup", runner.workspace.mask(&message)))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_task_is_the_mender_by_its_title_or_by_naming_the_test() {
        let failures = vec!["tests/test_tax.py::test_vat".into(), "totals".into()];
        let base = CheckRun { failures, names_tests: true, ..CheckRun::default() };
        for (title, prompt, expected) in [
            ("Fix the failing tests", "", true),
            ("Repair trunk.", "", true),
            ("Round up", "Since Monday, test_vat fails.", true),
            ("Fix the totals", "Fix the tests that you break.", false),
            ("Add a test", "", false),
        ] {
            let step =
                GateStep { title: title.into(), prompt: prompt.into(), ..GateStep::default() };
            assert_eq!(is_task_to_mend(&step, "trunk", &base), expected, "{title}");
        }
    }
}
