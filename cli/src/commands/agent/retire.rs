//! `gateraft agent retire`.

use anyhow::Result;
use gateraft_proto::v1::RetireAgentRequest;
use serde_json::json;

use crate::api::errors::explain_repeatable;
use crate::command_line::Globals;

/// Remove an agent that `parallelize` added, once its task is resolved
#[derive(clap::Args)]
#[command(after_help = "gateraft agent retire shop dev-main-2")]
pub struct Args {
    project: String,
    agent: String,
}

pub async fn run(Args { project, agent }: Args, globals: &Globals) -> Result<()> {
    let (client, format) = (&globals.client()?, globals.format());
    let request = RetireAgentRequest { project, agent: agent.clone(), ..Default::default() };
    client.retire_agent(request).await.map_err(explain_repeatable)?;
    Ok(format.print(&format!("{agent} takes no new task"), json!({"id": agent}))?)
}
