//! `gateraft task cancel`.

use std::time::Duration;

use anyhow::Result;
use gateraft_proto::RetryFor;
use gateraft_proto::v1::CancelTaskRequest;

use super::{TaskArgs, print_change};
use crate::api::tasks;
use crate::command_line::Globals;
use crate::output::terminal;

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
    print_change(&task, client.cancel_task(request).await.map(|answer| answer.change), format)?;
    // A failure here is ignored, because the write has succeeded.
    let client = client.retrying(RetryFor::Time(Duration::ZERO));
    let open = tasks::list(&client, &task.project, None, true).await.unwrap_or_default();
    let held_up = open.iter().filter(|it| it.awaited_tasks.contains(&task.id));
    let ids = Vec::from_iter(held_up.map(|it| &*it.id));
    if !ids.is_empty() {
        terminal::warn(&format!(
            "these come after it, and wait until you run `gateraft task reopen` on it, or `gateraft task edit --no-after` on them: {}",
            ids.join(", ")
        ));
    }
    Ok(())
}
