//! Running a gate's checks, and adding up what they say.

use anyhow::{Result, bail};
use gateraft_proto::report_limits::SKIP_REASON_BYTES;
use gateraft_proto::v1::{Check, Finding, GateStep, Skip};

use crate::attempt::agent_runs::AgentRuns;
use crate::attempt::{Attempt, is_superseded};
use crate::checks::reports::review;
use crate::checks::{CheckKind, findings, kind_of};
use crate::output::text::shorten;
use crate::{AgentEnd, AgentJob, PathPatterns, ProviderOutage, Workspace};

#[derive(Default)]
pub(super) struct CheckResults {
    /// The findings of each check that reached a verdict.
    pub findings: Vec<Vec<Finding>>,
    pub skipped: Vec<Skip>,
    /// Why each of the required checks without a verdict has none.
    pub undecided: Vec<String>,
    /// The reviewers that have no verdict because the budget ran out.
    pub over_budget: Vec<String>,
    /// The outage for which the gate was left before any reviewer had answered.
    pub outage: Option<ProviderOutage>,
}

/// A finding for each protected file that the change touches.
pub(super) fn protected_path_findings(
    protected: &[String],
    changed: &[String],
) -> Result<Vec<Finding>> {
    // An attribute such as `eol` changes how a protected file is checked out.
    let attributes = protected.first().map(|_| ".gitattributes".to_owned());
    let protected = PathPatterns::new(&Vec::from_iter(
        attributes.into_iter().chain(protected.iter().cloned()),
    ))?;
    let finding = |path: &String| {
        let message = "a change may not touch this path; put it back as it is on the base branch";
        Finding { file: Some(path.clone()), ..findings::plain("protected_paths", message.into()) }
    };
    Ok(changed.iter().filter(|path| protected.contains(path)).map(finding).collect())
}

pub(super) async fn run_checks(
    attempt: &Attempt,
    workspace: &mut dyn Workspace,
    step: &GateStep,
    changed: &[String],
    agent_runs: &AgentRuns<'_>,
) -> Result<CheckResults> {
    let (mut results, mut has_review) = (CheckResults::default(), false);
    for check in step.gate.iter().flat_map(|gate| &gate.checks) {
        let mut skip = |workspace: &mut dyn Workspace, reason: String| {
            workspace.note(&format!("skipping the check {}: {reason}", check.name));
            let reason = shorten(workspace.mask(&reason), SKIP_REASON_BYTES);
            results.skipped.push(Skip { check: check.name.clone(), reason });
        };
        let paths = PathPatterns::new(&check.paths)?;
        if !check.paths.is_empty() && !changed.iter().any(|path| paths.contains(path)) {
            skip(workspace, "it does not apply: the change touches none of its paths".into());
            continue;
        }
        (attempt.on_check)(Some(&check.name));
        let outcome = match kind_of(check) {
            Some(CheckKind::Reviewer(_)) => {
                // To leave the gate would be to pay for its earlier reviews again.
                let is_first = !std::mem::replace(&mut has_review, true);
                let may_leave = is_first && !check.optional && attempt.assignment.keeps_work;
                match agent_runs.run(workspace, AgentJob::Review(step, check), may_leave).await {
                    Ok(AgentEnd::Outage(outage))
                        if may_leave && results.findings.iter().all(Vec::is_empty) =>
                    {
                        return Ok(CheckResults { outage: Some(outage), ..results });
                    }
                    end => end.and_then(|end| findings_of_review(check, end)),
                }
            }
            _ => run_with_retries(workspace, step, check).await.map(Some),
        };
        match outcome {
            Ok(Some(mut findings)) => {
                findings::mask(&mut findings, |text| workspace.mask(text));
                results.findings.push(findings);
            }
            Ok(None) => results.over_budget.push(check.name.clone()),
            Err(error) if attempt.stop.is_cancelled() || is_superseded(&error) => {
                return Err(error);
            }
            Err(error) if check.optional => {
                skip(workspace, format!("it is optional, and reached no verdict: {error:#}"));
            }
            Err(error) => {
                results.undecided.push(workspace.mask(&format!("check {}: {error:#}", check.name)))
            }
        }
    }
    Ok(results)
}

/// A reviewer's findings. `None` if the budget ran out first.
fn findings_of_review(check: &Check, end: AgentEnd) -> Result<Option<Vec<Finding>>> {
    match end {
        AgentEnd::Finished(reply) => review::read(&check.name, &reply).map(Some),
        AgentEnd::OverBudget => Ok(None),
        AgentEnd::Outage(outage) => bail!("the provider stayed out: {}", outage.reason),
        AgentEnd::Asked(reason) | AgentEnd::Failed(reason) | AgentEnd::Crashed(reason) => {
            bail!(reason)
        }
    }
}

/// Runs a check until it approves or has used its `retries`. The last run counts. A run without a
/// verdict ends the tries, since the whole gate is then retried.
async fn run_with_retries(
    workspace: &mut dyn Workspace,
    step: &GateStep,
    check: &Check,
) -> Result<Vec<Finding>> {
    let gate = step.gate.as_ref().map_or("", |gate| &gate.name);
    let mut findings = workspace.run_check(gate, check).await?;
    for retry in 1..=check.retries {
        if findings.is_empty() {
            break;
        }
        workspace.note(&format!("retry {retry} of {} of the check {}", check.retries, check.name));
        findings = workspace.run_check(gate, check).await?;
    }
    Ok(findings)
}
