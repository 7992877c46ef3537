//! A dev step: running the agent, and committing its work.

use std::borrow::Cow;

use anyhow::Result;
use gateraft_proto::v1::{Correction, DevStep, Failure};

use crate::attempt::Attempt;
use crate::attempt::agent_runs::AgentRuns;
use crate::attempt::result::AttemptResult;
use crate::host::SECRET_CORRECTION;
use crate::{AgentEnd, AgentJob, AgentWork, Workspace};

pub(super) async fn run(
    attempt: &Attempt,
    workspace: &mut dyn Workspace,
    step: &DevStep,
) -> Result<AttemptResult> {
    let agent_runs = AgentRuns::new(attempt, step.budget_left);
    let mut result = develop(attempt, workspace, step, &agent_runs).await;
    if let Ok(AttemptResult::Failure(_, reason)) = &mut result
        && let Some(place) = workspace.unpushed_work()
    {
        // It follows the first line, since a long reason is cut.
        reason.insert_str(reason.find('\n').unwrap_or(reason.len()), &format!("\n{place}"));
    }
    let hand_off = async {
        match &result {
            Ok(AttemptResult::Revision(revision)) => workspace.hand_off(revision).await,
            _ => Ok(()),
        }
    };
    // Neither waits for the other, since the cluster or the remote may be away.
    let ((), pushed) = futures::join!(agent_runs.report_final_spend(true), hand_off);
    pushed.and(result)
}

/// Runs the agent until it has left work without a secret, or has used up its corrections for that.
async fn develop(
    attempt: &Attempt,
    workspace: &mut dyn Workspace,
    step: &DevStep,
    agent_runs: &AgentRuns<'_>,
) -> Result<AttemptResult> {
    match (&attempt.assignment.revision, &step.correction) {
        (Some(revision), Some(correction)) if correction.rebase => {
            workspace.check_out_on_base(revision).await?;
        }
        (revision, _) => workspace.check_out(revision.as_ref()).await?,
    }
    let (mut step, mut corrections) = (Cow::Borrowed(step), 0);
    loop {
        let end = agent_runs.run(workspace, AgentJob::Develop(&step)).await?;
        if let Some((failure, mut reason)) = failure(end) {
            if let Some(correction) = step.correction.as_ref().filter(|_| corrections > 0) {
                reason += "\nIt was to remove a secret from its work, which was not pushed:\n";
                reason += &correction.diagnosis;
            }
            return Ok(AttemptResult::Failure(failure, reason));
        }
        let findings = match workspace.commit(&step).await? {
            AgentWork::Committed(revision) => return Ok(AttemptResult::Revision(revision)),
            AgentWork::Unusable(reason) => {
                return Ok(AttemptResult::Failure(Failure::AgentFailed, reason));
            }
            AgentWork::Secret(findings) => findings,
        };
        let reason = format!("the agent's work holds a secret, so nothing was pushed\n{findings}");
        if corrections == step.secret_corrections {
            return Ok(AttemptResult::Failure(Failure::AgentFailed, reason));
        }
        workspace.note(&reason);
        corrections += 1;
        step.to_mut().correction = Some(Correction {
            gate: SECRET_CORRECTION.into(),
            reason: String::new(),
            diagnosis: findings,
            rebase: false,
        });
    }
}

/// How a run has failed, unless it has finished.
fn failure(end: AgentEnd) -> Option<(Failure, String)> {
    Some(match end {
        AgentEnd::Finished(_) => return None,
        AgentEnd::Crashed(reason) => (Failure::AgentCrashed, reason),
        AgentEnd::Failed(reason) => (Failure::AgentFailed, reason),
        AgentEnd::RateLimited(reason) => {
            (Failure::AgentFailed, format!("the rate limit never ended: {reason}"))
        }
        AgentEnd::OverBudget => {
            (Failure::OverBudget, "the budget is used up, so the agent was stopped".into())
        }
    })
}
