//! `gateraft task list`.

use anyhow::Result;
use gateraft_proto::money;
use gateraft_proto::v1::TaskSummary;

use crate::api::tasks;
use crate::command_line::{Globals, ProjectArg};
use crate::output::task_json::summary_json;
use crate::output::terminal::print_list;

/// List a project's tasks
#[derive(clap::Args)]
#[command(after_help = "gateraft task list shop --status blocked")]
pub struct Args {
    #[command(flatten)]
    project: ProjectArg,
    /// Only tasks with this status, such as awaiting_user or blocked
    #[arg(long)]
    status: Option<String>,
}

pub async fn run(Args { project, status }: Args, globals: &Globals) -> Result<()> {
    let ((client, project), format) = (project.open(globals)?, globals.format());
    let tasks = tasks::list(&client, &project, status, false).await?;
    let to_row = |t: TaskSummary| {
        let status = match t.suspended {
            Some(suspension) => format!("{} (suspended: {})", t.status, suspension.cause),
            None if t.concerns > 0 => format!("{} (concerns: {})", t.status, t.concerns),
            None => t.status,
        };
        [t.id, status, money::spent(t.spent_micros, t.spent_unknown), t.title]
    };
    Ok(print_list(tasks, format, summary_json, ["ID", "STATUS", "SPENT", "TITLE"], to_row)?)
}
