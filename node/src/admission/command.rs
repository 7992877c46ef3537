//! Checks the input of every command but `ApplyProject`, whose config is checked as it is built.

use std::sync::Arc;

use gateraft_statemachine::limits::NAME_BYTES;
use gateraft_statemachine::{
    BranchName, Budget, ClientCommand, Command, Evidence, Finding, Invalid, IssueChange,
    MergeResult, ModuleName, ObservedPullRequest, OperatorAction, TaskEdit, TaskId, TaskOptions,
    TaskSpec, Verdict,
};

use super::{check_labels, check_unique, limits};

pub(crate) fn check_command(command: &Command) -> Result<(), Invalid> {
    match command {
        Command::Client { request, .. } => check_client_command(request),
        Command::RegisterWorker { slots, labels, .. } => {
            check_labels("labels", labels)?;
            Invalid::unless_in("slots", *slots, 1..=limits::WORKER_SLOTS)
        }
        Command::NoteCapabilities { capabilities, .. } => {
            let count = capabilities.iter().count();
            Invalid::unless_counted("capabilities", count, "names", 0..=limits::CAPABILITIES)
        }
        Command::RecordRevision { summary: Some(summary), .. } => {
            Invalid::unless_filled("summary", summary, limits::SUMMARY_BYTES)
        }
        Command::RecordGateVerdict { verdict, .. } => check_verdict(verdict),
        Command::RecordCheckRun { run, flaky_tests, .. } => {
            Invalid::unless_within("run", run.details.0.len(), limits::CHECK_RUN_BYTES)?;
            Invalid::unless_counted(
                "flaky_tests",
                flaky_tests.len(),
                "tests",
                0..=limits::FAILURES,
            )?;
            let longest = flaky_tests.iter().map(String::len).max().unwrap_or(0);
            Invalid::unless_within("flaky_tests", longest, limits::FAILURE_BYTES)
        }
        Command::RecordPullRequest { observed, .. }
        | Command::NotePullRequest { observed: Some(observed), .. } => check_pull_request(observed),
        Command::TakeIssue { issue, spec, .. } => {
            Invalid::unless_filled("url", &issue.url, limits::URL_BYTES)?;
            check_task(spec)
        }
        Command::NoteIssue { change: IssueChange::Answered { text, .. }, .. } => {
            Invalid::unless_filled("answer", text, limits::NOTE_BYTES)
        }
        Command::Suspend { number, cause, .. } => {
            Invalid::unless_in("number", *number, 1..=u32::MAX)?;
            Invalid::unless_within("reason", cause.text().len(), limits::REASON_BYTES)
        }
        Command::RecordFailure { reason, .. }
        | Command::RecordMerge {
            result:
                MergeResult::Conflict(reason)
                | MergeResult::Refused(reason)
                | MergeResult::Clash(Some(reason)),
            ..
        } => Invalid::unless_within("reason", reason.len(), limits::REASON_BYTES),
        _ => Ok(()),
    }
}

pub(crate) fn check_client_command(command: &ClientCommand) -> Result<(), Invalid> {
    match command {
        ClientCommand::Submit { spec, .. } => check_task(spec),
        ClientCommand::Import { tasks, .. } => check_import(tasks),
        ClientCommand::Edit { edit, .. } => {
            let TaskEdit { title, prompt, after, priority, budget, .. } = TaskEdit::clone(edit);
            let options = TaskOptions { merges: false, priority: priority.unwrap_or(0), budget };
            let (title, prompt) = (title.unwrap_or("kept".into()), prompt.unwrap_or_default());
            check_task(&TaskSpec {
                title,
                prompt,
                after: after.unwrap_or_default(),
                options,
                ..Default::default()
            })
        }
        ClientCommand::Unblock { budget, max_gate_corrections, note, .. } => {
            check_budget(*budget)?;
            let corrections = max_gate_corrections.unwrap_or_default();
            Invalid::unless_in("max_gate_corrections", corrections, 0..=limits::GATE_CORRECTIONS)?;
            note.iter().try_for_each(|it| Invalid::unless_filled("note", it, limits::NOTE_BYTES))
        }
        ClientCommand::Answer { text, .. } => {
            Invalid::unless_filled("text", text, limits::NOTE_BYTES)
        }
        ClientCommand::RequestChanges { comment, .. } => {
            Invalid::unless_filled("comment", comment, limits::NOTE_BYTES)
        }
        ClientCommand::Merge { commit: Some(commit), .. } => check_start_of_commit(commit),
        ClientCommand::MergeNamed { tasks, seen, .. } => {
            Invalid::unless_counted("commits", seen.len(), "commits", 0..=tasks.len())?;
            seen.values().try_for_each(|commit| check_start_of_commit(commit))?;
            Invalid::unless_counted("tasks", tasks.len(), "tasks", 1..=limits::MERGED_AT_ONCE)
        }
        ClientCommand::Retire { agent, .. } | ClientCommand::Rearm { agent: Some(agent), .. } => {
            Invalid::unless_filled("agent", agent, 2 * NAME_BYTES)
        }
        ClientCommand::SetWebhook { target, .. } => {
            Invalid::unless_filled("url", &target.url, limits::URL_BYTES)?;
            // Standard Webhooks sets these bounds.
            Invalid::unless_counted("secret", target.secret.len(), "bytes", 24..=64)
        }
        ClientCommand::Configure { retention_ms, quota_bytes } => {
            check_cluster_settings(*retention_ms, *quota_bytes)
        }
        ClientCommand::OperatorAction(
            OperatorAction::Remove(name) | OperatorAction::TransferLeader(name),
        ) => Invalid::unless_filled("name", name, NAME_BYTES),
        _ => Ok(()),
    }
}

