//! `gateraft agent rearm`.

use anyhow::{Result, bail};
use gateraft_proto::v1::RearmAgentsRequest;
use serde_json::json;

use crate::api::errors::explain_repeatable;
use crate::command_line::{Globals, ProjectArg, TasksArg};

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
    let words = Vec::from_iter(project.project.into_iter().chain(agent));
    let (client, project, mut rest) = TasksArg { words }.open(false, globals).await?;
    if rest.len() > 1 {
        bail!("there is no project {}; `gateraft project list` shows them", rest[0]);
    }
    let (agent, format) = (rest.pop(), globals.format());
    let request = RearmAgentsRequest { project, agent, ..Default::default() };
    let agents = client.rearm_agents(request).await.map_err(explain_repeatable)?.agents;
    let text = match agents.is_empty() {
        true => "there was nothing to rearm".into(),
        false => format!("rearmed {}", agents.join(", ")),
    };
    Ok(format.print(&text, json!({"rearmed": agents}))?)
}
