//! A task and its parts, as text.

use gateraft_proto::short;
use gateraft_proto::v1::{
    CheckResult, Concern, Decision, Event, Finding, MergeCandidate, Skip, Task, TaskRef, Verdict,
};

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

pub fn decision(verdict: &Verdict) -> &'static str {
    if verdict.decision() == Decision::Approved { "approved" } else { "changes_requested" }
}
