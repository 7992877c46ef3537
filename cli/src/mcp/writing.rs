//! The tools that add and change tasks.

use std::collections::BTreeSet;

use anyhow::ensure;
use gateraft_proto::ClientError;
use gateraft_proto::v1::edit_task_request::Dependencies;
use gateraft_proto::v1::{
    CancelTaskRequest, EditTaskRequest, ImportMode, ImportTasksRequest, NewTask, ReopenTaskRequest,
    RequestChangesRequest, SubmitTaskRequest, Task, TaskChange, TaskRef,
};
use rmcp::handler::server::wrapper::Parameters;
use rmcp::model::CallToolResult;
use rmcp::{tool, tool_router};
use serde_json::Value;

use super::arguments::{self, PlannedTask, Submission};
use super::{Server, answer};
use crate::api::backlog::import;
use crate::api::errors::explain;
use crate::api::tasks;
use crate::names::new_task_id;
use crate::output::task_json::change_json;

#[tool_router(router = writing_tools, vis = "pub(super)")]
impl Server {
    /// Add many tasks at once, and update those of them that exist and have not started: what is left out of
    /// such a task stays as it is. If one is refused, nothing changes. Agents start on them at once and cost
    /// money, so show the user a dry run first.
    #[tool(annotations(idempotent_hint = true))]
    async fn plan_backlog(
        &self,
        Parameters(given): Parameters<arguments::Backlog>,
    ) -> CallToolResult {
        answer(async {
            let (client, project) = self.open_project(given.project)?;
            let known = tasks::list(&client, &project, None, false).await?;
            let known = BTreeSet::from_iter(known.into_iter().map(|task| task.id));
            let mut tasks = Vec::new();
            for planned in given.tasks {
                let name = TaskRef { project: project.clone(), id: planned.id.clone() };
                let present = match known.contains(&name.id) {
                    true => tasks::get(&client, &name, None).await?,
                    false => Task::default(),
                };
                tasks.push(laid_over(planned, present));
            }
            let mode = ImportMode::UpdatePlan.into();
            let request = ImportTasksRequest { request_id: String::new(), project, tasks, mode };
            Ok(import(&client, request, given.dry_run).await?.to_json())
        })
        .await
    }

    /// Add one task. An agent starts on it as soon as one is free, and costs money.
    #[tool(annotations(destructive_hint = false))]
    async fn submit_task(&self, Parameters(given): Parameters<Submission>) -> CallToolResult {
        answer(async {
            let Submission { project, id, title, prompt, after, priority, branch, module } = given;
            let (client, name) =
                self.open_task(project, id.unwrap_or_else(|| new_task_id(&title)))?;
            let task = Some(name.clone());
            let request = SubmitTaskRequest {
                task,
                title,
                prompt,
                after,
                priority,
                branch,
                module,
                ..Default::default()
            };
            changed(&name, client.submit_task(request).await.map(|it| it.change))
        })
        .await
    }

    /// Change a task's title, prompt, dependencies or priority. What is left out stays as it is.
    #[tool(annotations(idempotent_hint = true))]
    async fn edit_task(&self, Parameters(given): Parameters<arguments::Edit>) -> CallToolResult {
        answer(async {
            let arguments::Edit { project, id, title, prompt, after, priority, restart } = given;
            let changes_work = title.is_some() || prompt.is_some() || after.is_some();
            ensure!(
                changes_work || priority.is_some(),
                "there is nothing to change; give a title, a prompt, after or a priority"
            );
            let (client, name) = self.open_task(project, id)?;
            let request = EditTaskRequest {
                request_id: String::new(),
                task: Some(name.clone()),
                withdraw_merge: changes_work,
                title,
                prompt,
                after: after.map(|ids| Dependencies { ids }),
                priority,
                budget: None,
                restart,
            };
            changed(&name, client.edit_task(request).await.map(|it| it.change))
        })
        .await
    }

    /// Send an approved task back to its agent. That costs a run of the agent.
    #[tool(annotations(destructive_hint = false))]
    async fn request_changes(
        &self,
        Parameters(given): Parameters<arguments::Changes>,
    ) -> CallToolResult {
        answer(async {
            let (client, name) = self.open_task(given.project, given.id)?;
            let request = RequestChangesRequest {
                task: Some(name.clone()),
                comment: given.comment,
                ..Default::default()
            };
            changed(&name, client.request_changes(request).await.map(|it| it.change))
        })
        .await
    }

    /// End a task, and stop what runs for it. The tasks that come after it wait until it is reopened, or until
    /// they are edited.
    #[tool(annotations(idempotent_hint = true))]
    async fn cancel_task(&self, Parameters(given): Parameters<arguments::Task>) -> CallToolResult {
        answer(async {
            let (client, name) = self.open_task(given.project, given.id)?;
            let request = CancelTaskRequest { task: Some(name.clone()), ..Default::default() };
            changed(&name, client.cancel_task(request).await.map(|it| it.change))
        })
        .await
    }

    /// Start a cancelled task again, from the work that it had. What it has spent still counts, and one that
    /// was blocked is blocked again.
    #[tool(annotations(destructive_hint = false))]
    async fn reopen_task(&self, Parameters(given): Parameters<arguments::Task>) -> CallToolResult {
        answer(async {
            let (client, name) = self.open_task(given.project, given.id)?;
            let request = ReopenTaskRequest { task: Some(name.clone()), ..Default::default() };
            changed(&name, client.reopen_task(request).await.map(|it| it.change))
        })
        .await
    }
}

/// The task that a plan asks for, with the present task's values where the plan gives none. The cluster
/// does the same for its branch and its module.
fn laid_over(planned: PlannedTask, present: Task) -> NewTask {
    let PlannedTask { id, title, prompt, after, priority, branch, module } = planned;
    NewTask {
        id,
        title,
        prompt: prompt.unwrap_or(present.prompt),
        after: after.unwrap_or(present.after),
        priority: priority.unwrap_or(present.priority),
        branch,
        module,
        merge: false,
        budget: None,
    }
}

fn changed(
    task: &TaskRef,
    answer: Result<Option<TaskChange>, ClientError>,
) -> anyhow::Result<Value> {
    let change =
        answer.map_err(|error| explain(error, &format!("check with get_task on {}", task.id)))?;
    Ok(change_json(&task.id, &change.unwrap_or_default()))
}
