//! A dev step: running the agent, and committing its work.

use anyhow::Result;
use gateraft_proto::v1::{DevStep, Failure};

use crate::attempt::Attempt;
use crate::attempt::agent_runs::AgentRuns;
use crate::attempt::result::AttemptResult;
use crate::{AgentEnd, AgentJob, AgentWork, Workspace};

pub(super) async fn run(
    attempt: &Attempt,
    workspace: &mut dyn Workspace,
    step: &DevStep,
) -> Result<AttemptResult> {
    let agent_runs = AgentRuns::new(attempt, step.budget_left);
    let run = async {
        match (&attempt.assignment.revision, &step.correction) {
            (Some(revision), Some(correction)) if correction.rebase => {
                workspace.check_out_on_base(revision).await?;
            }
            (revision, _) => workspace.check_out(revision.as_ref()).await?,
        }
        agent_runs.run(workspace, AgentJob::Develop(step)).await
    };
    let end = run.await;
    agent_runs.report_final_spend(true).await;
    Ok(match end? {
        AgentEnd::Crashed(reason) => AttemptResult::Failure(Failure::AgentCrashed, reason),
        AgentEnd::Failed(reason) => AttemptResult::Failure(Failure::AgentFailed, reason),
        AgentEnd::RateLimited(reason) => AttemptResult::Failure(
            Failure::AgentFailed,
            format!("the rate limit never ended: {reason}"),
        ),
        AgentEnd::OverBudget => {
            let reason = "the budget is used up, so the agent was stopped".into();
            AttemptResult::Failure(Failure::OverBudget, reason)
        }
        AgentEnd::Finished(_) => match workspace.commit(step).await? {
            AgentWork::Committed(revision) => AttemptResult::Revision(revision),
            AgentWork::Unusable(reason) => AttemptResult::Failure(Failure::AgentFailed, reason),
        },
    })
}
