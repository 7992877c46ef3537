//! `gateraft task reopen`.

use anyhow::Result;
use gateraft_proto::v1::ReopenTaskRequest;

use super::{TaskArgs, print_change, warn_of_holds};
use crate::command_line::Globals;

/// Start a cancelled task again, from the work that it had
#[derive(clap::Args)]
#[command(after_help = "gateraft task reopen shop vat")]
pub struct Args {
    #[command(flatten)]
    task: TaskArgs,
}

pub async fn run(Args { task }: Args, globals: &Globals) -> Result<()> {
    let ((client, task), format) = (task.open(globals)?, globals.format());
    let request = ReopenTaskRequest { task: Some(task.clone()), ..Default::default() };
    print_change(&task, client.reopen_task(request).await.map(|answer| answer.change), format)?;
    warn_of_holds(&client, task.project).await
}
