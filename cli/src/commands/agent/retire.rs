//! `gateraft agent retire`.

use anyhow::Result;
use gateraft_proto::v1::RetireAgentRequest;
use serde_json::json;

use crate::api::errors::explain_repeatable;
use crate::command_line::{Globals, ProjectArg};

/// Remove an agent that `parallelize` added, once its task is resolved
#[derive(clap::Args)]
#[command(allow_missing_positional = true)]
#[command(after_help = "gateraft agent retire shop dev-main-2")]
pub struct Args {
    #[command(flatten)]
    project: ProjectArg,
    agent: String,
}

pub async fn run(Args { project, agent }: Args, globals: &Globals) -> Result<()> {
    let ((client, project), format) = (project.open(globals)?, globals.format());
    let request = RetireAgentRequest { project, agent: agent.clone(), ..Default::default() };
    client.retire_agent(request).await.map_err(explain_repeatable)?;
    Ok(format.print(&format!("{agent} takes no new task"), json!({"id": agent}))?)
}
