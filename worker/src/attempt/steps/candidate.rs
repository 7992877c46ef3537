//! Building a candidate of the merge line, and landing one. A candidate is gated as any commit is.

use anyhow::{Context, Result};
use gateraft_proto::v1::record_merge_request::{BaseMoved, Built, Outcome};
use gateraft_proto::v1::{BuildStep, MergeStep};

use super::merge::{Pushed, has_landed, landed_late, push};
use super::pull_request::batch::{self, Allowance};
use crate::attempt::Attempt;
use crate::attempt::result::AttemptResult;
use crate::{Host, Workspace};

pub(super) async fn build(
    attempt: &Attempt,
    workspace: &mut dyn Workspace,
    host: &dyn Host,
    step: &BuildStep,
) -> Result<AttemptResult> {
    let first = step.changes.first().and_then(|change| change.revision.as_ref());
    let first = step.on.as_ref().or(first).context("there is nothing to build")?;
    let tip = workspace.fetch_base(first).await?;
    if let Some(late) = landed_late(workspace, &tip, &step.doubtful_commits).await? {
        return Ok(late);
    }
    let parent = step.on.as_ref().map_or(tip, |on| on.commit.clone());
    let Allowance { changes, is_one_by_one } = match &step.forge {
        Some(settings) => {
            let forge = host.forge(settings)?;
            attempt
                .unless_stopped(batch::allowance(&*forge, settings, base_of(attempt), step))
                .await?
        }
        None => Allowance { changes: step.changes.len(), is_one_by_one: false },
    };
    let step = BuildStep { changes: step.changes[..changes].into(), ..step.clone() };
    let commits = if changes == 0 { Vec::new() } else { workspace.build(&step, &parent).await? };
    Ok(AttemptResult::Merge(Outcome::Built(Built { parent, commits, is_one_by_one })))
}

pub(super) async fn land(
    attempt: &Attempt,
    workspace: &mut dyn Workspace,
    host: &dyn Host,
    step: &MergeStep,
) -> Result<AttemptResult> {
    let landing = step.landing.as_ref().context("the assignment has no candidate")?;
    let start_over = AttemptResult::Merge(Outcome::BaseMoved(BaseMoved {}));
    let forge = step.forge.as_ref().map(|settings| host.forge(settings)).transpose()?;
    let tip = workspace.fetch_base(landing).await?;
    if let Some((forge, settings)) = forge.as_deref().zip(step.forge.as_ref())
        && tip == landing.base_commit
        && !batch::offer(attempt, workspace, (forge, settings, base_of(attempt)), step, landing)
            .await?
    {
        return Ok(start_over);
    }
    let Pushed::Ended(result) = push(attempt, workspace, step, landing, tip).await? else {
        return Ok(start_over);
    };
    if let Some(forge) = forge.filter(|_| has_landed(&result)) {
        let landed = step.pull_requests.iter().map(|it| (it.number, &*it.commit));
        batch::await_notice(attempt, &*forge, &Vec::from_iter(landed)).await;
    }
    Ok(result)
}

fn base_of(attempt: &Attempt) -> &str {
    attempt.assignment.workspace.as_ref().map_or("", |workspace| &workspace.base)
}
