//! `gateraft gate list`.

use anyhow::Result;
use gateraft_proto::v1::{GateState, ListGateStatesRequest};
use serde_json::json;

use crate::api::pages::all_pages;
use crate::command_line::{Globals, ProjectArg};
use crate::output::terminal::{self, print_list};

/// List a project's gate cycles that are running or wait for dispatch
#[derive(clap::Args)]
#[command(after_help = "gateraft gate list shop")]
pub struct Args {
    #[command(flatten)]
    project: ProjectArg,
}

pub async fn run(Args { project }: Args, globals: &Globals) -> Result<()> {
    let ((client, project), format) = (project.open(globals)?, globals.format());
    let rows = all_pages(async |page_token| {
        let request = ListGateStatesRequest { project: project.clone(), page_token };
        client.list_gate_states(request).await.map(|page| (page.gate_states, page.next_page_token))
    });
    let to_json = |row: GateState| {
        json!({
            "task": row.task,
            "gate": row.gate,
            "step": row.step,
            "next_action": row.next_action,
            "subagent": row.subagent,
            "worker": row.worker,
            "age_ms": row.age_ms,
            "suspended": row.suspended,
        })
    };
    let to_row = |row: GateState| {
        let [next, check, worker] =
            [row.next_action, row.subagent, row.worker].map(|c| c.unwrap_or("-".into()));
        let check = if row.suspended { check + " (suspended)" } else { check };
        [row.task, row.gate, row.step, next, check, worker, terminal::age(row.age_ms)]
    };
    Ok(print_list(
        rows.await?,
        format,
        to_json,
        ["TASK", "GATE", "STEP", "NEXT", "CHECK", "WORKER", "AGE"],
        to_row,
    )?)
}
