//! `gateraft task`, and what its commands share.

use anyhow::Result;
use gateraft_proto::v1::{ListAgentsRequest, TaskChange, TaskRef};
use gateraft_proto::{Client, ClientError};
use serde_json::json;

use crate::api::errors::explain;
use crate::command_line::group;
use crate::output::terminal::{self, Format};

group! {
    /// Submit, follow and steer tasks
    submit,
    import,
    show,
    wait,
    logs,
    diff,
    list,
    update,
    answer,
    unblock,
    retry,
    merge,
    request_changes,
    cancel,
    done,
}

/// The two arguments that name a task.
#[derive(clap::Args)]
struct TaskArgs {
    project: String,
    /// The task's id
    id: String,
}

impl From<TaskArgs> for TaskRef {
    fn from(TaskArgs { project, id }: TaskArgs) -> Self {
        Self { project, id }
    }
}

/// Prints the status that a write has left the task in, or explains why the write failed.
fn print_change(
    task: &TaskRef,
    answer: Result<Option<TaskChange>, ClientError>,
    format: Format,
) -> Result<()> {
    let next = format!("check with `gateraft task show {} {}`", task.project, task.id);
    let change = answer.map_err(|error| explain(error, &next))?.unwrap_or_default();
    let value = json!({"id": task.id, "status": change.status, "changed": change.changed});
    Ok(format.print(&describe_change(task, &change), value)?)
}

fn describe_change(task: &TaskRef, TaskChange { status, changed }: &TaskChange) -> String {
    match changed {
        true => format!("task {task} is now {status}"),
        false => format!("task {task} was {status} already"),
    }
}

/// Warns of whatever keeps the project's agents from working, since what blocked a task may have
/// halted its agent too. A failure here is ignored, because the write has succeeded.
async fn warn_of_holds(client: &Client, project: String) -> Result<()> {
    let list = client
        .list_agents(ListAgentsRequest { project, ..Default::default() })
        .await
        .unwrap_or_default();
    list.holds.iter().for_each(|hold| terminal::warn(hold));
    Ok(())
}
