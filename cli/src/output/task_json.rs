//! A task and its parts, as JSON.

use gateraft_proto::money;
use gateraft_proto::v1::{
    Attempt, CheckResult, Concern, Event, Finding, MergeCandidate, MergeLine, PullRequest, Skip,
    Suspension, Task, TaskChange, TaskInLine, TaskRef, TaskSummary, Verdict,
};
use serde_json::{Value, json};

use super::task::decision;
use super::terminal;

fn line_json(line: &MergeLine) -> Value {
    let task = |it: &TaskInLine| {
        let TaskRef { project, id } = it.task.clone().unwrap_or_default();
        json!({"project": project, "id": id, "status": it.status, "waiting_for": it.waiting_for})
    };
    let candidate = |it: &MergeCandidate| {
        json!({
            "commit": it.commit,
            "changes": it.changes,
            "task": it.task.as_ref().map(|task| &task.id),
            "stage": it.stage,
            "waiting_for": it.waiting_for,
        })
    };
    json!({
        "length": line.length,
        "window": line.window,
        "tasks": line.tasks.iter().map(task).collect::<Value>(),
        "candidates": line.candidates.iter().map(candidate).collect::<Value>(),
    })
}

fn suspension_json(suspension: Suspension) -> Value {
    let Suspension { cause, detail, check, approval, since_unix_ms } = suspension;
    let since = terminal::time(since_unix_ms);
    json!({"cause": cause, "detail": detail, "check": check, "approval": approval, "since": since})
}

pub fn event_json(unix_ms: u64, kind: &str, message: &str, by: &Option<String>) -> Value {
    json!({"time": terminal::time(unix_ms), "kind": kind, "message": message, "by": by})
}

/// Where a write has left a task.
pub fn change_json(id: &str, change: &TaskChange) -> Value {
    json!({"id": id, "status": change.status, "changed": change.changed})
}

pub fn summary_json(task: TaskSummary) -> Value {
    json!({
        "id": task.id,
        "title": task.title,
        "status": task.status,
        "concerns": task.concerns,
        "spent_micros": task.spent_micros,
        "spent_unknown": task.spent_unknown,
        "suspended": task.suspended.map(suspension_json),
        "after": task.after,
        "awaited_tasks": task.awaited_tasks,
        "priority": task.priority,
    })
}

pub fn task_json(task: &Task) -> Value {
    let finding = |f: &Finding| {
        json!({
            "check": f.check,
            "message": f.message,
            "file": f.file,
            "line": f.line,
            "rule": f.rule,
            "severity": f.severity().word(),
        })
    };
    let skip = |skip: &Skip| json!({"check": skip.check, "reason": skip.reason});
    let check = |c: &CheckResult| {
        json!({
            "name": c.name,
            "result": c.outcome().word(),
            "reused": c.reused,
            "duration_ms": c.duration_ms,
            "tests": c.tests.map(|t| json!({"passed": t.passed, "failed": t.failed, "skipped": t.skipped})),
            "test_changes": c.test_changes.map(|t| json!({"added": t.added, "removed": t.removed})),
            "cost_micros": c.cost_micros,
        })
    };
    let concern = |c: &Concern| json!({"kind": c.kind, "file": c.file, "message": c.message});
    let verdict = |v: &Verdict| {
        json!({
            "gate": v.gate,
            "verdict": decision(v),
            "commit": v.commit,
            "checks": v.checks.iter().map(check).collect::<Value>(),
            "findings": v.findings.iter().map(finding).collect::<Value>(),
            "skipped": v.skipped.iter().map(skip).collect::<Value>(),
        })
    };
    let attempt = |a: &Attempt| {
        json!({
            "attempt": a.number(),
            "step": a.step,
            "worker": a.worker,
            "outcome": a.outcome,
            "cost_micros": a.cost_micros,
            "by_fallback": a.by_fallback,
            "commit": a.commit,
            "summary": a.summary,
        })
    };
    let pull_request = |p: &PullRequest| {
        json!({
            "number": p.number,
            "url": p.url,
            "state": p.state().word(),
            "problem": p.problem,
        })
    };
    let event = |e: &Event| event_json(e.unix_ms, &e.kind, &e.message, &e.by);
    json!({
        "id": task.id,
        "title": task.title,
        "prompt": task.prompt,
        "status": task.status,
        "concerns": task.concerns.iter().map(concern).collect::<Value>(),
        "waiting_for": task.waiting_for,
        "suspended": task.suspended.clone().map(suspension_json),
        "commit": task.commit,
        "base_commit": task.base_commit,
        "draft": task.draft.as_ref().map(|draft| &draft.commit),
        "draft_ref": task.draft.as_ref().and_then(|draft| draft.git_ref()),
        "summary": task.summary,
        "branch": task.branch,
        "source_branch": task.source_branch,
        "module": task.module,
        "agent": task.agent,
        "merged_as": task.merged_as,
        "merges_when_approved": task.merges_when_approved,
        "place_in_line": task.place_in_line,
        "merge_line": task.merge_line.as_ref().map(line_json),
        "pull_request": task.pull_request.as_ref().map(pull_request),
        "issue": task.issue.as_ref().map(|it| json!({"number": it.number, "url": it.url, "problem": it.problem})),
        "after": task.after,
        "spent_micros": task.spent_micros,
        "priority": task.priority,
        "spent_unknown": task.spent_unknown,
        "task_budget_micros": money::limit_micros(task.budget),
        "max_gate_corrections": task.max_gate_corrections,
        "blocked": task.blocked.as_ref().map(|b| json!({"origin": b.origin, "reason": b.reason})),
        "verdicts": task.verdicts.iter().map(verdict).collect::<Value>(),
        "attempts": task.attempts.iter().map(attempt).collect::<Value>(),
        "events": task.events.iter().map(event).collect::<Value>(),
    })
}
