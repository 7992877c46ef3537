//! `gateraft task done`.

use anyhow::Result;
use gateraft_proto::v1::MarkTaskDoneRequest;

use super::{TaskArgs, print_change};
use crate::command_line::Globals;

/// Close a task that you have merged by hand, and start those that come after it
#[derive(clap::Args)]
#[command(after_help = "gateraft task done shop vat")]
pub struct Args {
    #[command(flatten)]
    task: TaskArgs,
}

pub async fn run(Args { task }: Args, globals: &Globals) -> Result<()> {
    let ((client, task), format) = (task.open(globals)?, globals.format());
    let request = MarkTaskDoneRequest { task: Some(task.clone()), ..Default::default() };
    print_change(&task, client.mark_task_done(request).await.map(|answer| answer.change), format)
}
