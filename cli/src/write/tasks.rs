//! The commands that make or steer tasks.

use std::path::Path;

use anyhow::Result;
use gateraft_proto::v1::*;
use gateraft_proto::{Client, ClientError};
use serde_json::json;

use super::{explain, explain_repeatable};
use crate::args::{RequestChangesArgs, SubmitArgs, UnblockArgs};
use crate::files::{self, backlog};
use crate::init;
use crate::terminal::{self, Format};

pub async fn submit(client: &Client, args: SubmitArgs, format: Format) -> Result<()> {
    let SubmitArgs {
        project,
        id,
        title,
        prompt,
        prompt_file,
        branch,
        pr,
        allow_fork,
        module,
        after,
    } = args;
    let pull_request = pr.map(u64::from);
    let title = title.unwrap_or_else(|| format!("Pull request {}", pull_request.unwrap_or(0)));
    let prompt =
        prompt_file.map_or(Ok(prompt.unwrap_or_default()), |file| files::read_text(&file))?;
    let new_id =
        || format!("{}-{:06x}", init::name_from(&title, "task"), rand::random::<u32>() >> 8);
    let task = TaskRef { project, id: id.unwrap_or_else(new_id) };
    let request = SubmitTaskRequest {
        request_id: String::new(),
        task: Some(task.clone()),
        title,
        prompt,
        branch,
        module,
        after,
        pull_request,
        allow_fork,
    };
    let next = format!("submit it again with `--id {}`, which cannot make a second task", task.id);
    let change = client.submit_task(request).await.map_err(|error| explain(error, &next))?.change;
    if format == Format::Json {
        return report(&task, Ok(change), format);
    }
    // Standard output holds only the id, for scripts to capture.
    terminal::line(&task.id)?;
    let TaskChange { status, changed } = change.unwrap_or_default();
    let what = if changed { "is submitted, and" } else { "was submitted before, and" };
    terminal::warn(&format!(
        "task {task} {what} is {status}; follow it with `gateraft task wait {} {}`",
        task.project, task.id
    ));
    Ok(())
}

pub async fn import(
    client: &Client,
    project: Option<String>,
    file: &Path,
    format: Format,
) -> Result<()> {
    let request = backlog::load(file, project)?;
    let (project, count) = (request.project.clone(), request.tasks.len() as u32);
    let added = client.import_tasks(request).await.map_err(explain_repeatable)?.added;
    let text = match count - added {
        0 => format!("tasks added to {project}: {added}"),
        known => format!("tasks added to {project}: {added}; there already: {known}"),
    };
    Ok(format
        .print(&text, json!({"project": project, "added": added, "unchanged": count - added}))?)
}

pub async fn cancel(client: &Client, task: TaskRef, format: Format) -> Result<()> {
    let request = CancelTaskRequest { task: Some(task.clone()), ..Default::default() };
    report(&task, client.cancel_task(request).await.map(|answer| answer.change), format)
}

pub async fn unblock(client: &Client, args: UnblockArgs, format: Format) -> Result<()> {
    let task = TaskRef::from(args.task);
    let request = UnblockTaskRequest {
        request_id: String::new(),
        task: Some(task.clone()),
        budget: args.budget_usd,
        max_gate_corrections: args.max_gate_corrections,
        note: args.note,
    };
    report(&task, client.unblock_task(request).await.map(|answer| answer.change), format)?;
    warn_of_holds(client, task.project).await
}

pub async fn retry(client: &Client, task: TaskRef, format: Format) -> Result<()> {
    let request = RetryTaskRequest { task: Some(task.clone()), ..Default::default() };
    report(&task, client.retry_task(request).await.map(|answer| answer.change), format)?;
    warn_of_holds(client, task.project).await
}

pub async fn retry_blocked(client: &Client, project: String, format: Format) -> Result<()> {
    let request = RetryBlockedTasksRequest { project: project.clone(), ..Default::default() };
    let retried = client.retry_blocked_tasks(request).await.map_err(explain_repeatable)?.retried;
    let json = json!({"project": project, "retried": retried});
    format.print(&format!("blocked tasks of {project} retried: {retried}"), json)?;
    warn_of_holds(client, project).await
}

/// What blocked the tasks may have halted their agents too. The write has succeeded either way.
async fn warn_of_holds(client: &Client, project: String) -> Result<()> {
    let list = client
        .list_agents(ListAgentsRequest { project, ..Default::default() })
        .await
        .unwrap_or_default();
    list.holds.iter().for_each(|hold| terminal::warn(hold));
    Ok(())
}

pub async fn merge(
    client: &Client,
    task: TaskRef,
    commit: Option<String>,
    format: Format,
) -> Result<()> {
    let request = MergeTaskRequest { task: Some(task.clone()), commit, ..Default::default() };
    report(&task, client.merge_task(request).await.map(|answer| answer.change), format)
}

pub async fn request_changes(
    client: &Client,
    args: RequestChangesArgs,
    format: Format,
) -> Result<()> {
    let RequestChangesArgs { task, comment, comment_file } = args;
    let comment =
        comment_file.map_or(Ok(comment.unwrap_or_default()), |file| files::read_text(&file))?;
    let task = TaskRef::from(task);
    let request = RequestChangesRequest { task: Some(task.clone()), comment, ..Default::default() };
    report(&task, client.request_changes(request).await.map(|answer| answer.change), format)
}

pub async fn update(client: &Client, task: TaskRef, branch: String, format: Format) -> Result<()> {
    let request = UpdateTaskRequest { task: Some(task.clone()), branch, ..Default::default() };
    report(&task, client.update_task(request).await.map(|answer| answer.change), format)
}

pub async fn done(client: &Client, task: TaskRef, format: Format) -> Result<()> {
    let request = MarkTaskDoneRequest { task: Some(task.clone()), ..Default::default() };
    report(&task, client.mark_task_done(request).await.map(|answer| answer.change), format)
}

fn report(
    task: &TaskRef,
    answer: Result<Option<TaskChange>, ClientError>,
    format: Format,
) -> Result<()> {
    let next = format!("check with `gateraft task show {} {}`", task.project, task.id);
    let TaskChange { status, changed } =
        answer.map_err(|error| explain(error, &next))?.unwrap_or_default();
    let text = match changed {
        true => format!("task {task} is now {status}"),
        false => format!("task {task} was {status} already"),
    };
    Ok(format.print(&text, json!({"id": task.id, "status": status, "changed": changed}))?)
}
