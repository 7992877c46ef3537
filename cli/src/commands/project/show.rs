//! `gateraft project show`.

use anyhow::{Context, Result};
use gateraft_proto::money;

use crate::command_line::{Globals, ProjectArg};
use crate::output::project::{describe_counts, print_flaky_tests, project_json};
use crate::output::terminal::{self, Format};

/// Show a project's gates, its tasks by status, and its flaky tests
#[derive(clap::Args)]
#[command(after_help = "gateraft project show shop")]
pub struct Args {
    #[command(flatten)]
    project: ProjectArg,
}

pub async fn run(args: Args, globals: &Globals) -> Result<()> {
    let (client, name) = args.project.open(globals)?;
    let found = client.projects().await?.into_iter().find(|it| it.name == name);
    let project = found
        .with_context(|| format!("there is no project {name:?}; see `gateraft project list`"))?;
    if globals.format() == Format::Json {
        return Ok(terminal::json(&project_json(&project))?);
    }
    let rows = [
        ["Project".into(), format!("{name}{}", if project.paused { " (paused)" } else { "" })],
        ["Base".into(), project.base.clone()],
        ["Gates".into(), project.gates.join(", ")],
        ["Tasks".into(), describe_counts(&project)],
        ["Spent today".into(), money::usd(project.spent_today_micros)],
    ];
    let problem = project.intake_problem.map(|problem| ["Issues not polled".into(), problem]);
    terminal::table(rows.into_iter().chain(problem))?;
    Ok(print_flaky_tests(&project.flaky_tests)?)
}
