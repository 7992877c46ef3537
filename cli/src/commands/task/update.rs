//! `gateraft task update`.

use anyhow::Result;
use gateraft_proto::v1::UpdateTaskRequest;

use super::{TaskArgs, print_change};
use crate::command_line::Globals;

/// Gate a branch in place of the task's work
#[derive(clap::Args)]
#[command(after_help = "gateraft task update shop vat --branch my-fix")]
pub struct Args {
    #[command(flatten)]
    task: TaskArgs,
    #[arg(long, value_name = "NAME")]
    branch: String,
}

pub async fn run(Args { task, branch }: Args, globals: &Globals) -> Result<()> {
    let ((client, task), format) = (task.open(globals)?, globals.format());
    let request = UpdateTaskRequest { task: Some(task.clone()), branch, ..Default::default() };
    print_change(&task, client.update_task(request).await.map(|answer| answer.change), format)
}
