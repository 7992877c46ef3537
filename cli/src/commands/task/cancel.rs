//! `gateraft task cancel`.

use anyhow::Result;
use gateraft_proto::v1::{CancelTaskRequest, TaskRef};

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
    let (client, format) = (&globals.client()?, globals.format());
    let task = TaskRef::from(task);
    let request = CancelTaskRequest { task: Some(task.clone()), ..Default::default() };
    print_change(&task, client.cancel_task(request).await.map(|answer| answer.change), format)
}
