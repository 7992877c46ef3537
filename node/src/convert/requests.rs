//! Parses the parts of API requests into the state machine's types.

use std::str::FromStr;

use gateraft_proto::v1 as pb;
use gateraft_statemachine::{
    AttemptId, Budget, BuiltCommit, Capabilities, ClientCommand, Decision, Failure, Finding,
    Incarnation, Invalid, Labels, MergeResult, Money, Revision, SavedWork, Severity, Skip, TaskKey,
    Verdict, WorkerId,
};
use tonic::Status;

use crate::errors;

pub(crate) fn parse<T: FromStr<Err = Invalid>>(text: &str) -> Result<T, Status> {
    text.parse().map_err(errors::invalid)
}

/// Parses a value that has the name `field` in the user's input.
pub(crate) fn parse_at<T: FromStr<Err = Invalid>>(text: &str, field: &str) -> Result<T, Invalid> {
    text.parse().map_err(|invalid: Invalid| invalid.at(field))
}

pub(super) fn missing(field: &str) -> Status {
    errors::invalid(Invalid::new(field, "is missing"))
}

pub(crate) fn task_key(task: Option<pb::TaskRef>) -> Result<TaskKey, Status> {
    let task = task.ok_or_else(|| missing("task"))?;
    Ok(TaskKey { project: parse(&task.project)?, task: parse(&task.id)? })
}

pub(crate) fn attempt_id(attempt_id: Option<pb::Token>) -> Result<AttemptId, Status> {
    let attempt_id = attempt_id.ok_or_else(|| missing("token"))?;
    Ok(AttemptId { cluster: Incarnation(attempt_id.cluster), sequence: attempt_id.sequence })
}

pub(crate) fn attempt(attempt: Option<pb::AttemptRef>) -> Result<(TaskKey, AttemptId), Status> {
    let attempt = attempt.ok_or_else(|| missing("attempt"))?;
    Ok((task_key(attempt.task)?, attempt_id(attempt.token)?))
}

pub(crate) fn worker(worker: Option<pb::WorkerId>) -> Result<WorkerId, Status> {
    let worker = worker.ok_or_else(|| missing("worker"))?;
    Ok(WorkerId { name: parse(&worker.name)?, incarnation: Incarnation(worker.incarnation) })
}

pub(crate) fn merge_many(request: &pb::MergeTasksRequest) -> Result<ClientCommand, Invalid> {
    let project = request.project.parse()?;
    let tasks = request.tasks.iter().map(|id| parse_at(id, "tasks"));
    let seen = request.commits.iter();
    let seen = seen.map(|(id, commit)| Ok((parse_at(id, "commits")?, commit.to_ascii_lowercase())));
    match request.all {
        true if request.tasks.is_empty() => Ok(ClientCommand::MergeAll { project }),
        true => Err(Invalid::new("all", "does not go with `tasks`")),
        false => Ok(ClientCommand::MergeNamed {
            project,
            tasks: tasks.collect::<Result<_, _>>()?,
            seen: seen.collect::<Result<_, Invalid>>()?,
        }),
    }
}

pub(crate) fn budget(budget: pb::Budget) -> Result<Budget, Invalid> {
    match budget.limit {
        Some(pb::budget::Limit::Micros(micros)) => Ok(Budget::Limited(Money { micros })),
        Some(pb::budget::Limit::Unlimited(true)) => Ok(Budget::Unlimited),
        _ => Err(Invalid::new("budget", "needs an amount, or unlimited set to true")),
    }
}

/// Parses labels, in lower case. Case is ignored because people type a label once for a project and
/// again for each worker.
pub(crate) fn labels(labels: &[String], field: &str) -> Result<Labels, Invalid> {
    labels.iter().map(|label| parse_at(&label.to_ascii_lowercase(), field)).collect()
}

/// Parses a worker's capabilities. A worker that names none was written for format 1, and is taken
/// to have all the capabilities of that format.
pub(crate) fn capabilities(names: &[String]) -> Result<Capabilities, Status> {
    match names {
        [] => Ok(Capabilities::of_format_1().clone()),
        names => names.iter().map(|name| parse(name)).collect(),
    }
}

