//! `gateraft agent rearm`.

use anyhow::Result;
use gateraft_proto::v1::RearmAgentsRequest;
use serde_json::json;

use crate::api::errors::explain_repeatable;
use crate::command_line::{Globals, ProjectArg};

/// Let halted agents work again, and replace those that kept crashing
#[derive(clap::Args)]
#[command(after_help = "gateraft agent rearm shop")]
pub struct Args {
    #[command(flatten)]
    project: ProjectArg,
    /// An agent, such as dev-main, or a module [default: all]
    agent: Option<String>,
}

pub async fn run(Args { project, agent }: Args, globals: &Globals) -> Result<()> {
    let ((client, project), format) = (project.open(globals)?, globals.format());
    let request = RearmAgentsRequest { project, agent, ..Default::default() };
    let agents = client.rearm_agents(request).await.map_err(explain_repeatable)?.agents;
    let text = match agents.is_empty() {
        true => "there was nothing to rearm".into(),
        false => format!("rearmed {}", agents.join(", ")),
    };
    Ok(format.print(&text, json!({"rearmed": agents}))?)
}
