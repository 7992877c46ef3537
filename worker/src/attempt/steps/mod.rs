//! What an attempt does for each kind of step.

mod checks;
mod develop;
mod gate;
mod merge;
mod pull_request;

use anyhow::{Result, bail};
use gateraft_proto::v1::assignment;

use super::Attempt;
use super::result::AttemptResult;
use crate::{Host, Workspace};

/// Does the assigned step. Each kind is boxed, so that an attempt takes only the memory that its
/// own kind needs.
pub(super) async fn run(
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
            None => Box::pin(merge::merge(attempt, workspace, step)).await,
        },
        Some(assignment::Step::Publish(step)) => {
            Box::pin(pull_request::open(attempt, workspace, host, step)).await
        }
        None => bail!("this worker is too old for the step"),
    }
}
