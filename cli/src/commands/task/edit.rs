//! `gateraft task edit`.

use std::path::PathBuf;

use anyhow::Result;
use gateraft_proto::v1::edit_task_request::Dependencies;
use gateraft_proto::v1::{Budget, EditTaskRequest, TaskChange};

use super::{TaskArgs, print_change};
use crate::command_line::Globals;
use crate::files;
use crate::output::terminal::{self, Format};

/// Change a task's title, prompt, dependencies, priority or budget
///
/// Once a task has started, a new prompt or new dependencies need --restart, unless it is blocked or
/// cancelled. A commit that is written already keeps its subject.
#[derive(clap::Args)]
#[command(after_help = "gateraft task edit shop vat --prompt 'The rate is 21%.'\n\
    gateraft task edit shop vat --after money --after cart --priority 5")]
pub struct Args {
    #[command(flatten)]
    task: TaskArgs,
    #[command(flatten)]
    changes: Changes,
    /// Stop a task that is under way or approved, and have its work changed to fit
    #[arg(long)]
    restart: bool,
}

#[derive(clap::Args)]
#[group(required = true)]
struct Changes {
    /// One line, which becomes the commit's subject
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    title: Option<String>,
    /// What the agent is to do
    #[arg(long, value_name = "TEXT", conflicts_with = "prompt_file", allow_hyphen_values = true)]
    prompt: Option<String>,
    /// A file that holds the prompt, or - for standard input
    #[arg(long, value_name = "FILE")]
    prompt_file: Option<PathBuf>,
    /// A task that this one comes after; repeat it to name them all, in place of the present ones
    #[arg(long, value_name = "ID")]
    after: Vec<String>,
    /// Let it come after no other task
    #[arg(long, conflicts_with = "after")]
    no_after: bool,
    /// A task with a higher one gets an agent and its gates first
    #[arg(long, value_name = "N", allow_negative_numbers = true)]
    priority: Option<i32>,
    /// A budget for the whole task, or "unlimited"
    #[arg(long, value_name = "USD", value_parser = gateraft_proto::money::parse_budget)]
    budget_usd: Option<Budget>,
    /// Take back a command to merge it, such as the --merge that it was submitted with
    #[arg(long)]
    no_merge: bool,
}

pub async fn run(Args { task, changes, restart }: Args, globals: &Globals) -> Result<()> {
    let ((client, task), format) = (task.open(globals)?, globals.format());
    let Changes { title, prompt, prompt_file, after, no_after, priority, budget_usd, no_merge } =
        changes;
    let request = EditTaskRequest {
        request_id: String::new(),
        task: Some(task.clone()),
        title,
        prompt: files::text_or_file(prompt, prompt_file)?,
        after: (no_after || !after.is_empty()).then_some(Dependencies { ids: after }),
        priority,
        budget: budget_usd,
        withdraw_merge: no_merge,
        restart,
    };
    let answer = client.edit_task(request).await.map(|answer| answer.change);
    let (Format::Text, Ok(Some(TaskChange { status, changed }))) = (format, &answer) else {
        return print_change(&task, answer, format);
    };
    let command = |verb| {
        format!("; to start it again, run `gateraft task {verb} {} {}`", task.project, task.id)
    };
    let next = match &**status {
        "cancelled" => command("reopen"),
        "blocked" => command("unblock"),
        _ => String::new(),
    };
    let what = if *changed { "is edited" } else { "needs no change" };
    Ok(terminal::line(&format!("task {task} {what}, and is {status}{next}"))?)
}
