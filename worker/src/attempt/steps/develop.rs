//! A dev step: taking up what earlier runs have left, running the agent, and committing its work.

use std::borrow::Cow;
use std::time::Duration;

use anyhow::{Result, ensure};
use gateraft_guards::{guard, planted};
use gateraft_proto::v1::{Correction, DevStep, Draft, DraftPlace, Failure, Revision};

use super::drafts::DraftSaver;
use crate::attempt::Attempt;
use crate::attempt::agent_runs::AgentRuns;
use crate::attempt::result::AttemptResult;
use crate::host::SECRET_CORRECTION;
use crate::{AgentEnd, AgentJob, AgentWork, FinishedWork, Workspace};

/// How long finished work keeps its slot for a remote that is away. It then waits on this worker.
const PUSH_PATIENCE: Duration = Duration::from_secs(5);

pub(super) async fn run(
    attempt: &Attempt,
    workspace: &mut dyn Workspace,
    step: &DevStep,
) -> Result<AttemptResult> {
    let (agent_runs, mut saver) =
        (AgentRuns::new(attempt, step.budget_left), DraftSaver::new(attempt));
    let result = develop(attempt, workspace, step, &agent_runs, &mut saver).await;
    let keep_work = async {
        let (mut result, place) = match result {
            Ok(AttemptResult::Revision(work)) => {
                deliver(attempt, workspace, &mut saver, work).await
            }
            other if planted!("draft-at-the-end") => (other, None),
            other => (other, saver.save_last(workspace).await),
        };
        if let (Ok(AttemptResult::Failure(failure, reason)), Some(place)) = (&mut result, place)
            && !matches!(failure, Failure::Question | Failure::RemoteOutage)
        {
            *reason = format!("{}\n{place}", reason.trim_end());
        }
        result
    };
    // Neither waits for the other, since the cluster or the remote may be away.
    futures::join!(agent_runs.report_final_spend(true), keep_work).1
}

/// Pushes finished work, or else keeps it on this worker and says how to fetch it.
async fn deliver(
    attempt: &Attempt,
    workspace: &mut dyn Workspace,
    saver: &mut DraftSaver<'_>,
    work: FinishedWork,
) -> (Result<AttemptResult>, Option<String>) {
    let patience = attempt.assignment.keeps_work.then_some(PUSH_PATIENCE);
    let Err(error) = workspace.hand_off(&work.revision, patience).await else {
        return (Ok(AttemptResult::Revision(work)), None);
    };
    let place = match guard!("refused-work-is-held") {
        true => saver.hold(workspace, &work.revision, DraftPlace::HeldFinished).await,
        false => None,
    };
    let failure = workspace.classify(&error).await;
    (Ok(AttemptResult::Failure(failure, format!("{error:#}"))), place)
}

/// Runs the agent until it has left work without a secret, or has used up its corrections for that.
async fn develop(
    attempt: &Attempt,
    workspace: &mut dyn Workspace,
    step: &DevStep,
    agent_runs: &AgentRuns<'_>,
    saver: &mut DraftSaver<'_>,
) -> Result<AttemptResult> {
    // Finished work is pushed as it is, and moved later.
    if !step.only_pushes
        && let Some(failure) = super::stack(attempt, workspace).await?
    {
        return Ok(failure);
    }
    let draft = newest_draft(workspace, step, saver).await?;
    match (draft, &attempt.assignment.revision, &step.correction) {
        (Some(draft), ..) => {
            if let Some(work) = workspace.resume(step, &draft).await? {
                return Ok(AttemptResult::Revision(work));
            }
        }
        (None, Some(revision), Some(correction)) if correction.rebase => {
            workspace.check_out_on_base(revision).await?;
        }
        (None, revision, _) => workspace.check_out(revision.as_ref()).await?,
    }
    saver.begin(workspace, step)?;
    ensure!(!step.only_pushes, "the finished work needs another run of the agent");

    let (mut step, mut corrections) = (Cow::Borrowed(step), 0);
    loop {
        let run = agent_runs.run(workspace, AgentJob::Develop(&step), true);
        let reply = match saver.during(run).await? {
            AgentEnd::Finished(reply) => reply,
            end => {
                let mut result = unfinished(attempt, end);
                if let (AttemptResult::Failure(_, reason), Some(correction), 1..) =
                    (&mut result, &step.correction, corrections)
                {
                    *reason += "\nIt was to remove a secret from its work, which was not pushed:\n";
                    *reason += &correction.diagnosis;
                }
                return Ok(result);
            }
        };
        let findings = match workspace.commit(&step, &reply).await? {
            AgentWork::Committed(work) => return Ok(AttemptResult::Revision(work)),
            AgentWork::Question(question) => {
                return Ok(AttemptResult::Failure(Failure::Question, question));
            }
            AgentWork::Unusable(reason) => {
                return Ok(AttemptResult::Failure(Failure::AgentFailed, reason));
            }
            AgentWork::Secret(findings) => findings,
        };
        let reason = format!("the agent's work holds a secret, so nothing was pushed\n{findings}");
        if corrections == step.secret_corrections && guard!("secret-correction-cap") {
            return Ok(AttemptResult::Failure(Failure::AgentFailed, reason));
        }
        workspace.note(&reason);
        corrections += 1;
        step.to_mut().correction = Some(Correction {
            gate: SECRET_CORRECTION.into(),
            reason: String::new(),
            diagnosis: findings,
            rebase: false,
        });
    }
}

/// The furthest that an earlier run of this step has got, if one has left anything.
async fn newest_draft(
    workspace: &mut dyn Workspace,
    step: &DevStep,
    saver: &mut DraftSaver<'_>,
) -> Result<Option<Draft>> {
    for git_ref in step.unheard_refs.iter().filter(|_| guard!("look-for-unheard-work")) {
        if let Some(finished) = workspace.find_unheard(git_ref).await? {
            return Ok(Some(finished));
        }
    }
    if let Some(held) = &step.held {
        if workspace.has_held(held).await? {
            return Ok(Some(held.clone()));
        }
        saver.record(DraftPlace::Gone, Revision::default()).await;
        ensure!(
            !step.only_pushes || planted!("push-only-runs-no-agent"),
            "this worker no longer has the work that it was to push"
        );
    }
    Ok(step.draft.clone())
}

/// The result of a run that has not finished.
fn unfinished(attempt: &Attempt, end: AgentEnd) -> AttemptResult {
    let (failure, reason) = match end {
        AgentEnd::Outage(outage) if attempt.assignment.keeps_work => {
            return AttemptResult::ProviderOutage(outage);
        }
        AgentEnd::Outage(outage) => {
            (Failure::AgentFailed, format!("the provider stayed out: {}", outage.reason))
        }
        AgentEnd::Asked(question) => (Failure::Question, question),
        AgentEnd::Crashed(reason) => (Failure::AgentCrashed, reason),
        AgentEnd::Failed(reason) | AgentEnd::Finished(reason) => (Failure::AgentFailed, reason),
        AgentEnd::OverBudget => {
            (Failure::OverBudget, "the budget is used up, so the agent was stopped".into())
        }
    };
    AttemptResult::Failure(failure, reason)
}
