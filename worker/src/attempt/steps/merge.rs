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
    if let Some(failure) = super::stack(attempt, workspace).await? {
        return Ok(failure);
    }
    let tip = workspace.fetch_base(revision).await?;
    let outcome = match workspace.rebase(revision, &tip, &step.title).await? {
        RebaseResult::Clean(same) if step.remakes && same.commit == revision.commit => {
            rebased(workspace.remake(&same, &step.title).await?)
        }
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
    let tip = workspace.fetch_base(gated).await?;
    if let Some(late) = landed_late(workspace, &tip, &step.doubtful_commits).await? {
        return Ok(late);
    }
    let landing = match &step.landing {
        Some(landing) => landing.clone(),
        None if workspace.holds(&tip, &gated.commit).await? => return Ok(landed(true)),
        None => match workspace.make_landing(gated, &tip, &step.title).await? {
            Some(landing) => record_landing(attempt, landing).await?,
            None => return catch_up(workspace, gated, &tip, step).await,
        },
    };
    match push(attempt, workspace, step, &landing, tip).await? {
        Pushed::Ended(result) => Ok(result),
        Pushed::BaseIsAt(tip) => catch_up(workspace, gated, &tip, step).await,
    }
}

/// How the push of a landing commit went.
pub(super) enum Pushed {
    Ended(AttemptResult),
    /// The base has gone elsewhere, so the commit can never land.
    BaseIsAt(String),
}

/// Moves the base to the landing commit, unless it has left that commit's parent. `tip` is where the
/// base was a moment ago.
pub(super) async fn push(
    attempt: &Attempt,
    workspace: &mut dyn Workspace,
    step: &MergeStep,
    landing: &Revision,
    mut tip: String,
) -> Result<Pushed> {
    let mut is_accepted = false;
    if tip == landing.base_commit {
        if guard!("confirm-before-landing") {
            attempt.confirm().await?;
        }
        let pushed = workspace.push_landing(landing).await;
        is_accepted = matches!(pushed, Ok(PushResult::Accepted));
        if !is_accepted {
            // The push may have succeeded and its answer been lost, or someone else may have pushed
            // first.
            tip = workspace.fetch_base(landing).await?;
        }
        if tip == landing.base_commit
            && let PushResult::Refused(reason) = pushed?
        {
            return Ok(Pushed::Ended(AttemptResult::Merge(Outcome::Refused(reason))));
        }
    }
    let has_landed = is_accepted
        || workspace.holds(&tip, &landing.commit).await? && guard!("landing-is-recognised");
    if !has_landed {
        return Ok(Pushed::BaseIsAt(tip));
    }
    if let Err(error) = workspace.delete_branches(&step.branches).await {
        workspace.note(&format!("a branch that has landed stays: {error:#}"));
    }
    Ok(Pushed::Ended(landed(false)))
}

/// The attempt's result, if the base holds one of these commits, whose pushes were given up.
pub(super) async fn landed_late(
    workspace: &mut dyn Workspace,
    tip: &str,
    doubtful_commits: &[String],
) -> Result<Option<AttemptResult>> {
    for commit in doubtful_commits {
        if workspace.holds(tip, commit).await? {
            return Ok(Some(AttemptResult::Merge(Outcome::LandedLate(commit.clone()))));
        }
    }
    Ok(None)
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
async fn catch_up(
    workspace: &mut dyn Workspace,
    gated: &Revision,
    tip: &str,
    step: &MergeStep,
) -> Result<AttemptResult> {
    workspace.rebase(gated, tip, &step.title).await.map(caught_up)
}

/// The result of a merge step that has moved its change.
pub(super) fn caught_up(moved: RebaseResult) -> AttemptResult {
    AttemptResult::Merge(match moved {
        RebaseResult::Clean(revision) => rebased(revision),
        RebaseResult::Empty(_) => return landed(true),
        RebaseResult::Conflict(diagnosis) => Outcome::Conflict(diagnosis),
        // The gates have approved it on the old base, and would do so again.
        RebaseResult::Secret { findings, .. } => {
            Outcome::Conflict(format!("On the new base, the change adds a secret:\n{findings}"))
        }
    })
}

pub(super) fn landed(by_others: bool) -> AttemptResult {
    AttemptResult::Merge(Outcome::Landed(Landed { by_others }))
}

pub(super) fn has_landed(result: &AttemptResult) -> bool {
    matches!(result, AttemptResult::Merge(Outcome::Landed(_)))
}

fn rebased(Revision { commit, base_commit, .. }: Revision) -> Outcome {
    Outcome::Rebased(Rebased { commit, base_commit })
}
