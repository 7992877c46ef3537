//! `gateraft task merge`.

use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Result, ensure};
use gateraft_proto::Client;
use gateraft_proto::v1::merge_tasks_response::Merged;
use gateraft_proto::v1::{MergeTaskRequest, MergeTasksRequest, MergeTasksResponse, TaskRef};
use serde_json::{Value, json};

use super::{describe_change, print_change};
use crate::api::errors::explain;
use crate::command_line::values::{DAY, duration_in};
use crate::command_line::{Globals, TasksArg, wrong_usage};
use crate::output::task_json::change_json;
use crate::output::terminal::{self, Format};
use crate::progress;

/// Put approved tasks in the merge line, where they are gated together and land on the base
///
/// All of the named tasks join the line, or none. With --wait it exits with 0 if all have landed, with 3 if one has not, and with 4 at the time-out.
#[derive(clap::Args)]
#[command(override_usage = "gateraft task merge [OPTIONS] [PROJECT] <ID...|--all>")]
#[command(after_help = "gateraft task merge shop vat\ngateraft task merge shop --all --wait")]
pub struct Args {
    #[command(flatten)]
    tasks: TasksArg,
    /// Every task that waits for a merge, and has no concern
    #[arg(long, conflicts_with_all = ["commit", "accept_concerns"])]
    all: bool,
    /// Refuse unless the one task is still at this commit
    #[arg(long, value_name = "SHA")]
    commit: Option<String>,
    /// Merge the one task though it has concerns, which `task show` lists first
    #[arg(long)]
    accept_concerns: bool,
    /// Follow the tasks until each has landed or left the line
    #[arg(long)]
    wait: bool,
    /// Stop following after this time; the merges go on [default: never]
    #[arg(long, value_name = "TIME", requires = "wait")]
    #[arg(value_parser = duration_in(Duration::ZERO..=365 * DAY))]
    timeout: Option<Duration>,
}

pub async fn run(args: Args, globals: &Globals) -> Result<ExitCode> {
    let ((client, project, ids), format) =
        (args.tasks.open(args.all, globals).await?, globals.format());
    if ids.is_empty() != args.all {
        wrong_usage("name the tasks to merge, or else give --all");
    }
    let client = &client;
    let name = |id: &str| TaskRef { project: project.clone(), id: id.into() };
    let MergeTasksResponse { merged, left_out } =
        put_in_line(client, &project, &ids, &args).await?;
    if let ([_], [only], false) = (&ids[..], &merged[..], args.wait) {
        return print_change(&name(&only.id), Ok(only.change.clone()), format)
            .map(|()| ExitCode::SUCCESS);
    }
    let mut changes =
        Vec::from_iter(merged.into_iter().map(|it| (it.id, it.change.unwrap_or_default())));
    if format == Format::Text {
        changes
            .iter()
            .try_for_each(|(id, change)| terminal::line(&describe_change(&name(id), change)))?;
        left_out.iter().try_for_each(|it| terminal::line(&format!("left out: {}", it.reason)))?;
        if changes.is_empty() && left_out.is_empty() {
            terminal::line(&format!("no task of {project} waits for a merge"))?;
        }
    }
    let mut code = ExitCode::SUCCESS;
    if args.wait && !changes.is_empty() {
        let names = Vec::from_iter(changes.iter().map(|(id, _)| name(id)));
        let tasks;
        (tasks, code) = progress::merges::follow(client, &names, args.timeout, format).await?;
        changes.iter_mut().zip(tasks).for_each(|((_, change), task)| change.status = task.status);
    }
    if format == Format::Json {
        let tasks = changes.iter().map(|(id, change)| change_json(id, change));
        let left_out = left_out.iter().map(|it| json!({"id": it.id, "reason": it.reason}));
        terminal::json(
            &json!({"tasks": Value::from_iter(tasks), "left_out": Value::from_iter(left_out)}),
        )?;
    }
    Ok(code)
}

async fn put_in_line(
    client: &Client,
    project: &str,
    ids: &[String],
    args: &Args,
) -> Result<MergeTasksResponse> {
    let Args { all, commit, accept_concerns, .. } = args;
    if let [id] = ids {
        let request = MergeTaskRequest {
            task: Some(TaskRef { project: project.into(), id: id.clone() }),
            commit: commit.clone(),
            accept_concerns: *accept_concerns,
            ..Default::default()
        };
        let next = format!("check with `gateraft task show {project} {id}`");
        let change = client.merge_task(request).await.map_err(|it| explain(it, &next))?.change;
        return Ok(MergeTasksResponse {
            merged: vec![Merged { id: id.clone(), change }],
            left_out: vec![],
        });
    }
    ensure!(!accept_concerns, "concerns are accepted for one task at a time, so name only one");
    ensure!(commit.is_none(), "--commit is the commit of one task, so name only one");
    let (project, tasks) = (project.into(), ids.into());
    let request = MergeTasksRequest { project, tasks, all: *all, ..Default::default() };
    client.merge_tasks(request).await.map_err(|error| explain(error, "give the same command again"))
}
