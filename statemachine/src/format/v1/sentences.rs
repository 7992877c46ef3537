//! The sentences that format 1 stores, word for word. They use no `Display` that may be reworded.

use crate::{Finding, Invalid, ModuleName, Money, Reason, Rejection, StepKind};

pub(crate) fn sentence(reason: Reason) -> String {
    use Reason::*;
    match reason {
        AttemptsUsedUp { limit } => format!(
            "the task has had {limit} attempts, which is the limit; submit its work as a new task"
        ),
        BudgetUsedUp { spent } => format!("the budget is used up: {} spent", dollars(spent)),
        CorrectionsUsedUp { gate, cap } => format!(
            "{gate} still asks for changes, and its max_gate_corrections of {cap} is used up"
        ),
        ForgeRemoved {} => "the project no longer has a [github] table".into(),
        AgentRemoved {} => "the project no longer has an agent to write this task".into(),
        AgentKeptCrashing { step, crashes, cause } => {
            format!("{} crashed its agent {crashes} times: {cause}", name(step))
        }
        NoResult { step, tries, cause } => {
            format!("{} reached no result in {tries} tries: {cause}", name(step))
        }
        WorkersKeptDying { step, rescues } => {
            format!("{} lost its worker {rescues} times, and may be what kills it", name(step))
        }
        BaseKeptMoving { base, updates } => {
            format!("{base} moved on each of the {updates} times that the change was gated again")
        }
        PullRequestTaken { number, by } => format!("pull request #{number} belongs to task {by}"),
        PullRequestFromFork { number } => format!(
            "pull request #{number} is from a fork, and its code would run on a worker; if you \
             trust its author, cancel this task and submit it with --allow-fork"
        ),
        GateAskedForChanges { gate, commit, checks } => {
            let checks = Vec::from_iter(checks.iter().map(|check| check.as_str())).join(", ");
            let checks = if checks.is_empty() { checks } else { format!(" ({checks})") };
            format!("{gate} asked for changes to {:.10}{checks}", commit.as_str())
        }
        PersonAskedForChanges { commit } => {
            format!("a person asked for changes to {:.10}", commit.as_str())
        }
        Conflict { base, diagnosis } => {
            let diagnosis = diagnosis.map(|text| format!(": {text}")).unwrap_or_default();
            format!("the change conflicts with what is now on {base}{diagnosis}")
        }
        Findings { findings } => Vec::from_iter(findings.into_iter().map(finding)).join("\n\n"),
        // Format 1 has only the last of these.
        ForkPushed { .. } | LeftForgeQueue {} => reason.to_string(),
        MergeStopped { cause } => sentence(*cause),
        PushRefused { cause: text } | Text(text) => text,
    }
}

/// The refusal that format 1 stores in place of [`Rejection::UnknownModule`].
pub(crate) fn unknown_module(module: &ModuleName, known: &[ModuleName]) -> Rejection {
    let known = Vec::from_iter(known.iter().map(ModuleName::as_str)).join(", ");
    Invalid::new("module", format!("\"{module}\" is not one of the project's: {known}")).into()
}

fn name(step: StepKind) -> String {
    match step {
        StepKind::Write => "write".into(),
        StepKind::Correct => "correct".into(),
        StepKind::Gate(gate) => format!("run_{gate}"),
        StepKind::Publish => "publish".into(),
        StepKind::Rebase => "rebase".into(),
        StepKind::Merge => "merge".into(),
        // Format 1 has no other.
        newer => newer.to_string(),
    }
}

fn dollars(Money { micros }: Money) -> String {
    let fraction = format!("{:06}", micros % 1_000_000);
    format!("${}.{:0<2}", micros / 1_000_000, fraction.trim_end_matches('0'))
}

fn finding(Finding { check, message, file, line, rule, .. }: Finding) -> String {
    let line = line.map(|line| format!(":{line}")).unwrap_or_default();
    let location = file.map(|file| format!("{file}{line}: ")).unwrap_or_default();
    let rule = rule.map(|rule| format!("({rule}) ")).unwrap_or_default();
    format!("[{check}] {location}{rule}{message}")
}
