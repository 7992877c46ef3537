//! The steps that talk to a forge. Each begins by reading the pull request, so an attempt that
//! follows a lost one finds what that one did.

pub(super) mod batch;
mod merge;
mod way;

use anyhow::{Context, Result, bail};
use gateraft_proto::v1::*;

pub(super) use self::merge::merge;
use crate::attempt::Attempt;
use crate::attempt::result::AttemptResult;
use crate::forge::{PullRequest, Unavailable, sync};
use crate::host::forge_of;
use crate::{Host, Workspace};

/// Opens the task's pull request, or brings the one that exists up to date.
pub(super) async fn open(
    attempt: &Attempt,
    workspace: &mut dyn Workspace,
    host: &dyn Host,
    step: &PublishStep,
) -> Result<AttemptResult> {
    let order = step.order.as_ref().context("the assignment has no order")?;
    let forge = &*forge_of(host, &order.github)?;
    let commit = attempt.assignment.revision.as_ref().map_or("", |revision| &revision.commit);
    let found = match attempt.unless_stopped(sync::find(forge, order)).await? {
        Some(found) => found,
        None => {
            attempt.confirm().await?;
            attempt.unless_stopped(sync::open(forge, order, commit)).await?
        }
    };
    workspace.note(&format!("the pull request is {}", found.url));
    if step.first_look {
        return Ok(AttemptResult::Sighting(Box::new(
            attempt.unless_stopped(sync::first_look(forge, order, found)).await?,
        )));
    }
    ensure_current(workspace, &found, commit).await?;
    Ok(AttemptResult::Sighting(Box::new(
        attempt.unless_stopped(sync::align(forge, order, found)).await?,
    )))
}

/// Fails unless the pull request shows its branch's real tip. The API learns of a push a moment
/// after git, and its old head would look like a person's push.
async fn ensure_current(
    workspace: &mut dyn Workspace,
    found: &PullRequest,
    commit: &str,
) -> Result<()> {
    let differs = found.state == PullRequestState::Open && found.head != commit;
    let Some(branch) = found.branch.as_ref().filter(|_| differs) else { return Ok(()) };
    let tip = loop {
        match workspace.branch_tip(branch).await {
            Err(_) if workspace.wait_for_repo().await => {}
            read => break read?,
        }
    };
    match tip {
        Some(tip) if tip == found.head => Ok(()),
        Some(tip) => bail!(Unavailable::because(format!(
            "{branch} is at {tip}, and the pull request does not show that yet"
        ))),
        None => {
            bail!("the project's `repo` has no branch {branch}, which the pull request is from")
        }
    }
}
