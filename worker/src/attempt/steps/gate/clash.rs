//! Finding the commit of the base from which on a change fails, by halving the commits that the base
//! has gained since the change passed.

use anyhow::{Context, Result};
use gateraft_proto::short;
use gateraft_proto::v1::record_merge_request::Outcome;
use gateraft_proto::v1::{Check, ClashStep, Revision};

use super::runner::{Runner, Tree};
use crate::attempt::Attempt;
use crate::attempt::result::AttemptResult;
use crate::{BaseCommit, SetupFailure, Workspace};

pub(in crate::attempt::steps) async fn find_clash(
    attempt: &Attempt,
    workspace: &mut dyn Workspace,
    step: &ClashStep,
) -> Result<AttemptResult> {
    let parts = step.gate.as_ref().and_then(|it| Some((it, it.gate.as_ref()?)));
    let revisions = attempt.assignment.revision.as_ref().zip(step.approved.as_ref());
    let ((gate_step, gate), (revision, approved)) =
        parts.zip(revisions).context("the assignment lacks its gate or a revision")?;
    let mut runner = Runner::new(attempt, workspace, gate_step, gate, revision).await?;
    let mut suspects = runner.workspace.gained_since(approved, &revision.base_commit).await?;
    let mut commands = gate.checks.iter().filter(|check| check.command().is_some());
    if let Some(check) = commands.clone().find(|check| step.checks.contains(&check.name)) {
        for earlier in commands.by_ref().take_while(|other| other.name != check.name) {
            // Its result says whether it builds something that the failing check needs.
            let key = runner.keys.of(Tree::Change, earlier);
            let found = runner.find(earlier, key.as_deref(), false).await?;
            found.run.into_iter().for_each(|run| drop(runner.reuse(earlier, run)));
        }
        while suspects.len() > 1 {
            let later = suspects.split_off(suspects.len() / 2);
            if passes_on(&mut runner, check, approved, &suspects[suspects.len() - 1]).await? {
                suspects = later;
            }
        }
    }
    let text = match suspects.pop().filter(|_| suspects.is_empty()) {
        Some(mut found) => {
            let project = attempt.project();
            found.task =
                step.landed.get(&found.id).map(|id| format!("{project}/{id}")).or(found.task);
            format!(
                "This change clashes with {found}, which is on the base now: it passes without that \
                 commit, and fails with it. `git show {}` shows it. Make the two work together.",
                short(&found.id)
            )
        }
        None => String::new(),
    };
    Ok(AttemptResult::Merge(Outcome::Clash(runner.workspace.mask(&text))))
}

/// Whether the approved work passes the check, when it is merged with this commit of the base.
async fn passes_on<'a>(
    runner: &mut Runner<'a>,
    check: &'a Check,
    approved: &Revision,
    base: &BaseCommit,
) -> Result<bool> {
    runner.workspace.note(&format!("trying the change on {base}"));
    let Some(trial) = runner.workspace.merge_for_trial(approved, &base.id).await? else {
        return Ok(false);
    };
    runner.use_trial(trial);
    match runner.run_without_doubt(Tree::Trial, check, false).await {
        Err(error) if error.is::<SetupFailure>() => Ok(false),
        run => Ok(run?.tool.has_passed()),
    }
}
