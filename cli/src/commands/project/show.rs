//! `gateraft project show`.

use anyhow::{Context, Result};
use gateraft_proto::money;
use gateraft_proto::v1::{FlakyTest, ProjectSummary};
use serde_json::{Value, json};

use crate::command_line::Globals;
use crate::output::terminal::{self, Format, one_line};

/// Show a project's gates, its tasks by status, and its flaky tests
#[derive(clap::Args)]
#[command(after_help = "gateraft project show shop")]
pub struct Args {
    project: String,
}

pub async fn run(Args { project }: Args, globals: &Globals) -> Result<()> {
    let found = globals.client()?.projects().await?.into_iter().find(|it| it.name == project);
    let project = found.with_context(|| format!("there is no project {project:?}"))?;
    if globals.format() == Format::Json {
        return Ok(terminal::json(&to_json(&project))?);
    }
    let counts = project.counts.iter().map(|it| format!("{} {}", it.count, it.status));
    let rows = [
        [
            "Project".into(),
            format!("{}{}", project.name, if project.paused { " (paused)" } else { "" }),
        ],
        ["Base".into(), project.base],
        ["Gates".into(), project.gates.join(", ")],
        ["Tasks".into(), Vec::from_iter(counts).join(", ")],
        ["Spent today".into(), money::usd(project.spent_today_micros)],
    ];
    let problem = project.intake_problem.map(|problem| ["Issues not polled".into(), problem]);
    terminal::table(rows.into_iter().chain(problem))?;
    if project.flaky_tests.is_empty() {
        return Ok(terminal::line("\nNo test has been flaky in the last 30 days.")?);
    }
    terminal::line("")?;
    let row = |it: &FlakyTest| {
        let (test, last) = (one_line(it.subject()), terminal::time(it.last_unix_ms));
        [test, it.check.clone(), it.count.to_string(), format!("{last}, in {}", it.last_task)]
    };
    let header = ["FLAKY TEST", "CHECK", "TIMES", "LAST"].map(Into::into);
    Ok(terminal::table([header].into_iter().chain(project.flaky_tests.iter().map(row)))?)
}

fn to_json(project: &ProjectSummary) -> Value {
    let flaky = |it: &FlakyTest| {
        json!({
            "check": it.check,
            "test": Some(&it.test).filter(|test| !test.is_empty()),
            "count": it.count,
            "last_seen": terminal::time(it.last_unix_ms),
            "last_task": it.last_task,
        })
    };
    json!({
        "project": project.name,
        "paused": project.paused,
        "base": project.base,
        "gates": project.gates,
        "tasks": Value::from_iter(project.counts.iter().map(|it| (it.status.clone(), it.count))),
        "spent_today_micros": project.spent_today_micros,
        "intake_problem": project.intake_problem,
        "flaky_tests": Value::from_iter(project.flaky_tests.iter().map(flaky)),
    })
}
