//! `gateraft project list`.

use anyhow::Result;
use gateraft_proto::money;
use gateraft_proto::v1::ProjectSummary;

use crate::command_line::Globals;
use crate::output::project::{describe_counts, project_json};
use crate::output::terminal::print_list;

/// List the projects, with their tasks by status
#[derive(clap::Args)]
#[command(after_help = "gateraft project list")]
pub struct Args {}

pub async fn run(_: Args, globals: &Globals) -> Result<()> {
    let projects = globals.all_projects().await?;
    let to_row = |it: ProjectSummary| {
        let (tasks, name) =
            (describe_counts(&it), it.name + if it.paused { " (paused)" } else { "" });
        [name, it.base, money::usd(it.spent_today_micros), tasks]
    };
    let header = ["PROJECT", "BASE", "SPENT TODAY", "TASKS"];
    Ok(print_list(projects, globals.format(), |it| project_json(&it), header, to_row)?)
}
