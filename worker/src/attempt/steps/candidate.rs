//! Building a candidate of the merge line, and landing one. A candidate is gated as any commit is.

use anyhow::{Context, Result};
use gateraft_proto::v1::record_merge_request::{BaseMoved, Built, Outcome};
use gateraft_proto::v1::{BuildStep, MergeStep};

use super::merge::{Pushed, landed_late, push};
use crate::Workspace;
use crate::attempt::Attempt;
use crate::attempt::result::AttemptResult;

pub(super) async fn build(
    workspace: &mut dyn Workspace,
    step: &BuildStep,
) -> Result<AttemptResult> {
    let first = step.changes.first().and_then(|change| change.revision.as_ref());
    let first = step.on.as_ref().or(first).context("there is nothing to build")?;
    let tip = workspace.fetch_base(first).await?;
    if let Some(late) = landed_late(workspace, &tip, &step.doubtful_commits).await? {
        return Ok(late);
    }
    let parent = step.on.as_ref().map_or(tip, |on| on.commit.clone());
    let commits = workspace.build(step, &parent).await?;
    Ok(AttemptResult::Merge(Outcome::Built(Built { parent, commits })))
}

pub(super) async fn land(
    attempt: &Attempt,
    workspace: &mut dyn Workspace,
    step: &MergeStep,
) -> Result<AttemptResult> {
    let landing = step.landing.as_ref().context("the assignment has no candidate")?;
    let tip = workspace.fetch_base(landing).await?;
    Ok(match push(attempt, workspace, step, landing, tip).await? {
        Pushed::Ended(result) => result,
        Pushed::BaseIsAt(_) => AttemptResult::Merge(Outcome::BaseMoved(BaseMoved {})),
    })
}