pub(crate) fn merge_result(
    attempt_id: AttemptId,
    outcome: Option<pb::record_merge_request::Outcome>,
) -> Result<MergeResult, Status> {
    use pb::record_merge_request::Outcome::*;
    Ok(match outcome.ok_or_else(|| missing("outcome"))? {
        Landed(landed) => MergeResult::Landed { by_others: landed.by_others },
        Rebased(new) => MergeResult::Rebased(revision(attempt_id, &new.commit, &new.base_commit)?),
        Conflict(diagnosis) => MergeResult::Conflict(diagnosis),
        Refused(reason) => MergeResult::Refused(reason),
        Built(built) => {
            let commit = |pb::BuiltCommit { commit, has_approved_tree, has_approved_patch }| {
                Ok(BuiltCommit { commit: parse(&commit)?, has_approved_tree, has_approved_patch })
            };
            let commits = built.commits.into_iter().map(commit).collect::<Result<_, Status>>()?;
            let is_one_by_one = built.is_one_by_one;
            MergeResult::Built { parent: parse(&built.parent)?, commits, is_one_by_one }
        }
        BaseMoved(_) => MergeResult::BaseMoved,
        LandedLate(commit) => MergeResult::LandedLate(parse(&commit)?),
        Clash(text) => MergeResult::Clash(Some(text).filter(|text| !text.is_empty())),
    })
}

pub(crate) fn revision(
    attempt_id: AttemptId,
    commit: &str,
    base_commit: &str,
) -> Result<Revision, Status> {
    Ok(Revision { commit: parse(commit)?, base_commit: parse(base_commit)?, attempt_id })
}

pub(crate) fn saved_work(
    attempt_id: AttemptId,
    request: &pb::RecordDraftRequest,
) -> Result<SavedWork, Status> {
    let revision = || revision(attempt_id, &request.commit, &request.base_commit);
    Ok(match request.place() {
        pb::DraftPlace::Pushed => SavedWork::Pushed(revision()?),
        pb::DraftPlace::Held => SavedWork::Held { revision: revision()?, is_finished: false },
        pb::DraftPlace::HeldFinished => {
            SavedWork::Held { revision: revision()?, is_finished: true }
        }
        pb::DraftPlace::Gone => SavedWork::Gone,
        pb::DraftPlace::Unspecified => return Err(missing("place")),
    })
}

pub(super) fn finding(finding: pb::Finding) -> Result<Finding, Status> {
    let severity = match finding.severity() {
        pb::Severity::Unspecified => None,
        pb::Severity::Note => Some(Severity::Note),
        pb::Severity::Warning => Some(Severity::Warning),
        pb::Severity::Error => Some(Severity::Error),
    };
    let pb::Finding { check, message, file, line, rule, .. } = finding;
    Ok(Finding { check: parse(&check)?, message, file, line, rule, severity })
}

pub(crate) fn verdict(
    attempt_id: AttemptId,
    verdict: Option<pb::Verdict>,
) -> Result<Verdict, Status> {
    let verdict = verdict.ok_or_else(|| missing("verdict"))?;
    let decision = match verdict.decision() {
        pb::Decision::Approved => Decision::Approved,
        pb::Decision::ChangesRequested => Decision::ChangesRequested,
        pb::Decision::Unspecified => return Err(missing("decision")),
    };
    let skip = |pb::Skip { check, reason }| Ok(Skip { check: parse(&check)?, reason });
    Ok(Verdict {
        evidence: super::evidence::evidence(&verdict)?,
        attempt_id,
        gate: parse(&verdict.gate)?,
        commit: parse(&verdict.commit)?,
        decision,
        findings: verdict.findings.into_iter().map(finding).collect::<Result<_, Status>>()?,
        skipped: verdict.skipped.into_iter().map(skip).collect::<Result<_, Status>>()?,
    })
}

pub(crate) fn failure(failure: pb::Failure, retry_after_ms: u64) -> Result<Failure, Status> {
    match failure {
        pb::Failure::Infra => Ok(Failure::Infra),
        pb::Failure::AgentCrashed => Ok(Failure::AgentCrashed),
        pb::Failure::AgentFailed => Ok(Failure::AgentFailed),
        pb::Failure::OverBudget => Ok(Failure::OverBudget),
        pb::Failure::Postponed => Ok(Failure::Postponed { retry_after_ms }),
        pb::Failure::Question => Ok(Failure::Question),
        pb::Failure::PushRefused => Ok(Failure::PushRefused),
        pb::Failure::RemoteOutage => Ok(Failure::RemoteOutage),
        pb::Failure::ProviderOutage => Ok(Failure::ProviderOutage { retry_after_ms }),
        pb::Failure::CannotStack => Ok(Failure::CannotStack),
        pb::Failure::Unspecified => Err(missing("failure")),
    }
}
