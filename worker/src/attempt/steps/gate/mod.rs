//! A gate step: running the checks on a commit, and giving the verdict. The last gate also moves
//! the task's branch.

mod blame;
mod checks;
mod clash;
mod concerns;
mod failures;
mod keys;
mod reruns;
mod review;
mod runner;

use anyhow::{Context, Result, bail, ensure};
use gateraft_guards::{guard, planted};
use gateraft_proto::v1::*;

use self::checks::{GateResults, Kinds, run_checks};
pub(super) use self::clash::find_clash;
use self::runner::Runner;
use crate::attempt::agent_runs::AgentRuns;
use crate::attempt::result::AttemptResult;
use crate::attempt::{Attempt, is_superseded};
use crate::checks::findings;
use crate::{PathPatterns, Workspace};

pub(super) async fn run(
    attempt: &Attempt,
    workspace: &mut dyn Workspace,
    step: &GateStep,
) -> Result<AttemptResult> {
    let gate = step.gate.as_ref().context("the assignment names no gate")?;
    let revision = match &attempt.assignment.revision {
        Some(revision) => revision.clone(),
        None => pin(attempt, workspace, step.source_branch()).await?,
    };
    let GateResults {
        mut checks,
        findings,
        concerns,
        red_base,
        skipped,
        undecided,
        over_budget,
        outage,
    } = check_revision(attempt, workspace, step, gate, &revision).await?;
    if let Some(outage) = outage {
        return Ok(AttemptResult::ProviderOutage(outage));
    }
    // One check that asks for changes decides the gate, even if another reached no verdict.
    let findings = findings::fit(findings);
    let decision =
        if findings.is_empty() { Decision::Approved } else { Decision::ChangesRequested };
    if decision == Decision::Approved {
        if let Some(check) = over_budget.first()
            && guard!("no-approval-over-budget")
        {
            let reason = format!("the budget is used up, so the check {check} has no verdict");
            return Ok(AttemptResult::Failure(Failure::OverBudget, reason));
        }
        ensure!(
            undecided.is_empty() || planted!("no-approval-without-verdict"),
            undecided.join("\n")
        );
        if let Some(publish) = &step.publish {
            while let Err(error) = move_task_branch(attempt, workspace, publish, &revision).await {
                if is_superseded(&error) || !workspace.wait_for_repo().await {
                    return Err(error);
                }
            }
        }
    }
    let mut verdict = Verdict {
        gate: gate.name.clone(),
        decision: decision.into(),
        commit: revision.commit,
        findings,
        skipped,
        ..Verdict::default()
    };
    if step.keeps_evidence {
        let result = |check: &Check| {
            checks
                .remove(&check.name)
                .unwrap_or_else(|| checks::empty_result(check, CheckOutcome::NotRun))
        };
        verdict.checks = gate.checks.iter().map(result).collect();
        (verdict.concerns, verdict.red_base) = (
            concerns::fit(concerns)
                .into_iter()
                .filter(|_| guard!("concerns-are-reported"))
                .collect(),
            red_base,
        );
    }
    Ok(AttemptResult::Verdict(verdict))
}

