//! `gateraft agent parallelize`.

use anyhow::Result;
use gateraft_proto::v1::ParallelizeAgentRequest;
use serde_json::json;

use crate::api::errors::explain;
use crate::command_line::{Globals, ProjectArg};

/// Add an agent to a module, with the ceilings of its base agent
#[derive(clap::Args)]
#[command(allow_missing_positional = true)]
#[command(after_help = "gateraft agent parallelize shop main")]
pub struct Args {
    #[command(flatten)]
    project: ProjectArg,
    module: String,
}

pub async fn run(Args { project, module }: Args, globals: &Globals) -> Result<()> {
    let ((client, project), format) = (project.open(globals)?, globals.format());
    let next = format!("check with `gateraft agent list {project}`");
    let request = ParallelizeAgentRequest { project, module, ..Default::default() };
    let agent =
        client.parallelize_agent(request).await.map_err(|error| explain(error, &next))?.agent;
    Ok(format.print(&format!("added {agent}"), json!({"id": agent}))?)
}
