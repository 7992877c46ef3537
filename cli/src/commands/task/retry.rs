//! `gateraft task retry`.

use anyhow::Result;
use gateraft_proto::Client;
use gateraft_proto::v1::{RetryBlockedTasksRequest, RetryTaskRequest, TaskRef};
use serde_json::json;

use super::{print_change, warn_of_holds};
use crate::api::errors::explain_repeatable;
use crate::command_line::{Globals, ProjectArg, wrong_usage};
use crate::dev::config_check;
use crate::output::terminal::Format;

/// Gate a task's work again on the present base and settings, without spending a correction
#[derive(clap::Args)]
#[command(override_usage = "gateraft task retry [OPTIONS] [PROJECT] <ID|--all-blocked>")]
#[command(after_help = "gateraft task retry shop --all-blocked")]
pub struct Args {
    /// The project, and then the task's id. The project can be left out in a repository that has a gateraft.toml
    #[arg(value_name = "PROJECT|ID", num_args = 1..=2, required_unless_present = "all_blocked")]
    words: Vec<String>,
    /// Every blocked task of the project, except those that wait for an answer
    #[arg(long)]
    all_blocked: bool,
    /// Drop the agent's draft, so that it starts without it
    #[arg(long, conflicts_with = "all_blocked")]
    fresh: bool,
}

pub async fn run(Args { mut words, all_blocked, fresh }: Args, globals: &Globals) -> Result<()> {
    let (id, project) = (words.pop_if(|_| !all_blocked), words.pop());
    if !words.is_empty() {
        wrong_usage("--all-blocked does not go with a task's id");
    }
    let ((client, project), format) = (ProjectArg { project }.open(globals)?, globals.format());
    let client = &client;
    config_check::warn_unless_applied(client, &project, globals).await;
    match id {
        Some(id) => retry_one(client, TaskRef { project, id }, fresh, format).await,
        None => retry_blocked(client, project, format).await,
    }
}

async fn retry_one(client: &Client, task: TaskRef, fresh: bool, format: Format) -> Result<()> {
    let request = RetryTaskRequest { task: Some(task.clone()), fresh, ..Default::default() };
    print_change(&task, client.retry_task(request).await.map(|answer| answer.change), format)?;
    warn_of_holds(client, task.project).await
}

async fn retry_blocked(client: &Client, project: String, format: Format) -> Result<()> {
    let request = RetryBlockedTasksRequest { project: project.clone(), ..Default::default() };
    let retried = client.retry_blocked_tasks(request).await.map_err(explain_repeatable)?.retried;
    let json = json!({"project": project, "retried": retried});
    format.print(&format!("blocked tasks of {project} retried: {retried}"), json)?;
    warn_of_holds(client, project).await
}