fn check_task(spec: &TaskSpec) -> Result<(), Invalid> {
    Invalid::unless_filled("title", &spec.title, limits::TITLE_BYTES)?;
    Invalid::unless_within("prompt", spec.prompt.len(), limits::PROMPT_BYTES)?;
    if spec.pull_request.is_some() && spec.branch.is_some() {
        return Err(Invalid::new("branch", "does not go with a pull request"));
    }
    if spec.options.priority.unsigned_abs() > limits::PRIORITY {
        return Err(Invalid::new(
            "priority",
            format!("must be from -{0} to {0}", limits::PRIORITY),
        ));
    }
    check_budget(spec.options.budget)?;
    Invalid::unless_counted("after", spec.after.len(), "tasks", 0..=limits::DEPENDENCIES)
}

fn check_budget(budget: Option<Budget>) -> Result<(), Invalid> {
    match budget.is_some_and(Budget::is_zero) {
        true => Err(Invalid::new("budget", "must be above zero")),
        false => Ok(()),
    }
}

/// Checks the tasks of a backlog. An error's field is the key's path in the backlog file, such as
/// `task.3.title`.
fn check_import(tasks: &[(TaskId, Arc<TaskSpec>)]) -> Result<(), Invalid> {
    Invalid::unless_counted("the backlog", tasks.len(), "tasks", 1..=limits::IMPORTED_TASKS)?;
    check_unique(tasks.iter().map(|(id, _)| id), |index| format!("task.{index}.id"))?;
    let mut bytes = 0;
    for (index, (id, spec)) in tasks.iter().enumerate() {
        check_task(spec).map_err(|invalid| invalid.within(&format!("task.{index}")))?;
        let names = spec.after.iter().chain([id]).map(TaskId::as_str);
        let names = names.chain(spec.branch.iter().map(BranchName::as_str));
        let names = names.chain(spec.module.iter().map(ModuleName::as_str));
        bytes += spec.title.len() + spec.prompt.len() + names.map(|n| n.len() + 2).sum::<usize>();
    }
    Invalid::unless_within("the backlog's text", bytes, limits::IMPORT_BYTES)
}

fn check_start_of_commit(commit: &str) -> Result<(), Invalid> {
    let is_hex = commit.chars().all(|c| matches!(c, '0'..='9' | 'a'..='f'));
    if is_hex && (7..=64).contains(&commit.len()) {
        return Ok(());
    }
    Err(Invalid::new("commit", "must be a commit's id, or at least its first 7 digits"))
}

fn check_cluster_settings(retention_ms: Option<u64>, quota: Option<u64>) -> Result<(), Invalid> {
    if retention_ms.is_some_and(|ms| ms < limits::SHORTEST_RETENTION_MS) {
        return Err(Invalid::new("retention", "must be at least a second"));
    }
    if quota.is_some_and(|bytes| !(1..=limits::LARGEST_QUOTA).contains(&bytes)) {
        return Err(Invalid::new("quota", "must be above zero, and at most 8 GiB"));
    }
    Ok(())
}

fn check_evidence(Evidence { checks, concerns, .. }: &Evidence) -> Result<(), Invalid> {
    Invalid::unless_counted("checks", checks.len(), "results", 0..=limits::CHECKS)?;
    Invalid::unless_counted("concerns", concerns.len(), "concerns", 0..=limits::CONCERNS)?;
    let longest = concerns.iter().map(|it| it.file.len().max(it.message.len())).max();
    Invalid::unless_within("concerns", longest.unwrap_or(0), limits::CONCERN_BYTES)
}

fn check_findings(findings: &[Finding]) -> Result<(), Invalid> {
    Invalid::unless_counted("verdict", findings.len(), "findings", 0..=limits::FINDINGS)?;
    let texts = findings.iter().flat_map(|it| it.file.iter().chain(&it.rule).chain([&it.message]));
    Invalid::unless_within("findings", texts.map(String::len).sum(), limits::FINDINGS_BYTES)
}

fn check_verdict(Verdict { findings, skipped, evidence, .. }: &Verdict) -> Result<(), Invalid> {
    check_evidence(evidence)?;
    check_findings(findings)?;
    Invalid::unless_counted("skipped", skipped.len(), "checks", 0..=limits::CHECKS)?;
    let longest = skipped.iter().map(|skip| skip.reason.len()).max().unwrap_or(0);
    Invalid::unless_within("skipped.reason", longest, limits::SKIP_REASON_BYTES)
}

fn check_pull_request(observed: &ObservedPullRequest) -> Result<(), Invalid> {
    Invalid::unless_filled("url", &observed.pull_request.url, limits::URL_BYTES)?;
    if let Some(failed) = &observed.other.failed_checks {
        Invalid::unless_counted("checks", failed.checks.len(), "results", 1..=limits::CHECKS)?;
        check_findings(&failed.findings)?;
    }
    Invalid::unless_counted("reviews", observed.reviews.len(), "ids", 0..=limits::REVIEWS)?;
    Invalid::unless_within("request", observed.review_text.len(), limits::NOTE_BYTES)
}
