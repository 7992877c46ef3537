//! A task and its parts, as text and as JSON.

use gateraft_proto::v1::{
    Attempt, CheckResult, Concern, Decision, Event, Finding, MergeCandidate, MergeLine,
    PullRequest, Skip, Suspension, Task, TaskInLine, TaskRef, Verdict,
};
use gateraft_proto::{money, short};
use serde_json::{Value, json};

use super::terminal::{self, indent, one_line};

pub fn describe_event(event: &Event) -> String {
    format!(
        "{}  {}",
        terminal::time(event.unix_ms),
        terminal::event_line(&event.message, &event.by)
    )
}

pub fn describe_findings(verdict: &Verdict) -> String {
    let describe = |finding: &Finding| {
        let line = finding.line.map(|line| format!(":{line}")).unwrap_or_default();
        let place = finding.file.as_ref().map(|file| format!("{}{line}: ", one_line(file)));
        let message = indent(&finding.message, 2);
        let kind: Vec<_> =
            finding.severity().word().into_iter().chain(finding.rule.as_deref()).collect();
        let kind = (!kind.is_empty()).then(|| format!("({}) ", one_line(&kind.join(", "))));
        let [place, kind] = [place, kind].map(Option::unwrap_or_default);
        format!("[{}] {place}{kind}{}\n", finding.check, message.trim())
    };
    let skip =
        |skip: &Skip| format!("[{}] SKIPPED: {}\n", skip.check, indent(&skip.reason, 2).trim());
    verdict.findings.iter().map(describe).chain(verdict.skipped.iter().map(skip)).collect()
}

/// The task's concerns under a heading, or nothing if it has none.
pub fn describe_concerns(task: &Task) -> String {
    let describe = |Concern { kind, file, message }: &Concern| {
        format!("  {}: {} ({kind})\n", one_line(file), one_line(message))
    };
    match task.concerns.iter().map(describe).collect::<String>() {
        lines if lines.is_empty() => lines,
        lines => format!("Concerns, which only you can judge:\n{lines}\n"),
    }
}

pub fn describe_checks(verdict: &Verdict) -> String {
    let describe = |check: &CheckResult| {
        let details =
            Some(check.details()).filter(|it| !it.is_empty()).map(|it| format!(" ({it})"));
        format!(
            "{}: {}{}\n",
            one_line(&check.name),
            check.outcome().in_words(),
            details.unwrap_or_default()
        )
    };
    match &verdict.checks[..] {
        [] => {
            "(an older gateraft gave this verdict, and did not compare the tests with the base's)\n"
                .into()
        }
        checks => checks.iter().map(describe).collect(),
    }
}

/// Where a task stands, and why, once a command has stopped following it.
pub fn conclusion(name: &TaskRef, task: &Task) -> String {
    let findings = || task.verdicts.last().map(describe_findings).unwrap_or_default();
    let cause = match &task.blocked {
        Some(_) if let Some(question) = task.question() => format!("The agent asks: {question}"),
        Some(block) if block.origin != "gate" => block.reason.clone(),
        Some(block) => format!("{}\n{}", block.reason, findings()),
        None if task.status == "changes_requested" => findings(),
        None => String::new(),
    };
    let waits = task.waiting_for.as_ref().map(|what| format!("It waits for {what}.\n"));
    format!(
        "\n{}Task {name} is {}.\n{}{}",
        describe_concerns(task),
        task.status,
        indent(&cause, 2),
        waits.unwrap_or_default()
    )
}

pub fn describe_candidate(candidate: &MergeCandidate) -> String {
    let state = match (&*candidate.stage, &candidate.waiting_for) {
        (stage, Some(what)) => format!("is {stage}, and waits for {what}"),
        (stage, None) => format!("has {stage}"),
    };
    format!("candidate {} ({}) {state}", short(&candidate.commit), candidate.contents())
}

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

pub fn decision(verdict: &Verdict) -> &'static str {
    if verdict.decision() == Decision::Approved { "approved" } else { "changes_requested" }
}

pub fn suspension_json(suspension: Suspension) -> Value {
    let Suspension { cause, detail, check, approval, since_unix_ms } = suspension;
    let since = terminal::time(since_unix_ms);
    json!({"cause": cause, "detail": detail, "check": check, "approval": approval, "since": since})
}

pub fn event_json(unix_ms: u64, kind: &str, message: &str, by: &Option<String>) -> Value {
    json!({"time": terminal::time(unix_ms), "kind": kind, "message": message, "by": by})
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
            "attempt": a.token.unwrap_or_default().sequence,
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
        "spent_unknown": task.spent_unknown,
        "task_budget_micros": money::limit_micros(task.budget),
        "max_gate_corrections": task.max_gate_corrections,
        "blocked": task.blocked.as_ref().map(|b| json!({"origin": b.origin, "reason": b.reason})),
        "verdicts": task.verdicts.iter().map(verdict).collect::<Value>(),
        "attempts": task.attempts.iter().map(attempt).collect::<Value>(),
        "events": task.events.iter().map(event).collect::<Value>(),
    })
}
