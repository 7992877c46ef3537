//! `gateraft task retry`.

use anyhow::Result;
use gateraft_proto::Client;
use gateraft_proto::v1::{RetryBlockedTasksRequest, RetryTaskRequest, TaskRef};
use serde_json::json;

use super::{print_change, warn_of_holds};
use crate::api::errors::explain_repeatable;
use crate::command_line::Globals;
use crate::output::terminal::Format;

/// Gate a task's work again on the present base and settings, without spending a correction
#[derive(clap::Args)]
#[command(after_help = "gateraft task retry shop --all-blocked")]
pub struct Args {
    project: String,
    /// The task's id
    #[arg(required_unless_present = "all_blocked")]
    id: Option<String>,
    /// Every blocked task of the project, except those that wait for an answer
    #[arg(long, conflicts_with = "id")]
    all_blocked: bool,
    /// Drop the agent's draft, so that it starts without it
    #[arg(long, conflicts_with = "all_blocked")]
    fresh: bool,
}

pub async fn run(Args { project, id, fresh, .. }: Args, globals: &Globals) -> Result<()> {
    let (client, format) = (&globals.client()?, globals.format());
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
