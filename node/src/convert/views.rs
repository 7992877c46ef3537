//! Converts tasks to the API's messages.

use gateraft_proto::v1 as pb;
use gateraft_statemachine::{
    Attempt, AttemptId, Budget, Decision, Ending, PermissionId, Phase, RegistryEntry, Severity,
    Skip, State, Suspension, SuspensionCause, Task, TaskEvent, TaskKey, Timestamp, Verdict,
    WaitReason,
};

use super::evidence::{check_result_out, concern_out, red_base_out};
use super::merge_line::merge_line;
use super::projects::gate_names;
use super::pull_requests::pull_request_out;

pub(crate) fn attempt_id_out(attempt_id: AttemptId) -> pb::Token {
    pb::Token { cluster: attempt_id.cluster.0, sequence: attempt_id.sequence }
}

pub(super) fn budget_out(budget: Budget) -> pb::Budget {
    let limit = match budget {
        Budget::Limited(money) => pb::budget::Limit::Micros(money.micros),
        Budget::Unlimited => pb::budget::Limit::Unlimited(true),
    };
    pb::Budget { limit: Some(limit) }
}

pub(crate) fn summary(state: &State, task: &Task) -> pb::TaskSummary {
    pb::TaskSummary {
        id: task.key.task.to_string(),
        title: task.spec.title.clone(),
        status: task.status().to_string(),
        spent_micros: task.spent().micros,
        spent_unknown: task.spent_unknown(),
        suspended: suspension(state, task),
        concerns: task.concerns().len() as u32,
        after: task.spec.after.iter().map(ToString::to_string).collect(),
        awaited_tasks: state.awaited_tasks(task).iter().map(ToString::to_string).collect(),
        priority: task.spec.options.priority,
        awaits_rearm: task.needs_agent()
            && matches!(state.wait_reason(task), WaitReason::Rearm { .. }),
        has_question: task.question().is_some(),
    }
}

fn suspension(state: &State, task: &Task) -> Option<pb::Suspension> {
    let Suspension { check, since, cause } = state.suspension(task)?;
    let approval = match state.wait_reason(task) {
        WaitReason::Approval(id, _) => Some(id.to_string()),
        _ => None,
    };
    let word = match cause {
        SuspensionCause::Permission(_) => "approval",
        SuspensionCause::RateLimit { .. } => "rate_limit",
    };
    Some(pb::Suspension {
        cause: word.into(),
        detail: cause.text().into(),
        check: check.as_ref().map(ToString::to_string),
        approval,
        since_unix_ms: since.0,
    })
}

pub(crate) fn approval(
    (id, running, suspension): (PermissionId, &RegistryEntry, &Suspension),
    now: Timestamp,
) -> pb::Approval {
    pb::Approval {
        id: id.to_string(),
        task: Some(task_ref(&running.task)),
        step: running.action.kind().to_string(),
        check: suspension.check.as_ref().map(ToString::to_string),
        request: suspension.cause.text().into(),
        worker: running.worker.name.to_string(),
        age_ms: now.0.saturating_sub(suspension.since.0),
    }
}

pub(super) fn task_ref(key: &TaskKey) -> pb::TaskRef {
    pb::TaskRef { project: key.project.to_string(), id: key.task.to_string() }
}

pub(crate) fn task(state: &State, task: &Task) -> pb::Task {
    let pb::TaskSummary {
        id,
        title,
        status,
        spent_micros,
        spent_unknown,
        suspended,
        after,
        priority,
        ..
    } = summary(state, task);
    let ceilings = task.ceilings_or(state.config_of(task).ceilings);
    let merged_as = task.landed_as();
    let base = task.merge.as_ref().map(|merge| &merge.base);
    let place = base.and_then(|base| state.tasks_in_line(base).position(|it| it.key == task.key));
    pb::Task {
        id,
        title,
        prompt: task.spec.prompt.clone(),
        status,
        waiting_for: waiting_for(state, task),
        commit: task.revision.as_ref().map(|revision| revision.commit.to_string()),
        base_commit: task.revision.as_ref().map(|revision| revision.base_commit.to_string()),
        branch: task.branch(),
        source_branch: task.source_branch.as_ref().map(ToString::to_string),
        module: task.module.to_string(),
        after,
        priority,
        spent_micros,
        spent_unknown,
        budget: Some(budget_out(ceilings.budget)),
        max_gate_corrections: ceilings.max_gate_corrections,
        blocked: block(task),
        verdicts: task.verdicts.iter().map(|each| verdict(each)).collect(),
        attempts: task.attempts.iter().map(|each| attempt(task, each)).collect(),
        events: task.events.iter().map(event).collect(),
        agent: task.agent.as_ref().map(ToString::to_string),
        merged_as: merged_as.map(ToString::to_string),
        suspended,
        pull_request: task.pull_request().map(pull_request_out),
        gates: gate_names(state.config_of(task)),
        draft: draft(task),
        summary: task.summary().map(Into::into),
        concerns: task.concerns().into_iter().map(concern_out).collect(),
        merge_line: base.map(|base| merge_line(state, base)),
        place_in_line: place.map(|place| place as u32 + 1),
        merges_when_approved: task.has_early_merge() && !task.is_final(),
        mergeable: task.takes_merge(),
        issue: task.issue().map(|it| pb::Issue {
            number: it.number,
            url: it.url.clone(),
            problem: None,
        }),
    }
}

