//! The parts of requests, on the way in.

use std::str::FromStr;

use gateraft_proto::v1 as pb;
use gateraft_statemachine::{
    Decision, Failure, Finding, Incarnation, Invalid, MergeResult, Request, Revision, Skip,
    TaskKey, TaskSpec, Token, Verdict, WorkerId,
};
use tonic::Status;

use super::check::severity;
use super::project::parse_at;
use crate::errors;

pub(crate) fn parse<T: FromStr<Err = Invalid>>(text: &str) -> Result<T, Status> {
    text.parse().map_err(errors::invalid)
}

pub(super) fn missing(field: &str) -> Status {
    errors::invalid(Invalid::new(field, "is missing"))
}

pub(crate) fn task_key(task: Option<pb::TaskRef>) -> Result<TaskKey, Status> {
    let task = task.ok_or_else(|| missing("task"))?;
    Ok(TaskKey { project: parse(&task.project)?, task: parse(&task.id)? })
}

pub(crate) fn token(token: Option<pb::Token>) -> Result<Token, Status> {
    let token = token.ok_or_else(|| missing("token"))?;
    Ok(Token { cluster: Incarnation(token.cluster), sequence: token.sequence })
}

pub(crate) fn attempt(attempt: Option<pb::AttemptRef>) -> Result<(TaskKey, Token), Status> {
    let attempt = attempt.ok_or_else(|| missing("attempt"))?;
    Ok((task_key(attempt.task)?, token(attempt.token)?))
}

pub(crate) fn worker(worker: Option<pb::WorkerId>) -> Result<WorkerId, Status> {
    let worker = worker.ok_or_else(|| missing("worker"))?;
    Ok(WorkerId { name: parse(&worker.name)?, incarnation: Incarnation(worker.incarnation) })
}

pub(crate) fn spec(task: pb::NewTask) -> Result<TaskSpec, Invalid> {
    let after = task.after.iter().map(|id| parse_at(id, "after"));
    let mut after = after.collect::<Result<Vec<_>, _>>()?;
    after.sort();
    after.dedup();
    Ok(TaskSpec {
        title: task.title,
        prompt: task.prompt,
        branch: task.branch.as_deref().map(str::parse).transpose()?,
        module: task.module.as_deref().map(str::parse).transpose()?,
        after,
        pull_request: None,
    })
}

pub(crate) fn import(project: &str, tasks: Vec<pb::NewTask>) -> Result<Request, Invalid> {
    let one = |task: pb::NewTask| Ok((parse_at(&task.id, "id")?, spec(task)?.into()));
    let tasks = tasks.into_iter().enumerate().map(|(index, task)| {
        one(task).map_err(|invalid: Invalid| invalid.within(&format!("task.{index}")))
    });
    Ok(Request::Import { project: project.parse()?, tasks: tasks.collect::<Result<_, _>>()? })
}

/// Says what the cluster would refuse whatever it holds: the key's path in the backlog's file, such
/// as `task.3.title`, and the cause.
pub fn check_backlog(request: pb::ImportTasksRequest) -> Result<(), (String, String)> {
    let checked = import(&request.project, request.tasks).and_then(|import| import.validate());
    checked.map_err(|Invalid { field, cause }| (field, cause))
}

pub(crate) fn merge_result(
    token: Token,
    outcome: Option<pb::record_merge_request::Outcome>,
) -> Result<MergeResult, Status> {
    use pb::record_merge_request::Outcome::*;
    Ok(match outcome.ok_or_else(|| missing("outcome"))? {
        Landed(landed) => MergeResult::Landed { by_others: landed.by_others },
        Rebased(new) => MergeResult::Rebased(revision(token, &new.commit, &new.base_commit)?),
        Conflict(diagnosis) => MergeResult::Conflict(diagnosis),
        Refused(reason) => MergeResult::Refused(reason),
    })
}

pub(crate) fn revision(token: Token, commit: &str, base_commit: &str) -> Result<Revision, Status> {
    Ok(Revision { commit: parse(commit)?, base_commit: parse(base_commit)?, token })
}

pub(crate) fn verdict(token: Token, verdict: Option<pb::Verdict>) -> Result<Verdict, Status> {
    let verdict = verdict.ok_or_else(|| missing("verdict"))?;
    let decision = match verdict.decision() {
        pb::Decision::Approved => Decision::Approved,
        pb::Decision::ChangesRequested => Decision::ChangesRequested,
        pb::Decision::Unspecified => return Err(missing("decision")),
    };
    let finding = |finding: pb::Finding| {
        let severity = severity(finding.severity());
        let pb::Finding { check, message, file, line, rule, .. } = finding;
        Ok(Finding { check: parse(&check)?, message, file, line, rule, severity })
    };
    let skip = |pb::Skip { check, reason }| Ok(Skip { check: parse(&check)?, reason });
    Ok(Verdict {
        token,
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
        pb::Failure::Unspecified => Err(missing("failure")),
    }
}
