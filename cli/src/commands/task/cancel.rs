//! `gateraft task cancel`.

use anyhow::Result;
use gateraft_proto::v1::CancelTaskRequest;

use super::{TaskArgs, print_change};
use crate::command_line::Globals;

/// End a task, and stop what runs for it
#[derive(clap::Args)]
#[command(after_help = "gateraft task cancel shop vat")]
pub struct Args {
    #[command(flatten)]
    task: TaskArgs,
}

pub async fn run(Args { task }: Args, globals: &Globals) -> Result<()> {
    let ((client, task), format) = (task.open(globals)?, globals.format());
    let request = CancelTaskRequest { task: Some(task.clone()), ..Default::default() };
    print_change(&task, client.cancel_task(request).await.map(|answer| answer.change), format)
}
