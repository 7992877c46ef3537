//! Getting a reviewer's result, which is paid for once for each patch.

use anyhow::{Result, bail};
use gateraft_proto::v1::{Check, CheckRun};
use tokio::time::Instant;

use super::failures::to_check_run;
use super::runner::{Runner, Tree};
use crate::attempt::agent_runs::AgentRuns;
use crate::checks::reports::review;
use crate::{AgentEnd, AgentJob, AgentReporter, ProviderOutage, ToolRun};

pub(super) enum Reviewed {
    Judged(Box<CheckRun>),
    OverBudget,
    /// The cluster is to wait for the provider, and then to start the gate again.
    Outage(ProviderOutage),
}

pub(super) async fn review<'a>(
    runner: &mut Runner<'a>,
    check: &'a Check,
    agent_runs: &AgentRuns<'_>,
) -> Result<Reviewed> {
    let mut key = None;
    if runner.keys.exist() {
        let patch = runner.workspace.patch(runner.revision, check).await?;
        key = Some(runner.keys.of_review(check, &patch));
    }
    if let Some(run) = runner.find(check, key.as_deref(), false).await?.run {
        return Ok(Reviewed::Judged(runner.reuse(check, run).into()));
    }
    runner.enter(Tree::Change).await?;
    // An optional reviewer is skipped in the end, so it must not hold up the project's gates.
    let may_leave = key.is_some() && !check.optional;
    let (began, spent_before) = (Instant::now(), agent_runs.spent());
    let job = AgentJob::Review(runner.step, check);
    let findings = match agent_runs.run(runner.workspace, job, may_leave).await? {
        AgentEnd::Finished(reply) => review::read(&check.name, &reply)?,
        AgentEnd::OverBudget => return Ok(Reviewed::OverBudget),
        AgentEnd::Outage(outage) if may_leave => return Ok(Reviewed::Outage(outage)),
        AgentEnd::Outage(outage) => bail!("the provider stayed out: {}", outage.reason),
        AgentEnd::Asked(reason) | AgentEnd::Failed(reason) | AgentEnd::Crashed(reason) => {
            bail!(reason)
        }
    };
    let mut run = to_check_run(check, key, &ToolRun::from(findings), began.elapsed());
    run.result.get_or_insert_default().cost_micros = Some(agent_runs.spent() - spent_before);
    Ok(Reviewed::Judged(runner.record(run, Vec::new()).await?.into()))
}
