//! `gateraft agent list`.

use anyhow::Result;
use gateraft_proto::money;
use gateraft_proto::v1::{AgentEvent, DevAgent, ListAgentsRequest, ListAgentsResponse};
use serde_json::json;

use crate::api::pages::all_pages;
use crate::command_line::{Globals, ProjectArg};
use crate::output::task_json::event_json;
use crate::output::terminal::{self, Format, print_list};

/// List a project's dev agents, and say what holds them back or where more would help
#[derive(clap::Args)]
#[command(after_help = "gateraft agent list shop")]
pub struct Args {
    #[command(flatten)]
    project: ProjectArg,
    /// List what has happened to them instead
    #[arg(long)]
    events: bool,
}

pub async fn run(Args { project, events }: Args, globals: &Globals) -> Result<()> {
    let ((client, project), format) = (project.open(globals)?, globals.format());
    let mut list = ListAgentsResponse::default();
    let agents = all_pages(async |page_token| {
        list =
            client.list_agents(ListAgentsRequest { project: project.clone(), page_token }).await?;
        Ok((std::mem::take(&mut list.agents), list.next_page_token.clone()))
    });
    let agents = agents.await?;
    if events {
        let to_json = |e: AgentEvent| event_json(e.unix_ms, &e.kind, &e.message, &e.by);
        let to_row =
            |e: AgentEvent| [terminal::time(e.unix_ms), terminal::event_line(&e.message, &e.by)];
        return Ok(print_list(list.events, format, to_json, ["TIME", "EVENT"], to_row)?);
    }
    let to_json = |agent: DevAgent| {
        json!({
            "id": agent.id,
            "module": agent.module,
            "status": agent.status,
            "task": agent.task,
            "branch": agent.branch,
            "task_budget_micros": money::limit_micros(agent.task_budget),
            "max_gate_corrections": agent.max_gate_corrections,
            "retiring": agent.retiring,
        })
    };
    let to_row = |agent: DevAgent| {
        let status = if agent.retiring { agent.status + " (retiring)" } else { agent.status };
        let [task, branch] = [agent.task, agent.branch].map(|cell| cell.unwrap_or("-".into()));
        let budget = money::limit(agent.task_budget);
        [
            agent.id,
            agent.module,
            status,
            task,
            branch,
            budget,
            agent.max_gate_corrections.to_string(),
        ]
    };
    let header = ["ID", "MODULE", "STATUS", "TASK", "BRANCH", "BUDGET", "CORRECTIONS"];
    print_list(agents, format, to_json, header, to_row)?;
    for advice in list.holds.iter().chain(&list.suggestions) {
        match format {
            Format::Text => terminal::line(&format!("\n{advice}"))?,
            Format::Json => terminal::warn(advice),
        }
    }
    Ok(())
}