fn draft(task: &Task) -> Option<pb::TaskDraft> {
    let draft = task.draft()?;
    Some(pb::TaskDraft {
        commit: draft.revision.commit.to_string(),
        base_commit: draft.revision.base_commit.to_string(),
        place: Some(match task.held_draft() {
            Some(held) => pb::task_draft::Place::Worker(held.worker.to_string()),
            None => pb::task_draft::Place::GitRef(draft.git_ref(&task.key)),
        }),
        finished: draft.is_finished,
    })
}

pub(super) fn waiting_for(state: &State, task: &Task) -> Option<String> {
    let waiting = state.wait_reason(task);
    (waiting != WaitReason::Nothing).then(|| waiting.to_string())
}

pub(super) fn block(task: &Task) -> Option<pb::Block> {
    let Phase::Blocked(block) = &task.phase else { return None };
    Some(pb::Block { origin: block.origin.to_string(), reason: block.reason.to_string() })
}

pub(super) fn verdict(verdict: &Verdict) -> pb::Verdict {
    let decision = match verdict.decision {
        Decision::Approved => pb::Decision::Approved,
        Decision::ChangesRequested => pb::Decision::ChangesRequested,
    };
    let findings = verdict.findings.iter().map(|finding| pb::Finding {
        check: finding.check.to_string(),
        message: finding.message.clone(),
        file: finding.file.clone(),
        line: finding.line,
        rule: finding.rule.clone(),
        severity: severity_out(finding.severity).into(),
    });
    let skip =
        |skip: &Skip| pb::Skip { check: skip.check.to_string(), reason: skip.reason.clone() };
    pb::Verdict {
        gate: verdict.gate.to_string(),
        decision: decision.into(),
        commit: verdict.commit.to_string(),
        findings: findings.collect(),
        skipped: verdict.skipped.iter().map(skip).collect(),
        checks: verdict.evidence.checks.iter().map(check_result_out).collect(),
        concerns: verdict.evidence.concerns.iter().map(concern_out).collect(),
        red_base: verdict.evidence.red_base.as_ref().map(red_base_out),
    }
}

fn severity_out(severity: Option<Severity>) -> pb::Severity {
    match severity {
        None => pb::Severity::Unspecified,
        Some(Severity::Note) => pb::Severity::Note,
        Some(Severity::Warning) => pb::Severity::Warning,
        Some(Severity::Error) => pb::Severity::Error,
    }
}

fn attempt(task: &Task, attempt: &Attempt) -> pb::Attempt {
    let accepted = task.accepted.iter().rfind(|it| it.attempt_id == attempt.attempt_id);
    let outcome = match attempt.ending {
        None => "running",
        Some(Ending::Verdict(_) | Ending::Revision(_)) => "accepted",
        Some(Ending::Merge(_) | Ending::PullRequest(_)) => "accepted",
        Some(Ending::Failure(_)) => "failed",
        Some(Ending::Superseded) => "superseded",
    };
    pb::Attempt {
        token: Some(attempt_id_out(attempt.attempt_id)),
        step: attempt.step.to_string(),
        worker: attempt.worker.to_string(),
        outcome: outcome.into(),
        started_unix_ms: attempt.started.0,
        cost_micros: attempt.counted_cost().map(|cost| cost.micros),
        by_fallback: task.is_by_fallback(attempt.attempt_id),
        commit: accepted.map(|revision| revision.commit.to_string()),
        summary: task.summary_of(attempt.attempt_id).map(Into::into),
    }
}

fn event(event: &TaskEvent) -> pb::Event {
    pb::Event {
        number: event.number,
        unix_ms: event.at.0,
        kind: event.kind.name().into(),
        message: event.kind.to_string(),
        by: event.by.as_ref().map(ToString::to_string),
    }
}
