//! Landing a gated change on the base, and moving a change to a newer base.
//!
//! The landing commit is in the log before it is pushed, and the push succeeds only over its parent.
//! So however many attempts push it, it lands once; and when the base is at neither, it never will.

use anyhow::{Context, Result};
use gateraft_guards::guard;
use gateraft_proto::v1::record_merge_request::{Landed, Outcome, Rebased};
use gateraft_proto::v1::*;

use crate::attempt::Attempt;
use crate::attempt::result::AttemptResult;
use crate::{PushResult, RebaseResult, Workspace};

pub(super) async fn rebase(
    attempt: &Attempt,
    workspace: &mut dyn Workspace,
    step: &RebaseStep,
) -> Result<AttemptResult> {
    let Some(revision) = &attempt.assignment.revision else {
        let pinned = workspace.pin(step.source_branch(), &step.merged_commits).await?;
        return Ok(AttemptResult::Merge(rebased(pinned)));
    };
    let tip = workspace.fetch_base(revision).await?;
    let outcome = match workspace.rebase(revision, &tip, &step.title).await? {
        RebaseResult::Clean(revision) | RebaseResult::Empty(revision) => rebased(revision),
        RebaseResult::Conflict(diagnosis) => Outcome::Conflict(diagnosis),
        // The gates come next, and ask for the correction.
        RebaseResult::Secret { unmoved, .. } => rebased(unmoved),
    };
    Ok(AttemptResult::Merge(outcome))
}

pub(super) async fn merge(
    attempt: &Attempt,
    workspace: &mut dyn Workspace,
    step: &MergeStep,
) -> Result<AttemptResult> {
    let gated = attempt.assignment.revision.as_ref().context("there is nothing to merge")?;
    let mut tip = workspace.fetch_base(gated).await?;
    let landing = match &step.landing {
        Some(landing) => landing.clone(),
        None if workspace.holds(&tip, gated).await? => return Ok(landed(true)),
        None => match workspace.make_landing(gated, &tip, &step.title).await? {
            Some(landing) => record_landing(attempt, landing).await?,
            None => return catch_up(workspace, gated, &tip, step).await,
        },
    };
    if tip == landing.base_commit {
        if guard!("confirm-before-landing") {
            attempt.confirm().await?;
        }
        let pushed = workspace.push_landing(&landing).await;
        if let Ok(PushResult::Accepted) = pushed {
            return Ok(landed(false));
        }
        // The push may have succeeded and its answer been lost, or someone else may have pushed
        // first.
        tip = workspace.fetch_base(gated).await?;
        if tip == landing.base_commit
            && let PushResult::Refused(reason) = pushed?
        {
            return Ok(AttemptResult::Merge(Outcome::Refused(reason)));
        }
    }
    if workspace.holds(&tip, &landing).await? && guard!("landing-is-recognised") {
        return Ok(landed(false));
    }
    catch_up(workspace, gated, &tip, step).await
}

/// Has the cluster fix the one commit that may be pushed to the base.
pub(super) async fn record_landing(attempt: &Attempt, landing: Revision) -> Result<Revision> {
    let (commit, parent) = (landing.commit.clone(), landing.base_commit.clone());
    let request = RecordLandingRequest { attempt: attempt.attempt_ref(), commit, parent };
    if guard!("landing-before-push") {
        attempt.unless_stopped(attempt.client.record_landing(request)).await?;
    }
    Ok(landing)
}

/// Moves the change to a base that has moved on since the gates ran.
pub(super) async fn catch_up(
    workspace: &mut dyn Workspace,
    gated: &Revision,
    tip: &str,
    step: &MergeStep,
) -> Result<AttemptResult> {
    Ok(AttemptResult::Merge(match workspace.rebase(gated, tip, &step.title).await? {
        RebaseResult::Clean(revision) => rebased(revision),
        RebaseResult::Empty(_) => return Ok(landed(true)),
        RebaseResult::Conflict(diagnosis) => Outcome::Conflict(diagnosis),
        // The gates have approved it on the old base, and would do so again.
        RebaseResult::Secret { findings, .. } => {
            Outcome::Conflict(format!("On the new base, the change adds a secret:\n{findings}"))
        }
    }))
}

fn landed(by_others: bool) -> AttemptResult {
    AttemptResult::Merge(Outcome::Landed(Landed { by_others }))
}

fn rebased(Revision { commit, base_commit, .. }: Revision) -> Outcome {
    Outcome::Rebased(Rebased { commit, base_commit })
}
