//! `gateraft project report`.

use anyhow::Result;
use gateraft_proto::v1::GetProjectReportRequest;

use crate::command_line::{Globals, ProjectArg};
use crate::output::report::{print_report, report_json};
use crate::output::terminal::{self, Format};

/// Show how the tasks have fared: first tries, cost, time, failing checks and flaky tests
#[derive(clap::Args)]
#[command(after_help = "gateraft project report shop --days 7")]
pub struct Args {
    #[command(flatten)]
    project: ProjectArg,
    /// Cover the tasks on which anything has happened in this many days [default: 30]
    #[arg(long, value_name = "NUMBER")]
    days: Option<u32>,
}

pub async fn run(Args { project, days }: Args, globals: &Globals) -> Result<()> {
    let (client, project) = project.open(globals)?;
    let request = GetProjectReportRequest { project: project.clone(), days };
    let report = client.get_project_report(request).await?.report.unwrap_or_default();
    Ok(match globals.format() {
        Format::Json => terminal::json(&report_json(&project, &report)),
        Format::Text => print_report(&project, &report),
    }?)
}
