//! `gateraft task show`.

use std::io;

use anyhow::Result;
use gateraft_proto::v1::task_draft::Place;
use gateraft_proto::v1::{MergeLine, Task, TaskDraft, TaskRef};
use gateraft_proto::{money, short};

use super::TaskArgs;
use crate::api::tasks;
use crate::command_line::Globals;
use crate::output::task::{
    decision, describe_candidate, describe_checks, describe_concerns, describe_event,
    describe_findings,
};
use crate::output::task_json::task_json;
use crate::output::terminal::{self, Format, indent};

/// Show a task, what it waits for, its verdicts and its history
#[derive(clap::Args)]
#[command(after_help = "gateraft task show shop vat")]
pub struct Args {
    #[command(flatten)]
    task: TaskArgs,
}

pub async fn run(Args { task }: Args, globals: &Globals) -> Result<()> {
    let ((client, name), format) = (task.open(globals)?, globals.format());
    let task = tasks::get(&client, &name, None).await?;
    Ok(match format {
        Format::Json => terminal::json(&task_json(&task)),
        Format::Text => print(&name, &task),
    }?)
}

fn print(name: &TaskRef, task: &Task) -> io::Result<()> {
    terminal::print(&describe_concerns(task))?;
    let question = task.question();
    if let Some(question) = question {
        terminal::print(&format!("The agent asks:\n{}\n", indent(question, 2)))?;
    }
    let budget = money::limit(task.budget);
    let on_base = |commit| format!("{commit}, on {}", short(task.base_commit()));
    let pull_request = task.pull_request.as_ref();
    let is_published =
        pull_request.is_none() && matches!(&*task.status, "awaiting_user" | "merging");
    let rows = [
        ("Task", Some(format!("{name}: {}", task.title))),
        ("Status", Some(task.status.clone())),
        ("Waits for", task.waiting_for.clone()),
        ("Suspended at", task.suspended.as_ref().map(|suspension| suspension.detail.clone())),
        ("Agent", task.agent.clone()),
        ("After", Some(task.after.join(", ")).filter(|after| !after.is_empty())),
        ("Priority", (task.priority != 0).then(|| task.priority.to_string())),
        ("Submitted as", task.source_branch.clone()),
        ("Commit", task.commit.as_ref().map(on_base)),
        ("Draft", task.draft.as_ref().map(describe_draft)),
        ("Branch", is_published.then(|| task.branch.clone())),
        (
            "Pull request",
            pull_request.map(|found| format!("{} ({})", found.url, found.state().word())),
        ),
        ("Issue", task.issue.as_ref().map(|issue| issue.url.clone())),
        ("Not polled", task.poll_problem().map(Into::into)),
        ("Merges", task.merges_when_approved.then(|| "once it is approved with no concern".into())),
        ("Merged as", task.merged_as.clone()),
        (
            "Spent",
            Some(format!(
                "{} (budget {budget})",
                money::spent(task.spent_micros, task.spent_unknown)
            )),
        ),
    ];
    terminal::table(rows.into_iter().filter_map(|(label, value)| Some([label.into(), value?])))?;
    if let Some(block) = task.blocked.as_ref().filter(|_| question.is_none()) {
        terminal::print(&format!("\nBlocked ({}):\n{}", block.origin, indent(&block.reason, 2)))?;
    }
    if let Some(line) = &task.merge_line {
        print_line(name, task.place_in_line(), line)?;
    }
    if task.revisions().next().is_some() {
        terminal::line("\nRevisions:")?;
    }
    for attempt in task.revisions() {
        terminal::line(&format!("  {} by {}", short(attempt.commit()), attempt.writer()))?;
        terminal::print(&indent(attempt.summary(), 4))?;
    }
    if !task.verdicts.is_empty() {
        terminal::line("\nVerdicts:")?;
    }
    for verdict in &task.verdicts {
        terminal::line(&format!(
            "  {} {} {}",
            verdict.gate,
            decision(verdict),
            short(&verdict.commit)
        ))?;
        terminal::print(&indent(&(describe_checks(verdict) + &describe_findings(verdict)), 4))?;
    }
    terminal::line("\nHistory:")?;
    task.events.iter().try_for_each(|event| terminal::line(&format!("  {}", describe_event(event))))
}

fn print_line(own: &TaskRef, place: u32, line: &MergeLine) -> io::Result<()> {
    terminal::line(&format!(
        "\nMerge line of {}, where it is {place} of {}:",
        line.base, line.length
    ))?;
    let names = line.tasks.iter().flat_map(|it| &it.task);
    let name =
        |it: &TaskRef| if it.project == own.project { it.id.clone() } else { it.to_string() };
    let more = (line.length as usize > line.tasks.len()).then(|| "...".into());
    terminal::line(&format!("  {}", Vec::from_iter(names.map(name).chain(more)).join(", ")))?;
    line.candidates
        .iter()
        .try_for_each(|it| terminal::line(&format!("  {}", describe_candidate(it))))
}

fn describe_draft(draft: &TaskDraft) -> String {
    let what = if draft.finished { "finished work" } else { "unfinished work" };
    match &draft.place {
        Some(Place::GitRef(git_ref)) => {
            format!(
                "{}, {what} that `gateraft task diff` prints, at {git_ref}",
                short(&draft.commit)
            )
        }
        Some(Place::Worker(worker)) => {
            format!("{}, {what} that only the worker {worker} has", short(&draft.commit))
        }
        None => draft.commit.clone(),
    }
}
