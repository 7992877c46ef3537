//! `gateraft task unblock`.

use anyhow::Result;
use gateraft_proto::v1::{Budget, UnblockTaskRequest};

use super::{TaskArgs, print_change, warn_of_holds};
use crate::command_line::Globals;
use crate::dev::config_check;

/// Start a blocked task again, on the project's current settings and with fresh corrections
#[derive(clap::Args)]
#[command(
    after_help = "gateraft task unblock shop vat --budget-usd 10 --note 'The rate is in config.py.'"
)]
pub struct Args {
    #[command(flatten)]
    task: TaskArgs,
    /// A new budget for the whole task, or "unlimited"
    #[arg(long, value_name = "USD", value_parser = gateraft_proto::money::parse_budget)]
    budget_usd: Option<Budget>,
    /// How often each gate may send the task back from now on
    #[arg(long, value_name = "NUMBER")]
    max_gate_corrections: Option<u32>,
    /// Advice that the agent gets with every later prompt of the task
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    note: Option<String>,
    /// Drop the agent's draft, so that it starts without it
    #[arg(long)]
    fresh: bool,
}

pub async fn run(args: Args, globals: &Globals) -> Result<()> {
    let ((client, task), format) = (args.task.open(globals)?, globals.format());
    config_check::warn_unless_applied(&client, &task.project, globals).await;
    let request = UnblockTaskRequest {
        request_id: String::new(),
        task: Some(task.clone()),
        budget: args.budget_usd,
        max_gate_corrections: args.max_gate_corrections,
        note: args.note,
        fresh: args.fresh,
    };
    print_change(&task, client.unblock_task(request).await.map(|answer| answer.change), format)?;
    warn_of_holds(&client, task.project).await
}