async fn check_revision(
    attempt: &Attempt,
    workspace: &mut dyn Workspace,
    step: &GateStep,
    gate: &Gate,
    revision: &Revision,
) -> Result<GateResults> {
    if step.checks_history && guard!("history-has-no-secret") {
        let findings = workspace.secrets_in_history(revision).await?;
        if !findings.is_empty() {
            workspace.note("the change holds a secret, so no other check runs");
            return Ok(GateResults { findings: vec![findings], ..GateResults::default() });
        }
    }
    let changed = changed_paths(workspace, step, gate, revision).await?;
    // Nothing runs if a protected file has changed, since it may be a script that `setup` or a
    // check would run.
    let findings = protected_path_findings(&step.protected_paths, &changed)?;
    if !findings.is_empty() {
        workspace.note("the change touches protected paths, so no check runs");
        return Ok(GateResults { findings: vec![findings], ..GateResults::default() });
    }
    let agent_runs = AgentRuns::new(attempt, step.budget_left);
    let run_all = async {
        let (mut results, kinds) = (GateResults::default(), step.candidate.as_ref());
        let kinds = kinds.map_or(Kinds::All, |_| Kinds::Tools);
        let mut runner = Runner::new(attempt, workspace, step, gate, revision).await?;
        run_checks(&mut runner, kinds, &changed, &agent_runs, &mut results).await?;
        let parent = step.candidate.as_ref().and_then(|it| it.reviewed_parent.clone());
        if let Some(base_commit) = parent {
            // A reviewer judges one task's patch, by that task's text.
            let last = Revision { base_commit, ..revision.clone() };
            let changed = changed_paths(workspace, step, gate, &last).await?;
            let mut runner = Runner::new(attempt, workspace, step, gate, &last).await?;
            run_checks(&mut runner, Kinds::Reviewers, &changed, &agent_runs, &mut results).await?;
        }
        Ok(results)
    };
    let results = Box::pin(run_all).await;
    (attempt.on_check)(None);
    agent_runs.report_final_spend(false).await;
    results
}

/// The paths that the revision touches, if anything in the gate goes by them.
async fn changed_paths(
    workspace: &mut dyn Workspace,
    step: &GateStep,
    gate: &Gate,
    revision: &Revision,
) -> Result<Vec<String>> {
    match gate.checks.iter().any(|it| !it.paths.is_empty()) || !step.protected_paths.is_empty() {
        true => workspace.changed_paths(revision).await,
        false => Ok(Vec::new()),
    }
}

/// A finding for each protected file that the change touches.
fn protected_path_findings(protected: &[String], changed: &[String]) -> Result<Vec<Finding>> {
    // An attribute such as `eol` changes how a protected file is checked out.
    let attributes = protected.first().map(|_| ".gitattributes".to_owned());
    let protected = PathPatterns::new(&Vec::from_iter(
        attributes.into_iter().chain(protected.iter().cloned()),
    ))?;
    let finding = |path: &String| {
        let message = "a change may not touch this path; put it back as it is on the base branch";
        Finding { file: Some(path.clone()), ..findings::plain("protected_paths", message.into()) }
    };
    Ok(changed
        .iter()
        .filter(|path| protected.contains(path) && guard!("protected-paths"))
        .map(finding)
        .collect())
}

/// Fixes the commit at the tip of a person's branch as the task's revision.
async fn pin(attempt: &Attempt, workspace: &mut dyn Workspace, branch: &str) -> Result<Revision> {
    let revision = workspace.pin(branch, &[]).await?;
    let (commit, base_commit) = (revision.commit.clone(), revision.base_commit.clone());
    let request = PinRevisionRequest { attempt: attempt.attempt_ref(), commit, base_commit };
    attempt.unless_stopped(attempt.client.pin_revision(request)).await?;
    Ok(revision)
}

/// Moves the task's branch to the commit. It reads the branch, confirms that the attempt owns its
/// step, and pushes by compare-and-swap. An attempt that is superseded before the confirmation
/// moves nothing. One that is superseded after it either fails to push, or pushes a commit that has
/// just passed every gate.
async fn move_task_branch(
    attempt: &Attempt,
    workspace: &mut dyn Workspace,
    publish: &Publish,
    revision: &Revision,
) -> Result<()> {
    let (branch, commit) = (&publish.branch, &revision.commit);
    let tip = workspace.branch_tip(branch).await?;
    match &tip {
        Some(tip) if tip == commit => return Ok(()),
        Some(tip) if publish.yields && !publish.replaceable.contains(tip) => return Ok(()),
        // The branch went when its pull request was merged or closed, which the next poll will
        // report.
        None if publish.yields => return Ok(()),
        Some(tip) if !publish.replaceable.contains(tip) && guard!("foreign-branch-stays") => bail!(
            "the branch {branch} is at {tip}, which gateraft did not put there; \
             delete or rename it, or gate it with `gateraft task update`"
        ),
        _ => {}
    }
    if guard!("confirm-before-branch") {
        attempt.confirm().await?;
    }
    workspace.move_branch(branch, tip.as_deref(), revision).await
}
