//! Going through a gate's checks, and adding up what they say. The free ones come first, so that no
//! reviewer is paid for a commit that one of them fails.

use std::collections::BTreeMap;

use anyhow::{Error, Result};
use gateraft_proto::report_limits::SKIP_REASON_BYTES;
use gateraft_proto::v1::{
    Check, CheckOutcome, CheckResult, CheckRun, Concern, Finding, RedBase, Skip,
};

use super::review::{Reviewed, review};
use super::runner::{Runner, Tree};
use super::{blame, concerns, reruns};
use crate::attempt::agent_runs::AgentRuns;
use crate::output::text::shorten;
use crate::{PathPatterns, ProviderOutage, SetupFailure};

/// What a gate's checks have said so far.
#[derive(Default)]
pub(super) struct GateResults {
    /// The result of each check that has had its turn, by its name.
    pub checks: BTreeMap<String, CheckResult>,
    /// The findings of each check that asks for changes.
    pub findings: Vec<Vec<Finding>>,
    pub concerns: Vec<Concern>,
    pub red_base: Option<RedBase>,
    pub skipped: Vec<Skip>,
    /// Why each of the required checks without a verdict has none.
    pub undecided: Vec<String>,
    /// The reviewers that have no verdict because the budget ran out.
    pub over_budget: Vec<String>,
    /// The outage for which the gate was left.
    pub outage: Option<ProviderOutage>,
}

/// Which of a gate's checks are run.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kinds {
    All,
    Tools,
    Reviewers,
}

/// The result of a check that gave none.
pub(super) fn empty_result(check: &Check, outcome: CheckOutcome) -> CheckResult {
    CheckResult { name: check.name.clone(), outcome: outcome.into(), ..CheckResult::default() }
}

impl GateResults {
    fn add(&mut self, CheckRun { result, findings, concerns, .. }: CheckRun) {
        self.checks.extend(result.map(|result| (result.name.clone(), result)));
        self.findings.extend(Some(findings).filter(|findings| !findings.is_empty()));
        self.concerns.extend(concerns);
    }

    fn skip(&mut self, runner: &mut Runner, check: &Check, reason: String) {
        runner.workspace.note(&format!("skipping the check {}: {reason}", check.name));
        let reason = shorten(runner.workspace.mask(&reason), SKIP_REASON_BYTES);
        self.skipped.push(Skip { check: check.name.clone(), reason });
        self.checks.insert(check.name.clone(), empty_result(check, CheckOutcome::Skipped));
    }

    /// Notes that the check has no verdict, unless the error ends the whole gate.
    fn add_error(&mut self, runner: &mut Runner, check: &Check, error: Error) -> Result<()> {
        if runner.ends_gate(&error) {
            return Err(error);
        } else if check.optional {
            self.skip(runner, check, format!("it is optional, and reached no verdict: {error:#}"));
        } else {
            self.undecided.push(runner.workspace.mask(&format!("check {}: {error:#}", check.name)));
            self.checks.insert(check.name.clone(), empty_result(check, CheckOutcome::NoVerdict));
        }
        Ok(())
    }
}

pub(super) async fn run_checks(
    runner: &mut Runner<'_>,
    kinds: Kinds,
    changed: &[String],
    agent_runs: &AgentRuns<'_>,
    results: &mut GateResults,
) -> Result<()> {
    let is_wanted =
        |it: &&Check| kinds == Kinds::All || it.is_review() == (kinds == Kinds::Reviewers);
    let mut checks = Vec::new();
    for check in runner.gate.checks.iter().filter(is_wanted) {
        let paths = PathPatterns::new(&check.paths)?;
        if check.paths.is_empty() || changed.iter().any(|path| paths.contains(path)) {
            checks.push(check);
        } else {
            let reason = "it does not apply: the change touches none of its paths";
            results.skip(runner, check, reason.into());
        }
    }
    let (reviewers, tools): (Vec<_>, Vec<_>) = checks.into_iter().partition(|it| it.is_review());
    let run_all = async {
        if kinds != Kinds::Reviewers {
            run_tools(runner, &tools, results).await?;
        }
        if results.findings.is_empty() && results.undecided.is_empty() {
            run_reviewers(runner, &reviewers, agent_runs, results).await?;
        } else if !reviewers.is_empty() {
            runner.workspace.note("a free check has not passed, so no reviewer is paid");
        }
        Ok::<_, Error>(())
    };
    match run_all.await {
        Ok(()) => {}
        Err(error) if error.is::<SetupFailure>() => {
            results.findings.push(vec![Box::pin(blame::for_setup(runner, error)).await?]);
        }
        Err(error) => return Err(error),
    }
    Ok(())
}

async fn run_tools<'a>(
    runner: &mut Runner<'a>,
    tools: &[&'a Check],
    results: &mut GateResults,
) -> Result<()> {
    let (mut runs, mut has_warmed) = (Vec::new(), false);
    for &check in tools {
        (runner.attempt.on_check)(Some(&check.name));
        let key = runner.keys.of(Tree::Change, check);
        let found = runner.find(check, key.as_deref(), false).await?;
        let run = match found.run {
            Some(run) => Ok(runner.reuse(check, run)),
            None => {
                if !std::mem::replace(&mut has_warmed, true) {
                    Box::pin(blame::warm_up(runner, tools)).await?;
                }
                reruns::judge(runner, check, &found.flaky_tests).await
            }
        };
        match run {
            Ok(run) => runs.push((check, run)),
            Err(error) => results.add_error(runner, check, error)?,
        }
    }
    if runs.iter().any(|(_, run)| !run.findings.is_empty()) {
        results.red_base = Box::pin(blame::for_failures(runner, &mut runs)).await?;
    } else if results.undecided.is_empty() && runner.keys.exist() {
        results.concerns = Box::pin(concerns::find(runner, &mut runs)).await?;
    }
    if has_warmed && runner.has_left_files() {
        // The runs have shown that there is a build to keep.
        Box::pin(blame::warm_up(runner, tools)).await?;
    }
    runs.into_iter().for_each(|(_, run)| results.add(run));
    Ok(())
}

async fn run_reviewers<'a>(
    runner: &mut Runner<'a>,
    reviewers: &[&'a Check],
    agent_runs: &AgentRuns<'_>,
    results: &mut GateResults,
) -> Result<()> {
    for &check in reviewers {
        (runner.attempt.on_check)(Some(&check.name));
        match Box::pin(review(runner, check, agent_runs)).await {
            Ok(Reviewed::Judged(run)) => results.add(*run),
            Ok(Reviewed::OverBudget) => results.over_budget.push(check.name.clone()),
            Ok(Reviewed::Outage(outage)) => {
                // An earlier reviewer may have decided the gate already.
                results.outage = results.findings.is_empty().then_some(outage);
                break;
            }
            Err(error) => results.add_error(runner, check, error)?,
        }
    }
    Ok(())
}
