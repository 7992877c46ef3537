//! Working out how an agent's run has ended, from what it said, its exit, and any stop by the
//! worker.

use std::time::Duration;

use gateraft_proto::report_limits::REASON_BYTES;

use super::monitor::StopCause;
use super::{out_of_iterations, reply};
use crate::checks::passed_values;
use crate::process::child::{CommandResult, Exit};
use crate::workspace::LocalWorkspace;
use crate::workspace::attempt_folder::{AGENT_REPORT_BYTES, AgentReport, SharedFolder};
use crate::{AgentEnd, AgentJob, AgentReporter, AgentRun, ProviderOutage};

/// How a `run` agent ended and what it cost, from its exit status and its report.
pub(super) fn read_agents_report(
    workspace: &mut LocalWorkspace,
    shared: &SharedFolder,
    job: AgentJob,
    ran: &CommandResult,
    reporter: &dyn AgentReporter,
) -> Option<AgentRun> {
    let cost = shared.cost_micros().unwrap_or_else(|error| {
        workspace.note(&format!("the cost is unknown, since the report cannot be used: {error:#}"));
        None
    });
    cost.inspect(|micros| reporter.note_cost(*micros));
    let AgentReport { summary, question, outage, retry_after_seconds } =
        shared.agent_report().unwrap_or_else(|error| {
            workspace.note(&format!("the report's texts cannot be used: {error:#}"));
            AgentReport::default()
        });
    let [question, outage] = [question, outage].map(|text| text.filter(|it| !it.trim().is_empty()));
    let end = match (ran.exit, job) {
        (Exit::Status(_), _) if let Some(reason) = outage => {
            let retry_after =
                retry_after_seconds.and_then(|it| Duration::try_from_secs_f64(it).ok());
            AgentEnd::Outage(ProviderOutage { reason, retry_after })
        }
        (Exit::Status(_), AgentJob::Develop(_)) if let Some(question) = question => {
            AgentEnd::Asked(question)
        }
        (Exit::Status(0), AgentJob::Develop(_))
            if summary.is_none()
                && let Some(question) = reply::closing_question(&ran.excerpt) =>
        {
            AgentEnd::Asked(question.into())
        }
        (Exit::Status(0), AgentJob::Develop(_)) => AgentEnd::Finished(summary.unwrap_or_default()),
        (Exit::Status(0), AgentJob::Review(..)) => match shared.read_up_to(AGENT_REPORT_BYTES) {
            Ok(Some(verdict)) => AgentEnd::Finished(verdict),
            Ok(None) => {
                AgentEnd::Failed("the reviewer wrote no verdict at $GATERAFT_REPORT".into())
            }
            Err(error) => AgentEnd::Failed(format!("the reviewer's report: {error:#}")),
        },
        _ => by_exit(ran, ""),
    };
    // To assume a cost for each try would let an outage use up the budget.
    let cost_is_known = cost.is_some() || matches!(end, AgentEnd::Outage(_));
    Some(AgentRun { end, cost_is_known })
}

/// Combines what the agent said with why the worker stopped it, if it did, and logs the outcome.
pub(super) fn final_result(
    workspace: &mut LocalWorkspace,
    conclusion: Option<AgentRun>,
    stop_cause: Option<StopCause>,
    ran: &CommandResult,
    is_run_agent: bool,
) -> AgentRun {
    // The cost that a `run` agent has reported counts, even if the agent was stopped.
    let is_whole = is_run_agent || stop_cause.is_none();
    let cost_is_known = conclusion.as_ref().is_some_and(|run| run.cost_is_known && is_whole);
    let end = match (stop_cause, conclusion) {
        (Some(StopCause::Budget), _) => AgentEnd::OverBudget,
        (Some(StopCause::Iterations(cap)), _) => out_of_iterations(cap),
        (None, Some(run)) => run.end,
        (Some(StopCause::Exit(_)), _) | (None, None) => by_exit(ran, ", which gave no result,"),
    };
    workspace.note(&match &end {
        AgentEnd::Finished(_) => "the agent has finished".into(),
        AgentEnd::OverBudget => "the agent was stopped at the task's budget".into(),
        AgentEnd::Asked(_) => "the agent has asked a question".into(),
        AgentEnd::Outage(ProviderOutage { reason: why, .. })
        | AgentEnd::Failed(why)
        | AgentEnd::Crashed(why) => why.lines().next().unwrap_or_default().to_owned(),
    });
    let end = match end {
        AgentEnd::Finished(reply) => AgentEnd::Finished(reply),
        AgentEnd::OverBudget => AgentEnd::OverBudget,
        AgentEnd::Asked(question) => {
            AgentEnd::Asked(passed_values::fit_to_show(workspace, &question, REASON_BYTES))
        }
        AgentEnd::Outage(outage) => AgentEnd::Outage(ProviderOutage {
            reason: workspace.secrets.mask(outage.reason.trim()),
            ..outage
        }),
        AgentEnd::Failed(why) => AgentEnd::Failed(workspace.secrets.mask(&why)),
        AgentEnd::Crashed(why) => AgentEnd::Crashed(workspace.secrets.mask(&why)),
    };
    AgentRun { end, cost_is_known }
}

/// The end of a run of which only the exit is known.
fn by_exit(ran: &CommandResult, remark: &str) -> AgentEnd {
    match ran.exit {
        Exit::Status(126 | 127 | 129..=192) | Exit::Stopped => {
            AgentEnd::Crashed(ran.describe("the agent"))
        }
        Exit::TimedOut(_) => AgentEnd::Failed(ran.describe("the agent")),
        Exit::Status(_) => AgentEnd::Failed(ran.describe(&format!("the agent{remark}"))),
    }
}
