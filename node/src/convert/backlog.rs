//! Converts submissions, edits and imports, and what an import has done.

use gateraft_proto::v1 as pb;
use gateraft_statemachine::{
    ClientCommand, ImportMode, Imported, Invalid, Reply, TaskEdit, TaskId, TaskOptions, TaskSpec,
};
use tonic::Status;

use super::requests::{budget, parse_at, task_key};
use crate::errors;

fn dependencies(ids: &[String]) -> Result<Vec<TaskId>, Invalid> {
    let mut after = ids.iter().map(|id| parse_at(id, "after")).collect::<Result<Vec<_>, _>>()?;
    after.sort();
    after.dedup();
    Ok(after)
}

pub(crate) fn spec(task: pb::NewTask) -> Result<TaskSpec, Invalid> {
    let budget = task.budget.map(budget).transpose()?;
    Ok(TaskSpec {
        title: task.title,
        prompt: task.prompt,
        branch: task.branch.as_deref().map(str::parse).transpose()?,
        module: task.module.as_deref().map(str::parse).transpose()?,
        after: dependencies(&task.after)?,
        pull_request: None,
        options: TaskOptions { merges: task.merge, priority: task.priority, budget },
    })
}

pub(crate) fn edit(request: pb::EditTaskRequest) -> Result<ClientCommand, Status> {
    let after = request.after.map(|after| dependencies(&after.ids));
    let edit = TaskEdit {
        title: request.title,
        prompt: request.prompt,
        after: after.transpose().map_err(errors::invalid)?,
        priority: request.priority,
        budget: request.budget.map(budget).transpose().map_err(errors::invalid)?,
        withdraws_merge: request.withdraw_merge,
        restarts: request.restart,
    };
    Ok(ClientCommand::Edit { task: task_key(request.task)?, edit: edit.into() })
}

pub(crate) fn import(request: pb::ImportTasksRequest) -> Result<ClientCommand, Invalid> {
    let mode = match request.mode() {
        pb::ImportMode::Unspecified => ImportMode::Add,
        pb::ImportMode::Update => ImportMode::Update,
        pb::ImportMode::UpdatePlan => ImportMode::UpdatePlan,
    };
    let one = |task: pb::NewTask| Ok((parse_at(&task.id, "id")?, spec(task)?.into()));
    let tasks = request.tasks.into_iter().enumerate().map(|(index, task)| {
        one(task).map_err(|invalid: Invalid| invalid.within(&format!("task.{index}")))
    });
    let project = request.project.parse()?;
    Ok(ClientCommand::Import { project, tasks: tasks.collect::<Result<_, _>>()?, mode })
}

pub(crate) fn imported(reply: Reply) -> Result<pb::ImportTasksResponse, Status> {
    let done = match reply {
        Reply::Count(added) => return Ok(pb::ImportTasksResponse { added, tasks: Vec::new() }),
        Reply::Imported(done) => done,
        other => return Err(errors::unexpected(other)),
    };
    let added = done.iter().filter(|(_, it)| *it == Imported::Added).count() as u32;
    let task = |(id, imported): (TaskId, Imported)| {
        let (outcome, status, fields) = match imported {
            Imported::Added => ("added", None, Vec::new()),
            Imported::Updated(fields) => ("updated", None, fields),
            Imported::LeftAlone(status, fields) => ("left_alone", Some(status.to_string()), fields),
        };
        let fields = fields.iter().map(ToString::to_string).collect();
        pb::ImportedTask { id: id.to_string(), outcome: outcome.into(), fields, status }
    };
    Ok(pb::ImportTasksResponse { added, tasks: done.into_iter().map(task).collect() })
}
