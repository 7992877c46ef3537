//! `gateraft project remove`.

use anyhow::Result;
use gateraft_proto::v1::RemoveProjectRequest;
use serde_json::json;

use crate::api::errors::explain;
use crate::command_line::Globals;

/// Delete a project, with its tasks and their history; its branches stay
///
/// Work that is on no branch is deleted too, such as the draft of a cancelled task.
#[derive(clap::Args)]
#[command(after_help = "gateraft project remove shop")]
pub struct Args {
    project: String,
    /// Remove it even if it has unfinished tasks. They are cancelled first
    #[arg(long)]
    force: bool,
}

pub async fn run(Args { project, force }: Args, globals: &Globals) -> Result<()> {
    let request = RemoveProjectRequest { project: project.clone(), force, ..Default::default() };
    let answer = globals.client_for(Some(&project))?.remove_project(request).await;
    let tasks = answer.map_err(|error| explain(error, "check with `gateraft project list`"))?.tasks;
    let text = format!("project {project} is removed; tasks deleted: {tasks}");
    Ok(globals.format().print(&text, json!({"project": project, "tasks": tasks}))?)
}
