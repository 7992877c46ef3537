//! `gateraft task`, and what its commands share.

use anyhow::Result;
use gateraft_proto::v1::{TaskChange, TaskRef};
use gateraft_proto::{Client, ClientError};

use crate::api::errors::explain;
use crate::api::projects;
use crate::command_line::{Globals, ProjectArg, group};
use crate::output::task_json::change_json;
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
    edit,
    update,
    answer,
    unblock,
    retry,
    merge,
    request_changes,
    cancel,
    reopen,
    done,
}

/// The two arguments that name a task.
#[derive(clap::Args)]
#[command(allow_missing_positional = true)]
struct TaskArgs {
    #[command(flatten)]
    project: ProjectArg,
    /// The task's id
    id: String,
}

impl TaskArgs {
    /// The task's name, and a client of the cluster that has it.
    fn open(self, globals: &Globals) -> Result<(Client, TaskRef)> {
        crate::command_line::open_task(self.project.project, self.id, globals)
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
    let value = change_json(&task.id, &change);
    Ok(format.print(&describe_change(task, &change), value)?)
}

fn describe_change(task: &TaskRef, TaskChange { status, changed }: &TaskChange) -> String {
    match changed {
        true if status == "blocked" => format!(
            "task {task} is now blocked; `gateraft task show {} {}` says why, and what it needs",
            task.project, task.id
        ),
        true => format!("task {task} is now {status}"),
        false => format!("task {task} was {status} already"),
    }
}

/// Warns of whatever keeps the project's agents from working, since what blocked a task may have
/// halted its agent too. A failure here is ignored, because the write has succeeded.
async fn warn_of_holds(client: &Client, project: String) -> Result<()> {
    let holds = projects::holds(client, &project).await.unwrap_or_default();
    holds.iter().for_each(|hold| terminal::warn(hold));
    Ok(())
}
