//! `gateraft task submit`.

use std::path::PathBuf;

use anyhow::Result;
use gateraft_proto::v1::{Budget, SubmitTaskRequest, TaskChange, TaskRef};

use super::print_change;
use crate::api::errors::{ensure_upgraded, explain};
use crate::command_line::{Globals, ProjectArg};
use crate::dev::config_check;
use crate::files;
use crate::names::new_task_id;
use crate::output::terminal::{self, Format};

/// Give a task to the agent, or a branch or pull request to the gates, and print its id
#[derive(clap::Args)]
#[command(
    after_help = "gateraft task submit shop --id vat --title 'Add VAT' --prompt 'Add VAT to each total.'\n\
    gateraft task submit shop --id vat --title 'Add VAT' --branch my-change"
)]
pub struct Args {
    #[command(flatten)]
    project: ProjectArg,
    /// Submitting the same id with the same content again changes nothing [default: from the title]
    #[arg(long)]
    id: Option<String>,
    /// One line, which becomes the commit's subject
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    #[arg(required_unless_present = "pr")]
    title: Option<String>,
    /// What the agent is to do
    #[arg(long, value_name = "TEXT", conflicts_with = "prompt_file", allow_hyphen_values = true)]
    prompt: Option<String>,
    /// A file that holds the prompt, or - for standard input
    #[arg(long, value_name = "FILE")]
    prompt_file: Option<PathBuf>,
    /// Gate this branch of the project's repository, in place of a first draft by the agent
    #[arg(long, value_name = "NAME")]
    branch: Option<String>,
    /// Gate this pull request of the project's repository
    #[arg(long, value_name = "NUMBER", conflicts_with = "branch")]
    pr: Option<std::num::NonZeroU64>,
    /// Accept a pull request from a fork: its present commit runs on your workers
    #[arg(long, requires = "pr")]
    allow_fork: bool,
    /// The module whose agent takes the task [default: the project's first]
    #[arg(long)]
    module: Option<String>,
    /// Start only once this task is done, or approved if the project has `stack`; may be repeated
    #[arg(long, value_name = "ID")]
    after: Vec<String>,
    /// Merge it as soon as every gate has approved, unless it has a concern
    #[arg(long)]
    merge: bool,
    /// A task with a higher one gets an agent and its gates first
    #[arg(long, value_name = "N", default_value_t = 0, allow_negative_numbers = true)]
    priority: i32,
    /// A budget for this task, or "unlimited" [default: the project's]
    #[arg(long, value_name = "USD", value_parser = gateraft_proto::money::parse_budget)]
    budget_usd: Option<Budget>,
}

pub async fn run(args: Args, globals: &Globals) -> Result<()> {
    let Args {
        project,
        id,
        title,
        prompt,
        prompt_file,
        branch,
        pr,
        allow_fork,
        module,
        after,
        merge,
        priority,
        budget_usd: budget,
    } = args;
    let ((client, project), format) = (project.open(globals)?, globals.format());
    config_check::warn_unless_applied(&client, &project, globals).await;
    if budget.is_some() {
        ensure_upgraded(&client, "--budget-usd").await?;
    }
    let pull_request = pr.map(u64::from);
    let title = title.unwrap_or_else(|| format!("Pull request {}", pull_request.unwrap_or(0)));
    let prompt = files::text_or_file(prompt, prompt_file)?.unwrap_or_default();
    let task = TaskRef { project, id: id.unwrap_or_else(|| new_task_id(&title)) };
    let request = SubmitTaskRequest {
        request_id: String::new(),
        task: Some(task.clone()),
        title,
        prompt,
        branch,
        module,
        after,
        pull_request,
        allow_fork,
        merge,
        priority,
        budget,
    };
    let next = format!("submit it again with `--id {}`, which cannot make a second task", task.id);
    let change = client.submit_task(request).await.map_err(|error| explain(error, &next))?.change;
    if format == Format::Json {
        return print_change(&task, Ok(change), format);
    }
    // Standard output holds only the id, for scripts to capture.
    terminal::line(&task.id)?;
    let TaskChange { status, changed } = change.unwrap_or_default();
    let what = if changed { "is submitted, and" } else { "was submitted before, and" };
    terminal::warn(&format!(
        "task {task} {what} is {status}; follow it with `gateraft task wait {} {}`",
        task.project, task.id
    ));
    Ok(())
}
