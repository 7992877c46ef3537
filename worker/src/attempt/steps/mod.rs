//! What an attempt does for each kind of step.

mod candidate;
mod develop;
mod drafts;
mod gate;
mod merge;
mod pull_request;

use anyhow::{Result, bail};
use gateraft_guards::guard;
use gateraft_proto::v1::{Failure, assignment};

use super::Attempt;
use super::result::AttemptResult;
use crate::{Host, Workspace};

/// Does the assigned step. An error that a remote has caused becomes a failure of its own kind.
pub(super) async fn run(
    attempt: &Attempt,
    workspace: &mut dyn Workspace,
    host: &dyn Host,
) -> Result<AttemptResult> {
    let error = match run_step(attempt, workspace, host).await {
        Err(error) if !attempt.stop.is_cancelled() => error,
        result => return result,
    };
    match workspace.classify(&error).await {
        Failure::Infra => Err(error),
        failure => Ok(AttemptResult::Failure(failure, format!("{error:#}"))),
    }
}

/// Each kind of step is boxed, so that an attempt takes only the memory that its own kind needs.
async fn run_step(
    attempt: &Attempt,
    workspace: &mut dyn Workspace,
    host: &dyn Host,
) -> Result<AttemptResult> {
    match &attempt.assignment.step {
        Some(assignment::Step::Dev(step)) => Box::pin(develop::run(attempt, workspace, step)).await,
        Some(assignment::Step::Gate(step)) => Box::pin(gate::run(attempt, workspace, step)).await,
        Some(assignment::Step::Rebase(step)) => {
            Box::pin(merge::rebase(attempt, workspace, step)).await
        }
        Some(assignment::Step::Merge(step)) => match &step.pull_request {
            Some(order) => {
                Box::pin(pull_request::merge(attempt, workspace, host, step, order)).await
            }
            None if step.is_candidate => {
                Box::pin(candidate::land(attempt, workspace, host, step)).await
            }
            None => Box::pin(merge::merge(attempt, workspace, step)).await,
        },
        Some(assignment::Step::Publish(step)) => {
            Box::pin(pull_request::open(attempt, workspace, host, step)).await
        }
        Some(assignment::Step::Build(step)) => {
            Box::pin(candidate::build(attempt, workspace, host, step)).await
        }
        Some(assignment::Step::Clash(step)) => {
            Box::pin(gate::find_clash(attempt, workspace, step)).await
        }
        None => bail!("this worker is too old for the step"),
    }
}

/// Puts the work that the task stands on, if any, on the base's tip. Returns the attempt's result if
/// that cannot be done.
async fn stack(attempt: &Attempt, workspace: &mut dyn Workspace) -> Result<Option<AttemptResult>> {
    let below = &attempt.assignment.below;
    if below.is_empty() || !guard!("stack-has-work-below") {
        return Ok(None);
    }
    let reason = workspace.stack_on(below, attempt.assignment.keeps_below).await?;
    Ok(reason.map(|reason| AttemptResult::Failure(Failure::CannotStack, reason)))
}
