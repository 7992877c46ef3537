//! A fake dev agent or reviewer. It edits and spends as it goes, asks, and meets outages.

use std::convert::Infallible;
use std::time::Duration;

use anyhow::Result;
use gateraft_worker::{AgentEnd, AgentJob, AgentReporter, ProviderOutage};
use tokio::time::sleep;

use super::workspace::SimWorkspace;
use crate::scenarios::Subject;
use crate::workload::Story;
use crate::world::world;

/// The most rate limits that one attempt meets. More would take longer than a healing cluster may
/// stand still.
const RATE_LIMITS: u32 = 2;
/// The time from one edit of the dev agent to the next.
const EDIT_MS: u64 = 200;

pub(super) async fn run_fake_agent(
    workspace: &mut SimWorkspace,
    job: AgentJob<'_>,
    reporter: &dyn AgentReporter,
    tells_cost: bool,
) -> Result<AgentEnd> {
    let cost = world().between(100_000..=1_200_000) / if job.check().is_some() { 4 } else { 1 };
    let attempt_id = workspace.attempt_id;
    let spend = |micros| {
        if tells_cost {
            reporter.note_cost(micros);
            world().observed.costs.insert(attempt_id, reporter.spent());
        }
    };
    if job.check().is_none() {
        world().saw_dev_run(attempt_id);
    }
    if reporter.budget_left() == Some(0) {
        world().fail(format!("P7: #{} runs an agent on a spent budget", attempt_id.sequence));
    }
    spend(cost / 2);
    if reporter.budget_left() == Some(0) {
        world().coverage.count("agent: stopped at its budget");
        return Ok(AgentEnd::OverBudget);
    }
    while wants_permission(workspace, job) {
        workspace.requests += 1;
        let request = format!("request {}", workspace.requests);
        let answer =
            workspace.stop.run_until_cancelled(reporter.ask_permission(job, request.clone())).await;
        let Some(answer) = answer else { return Ok(AgentEnd::Crashed("stopped".into())) };
        world().saw_permission(attempt_id, &request, answer?);
    }
    tokio::select! {
        biased;
        ran = workspace.run_command() => ran?,
        never = keep_editing(workspace), if job.check().is_none() => match never {},
    }
    spend(cost);
    if let Some(outage) = outage_by_chance(workspace) {
        return Ok(AgentEnd::Outage(outage));
    }
    let AgentJob::Review(step, _) = job else { return Ok(end_of_dev_run(workspace)) };
    let reply = match workspace.reviewer_approves(step.gate.as_ref().map_or("", |gate| &gate.name))
    {
        Ok(true) => r#"{"verdict": "approved", "findings": []}"#,
        Ok(false) => r#"{"verdict": "changes_requested", "findings": [{"message": "it fails"}]}"#,
        Err(_) => "Approved, I think.",
    };
    Ok(AgentEnd::Finished(reply.into()))
}

async fn keep_editing(workspace: &SimWorkspace) -> Infallible {
    loop {
        world().saw_edit(workspace.attempt_id, EDIT_MS);
        sleep(Duration::from_millis(EDIT_MS)).await;
    }
}

/// An outage of the agent's provider, at times. A provider that has just failed is likely to fail
/// again. Only a cluster that takes the step back is told of a long outage, since a person cannot
/// end a worker's wait.
fn outage_by_chance(workspace: &mut SimWorkspace) -> Option<ProviderOutage> {
    let mut world = world();
    let likelihood = if workspace.rate_limits > 0 { 0.5 } else { 0.06 };
    if workspace.rate_limits >= RATE_LIMITS || !world.fails_by_chance(likelihood) {
        return None;
    }
    workspace.rate_limits += 1;
    let seconds = world.pick(&[None, None, Some(6), Some(3_600)]);
    let retry_after = seconds.filter(|_| workspace.assignment.keeps_work).map(Duration::from_secs);
    Some(ProviderOutage { reason: "too many requests".into(), retry_after })
}

fn wants_permission(workspace: &SimWorkspace, job: AgentJob) -> bool {
    let mut world = world();
    match world.scenario.as_ref().map(|scenario| scenario.subject) {
        Some(Subject::Answer { in_gate }) => {
            workspace.requests == 0 && in_gate == job.check().is_some()
        }
        Some(_) => false,
        None => {
            let likelihood = world.params.permission_rate;
            world.chance(likelihood)
        }
    }
}

fn end_of_dev_run(workspace: &SimWorkspace) -> AgentEnd {
    let mut world = world();
    let (number, task) = (workspace.attempt_id.sequence, workspace.assignment.task.as_ref());
    let asks_on_issue = match world.scenario.as_ref().map(|scenario| scenario.subject) {
        Some(Subject::Forge(_, Story::Questions | Story::EarlyRemark)) => number <= 2,
        Some(_) => false,
        None => task.is_some_and(|it| it.id.starts_with("issue-")) && world.chance(0.35),
    };
    let [crashes, gives_up] = world.params.agent_failure_rates;
    if world.fails_by_chance(crashes) {
        AgentEnd::Crashed("the agent was killed".into())
    } else if world.fails_by_chance(gives_up) {
        AgentEnd::Failed("the agent gave up".into())
    } else if asks_on_issue || world.fails_by_chance(0.06) {
        // On a forge, the checker tells questions apart by their text.
        AgentEnd::Asked(if world.has_forge() {
            format!("Which rate in run {number}?")
        } else {
            "Which rate?".into()
        })
    } else {
        AgentEnd::Finished("I added it.".into())
    }
}
