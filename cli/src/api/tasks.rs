//! Reading tasks, and telling whether one still moves.

use std::time::Duration;

use anyhow::{Context, Result};
use gateraft_proto::v1::{GetTaskRequest, ListTasksRequest, Task, TaskRef, TaskSummary};
use gateraft_proto::{Client, ClientError};

use super::pages::all_pages;

/// How long to retry a read of a diff. The worker may have to fetch the repository first.
pub const DIFF_RETRY_TIME: Duration = Duration::from_secs(120);

/// Reads a task. With `wait_after_event`, the cluster waits a moment for an event after that one
/// before it answers.
pub async fn get(
    client: &Client,
    task: &TaskRef,
    wait_after_event: Option<u64>,
) -> Result<Task, ClientError> {
    let request = GetTaskRequest { task: Some(task.clone()), wait_after_event };
    Ok(client.get_task(request).await?.task.unwrap_or_default())
}

pub async fn list(
    client: &Client,
    project: &str,
    status: Option<String>,
    only_open: bool,
) -> Result<Vec<TaskSummary>, ClientError> {
    let request =
        ListTasksRequest { project: project.into(), status, only_open, page_token: String::new() };
    let client = client.clone();
    all_pages(move |page_token| {
        let (client, request) = (client.clone(), ListTasksRequest { page_token, ..request.clone() });
        async move { client.list_tasks(request).await.map(|page| (page.tasks, page.next_page_token)) }
    })
    .await
}

/// The work whose diff is shown.
pub struct ShownWork {
    pub commit: String,
    pub base_commit: String,
    pub is_draft: bool,
}

impl ShownWork {
    /// The task's draft if it has one and `takes_draft` is set, and otherwise its commit.
    pub fn of(task: &Task, takes_draft: bool) -> Result<Self> {
        if let Some(draft) = task.draft.clone().filter(|_| takes_draft) {
            return Ok(Self {
                commit: draft.commit,
                base_commit: draft.base_commit,
                is_draft: true,
            });
        }
        let (commit, base_commit) =
            task.commit.clone().zip(task.base_commit.clone()).with_context(|| {
                format!(
                    "task {} has no commit yet; it is {}, and `gateraft task wait` follows it",
                    task.id, task.status
                )
            })?;
        Ok(Self { commit, base_commit, is_draft: false })
    }
}

/// The number of the task's last event.
pub fn last_event(task: &Task) -> u64 {
    task.events.last().map_or(0, |event| event.number)
}

/// The state of a task that only a person can move on.
#[derive(Clone, Copy, PartialEq)]
pub enum Settled {
    Passed,
    Stopped,
}

impl Settled {
    pub fn of(task: &Task) -> Option<Self> {
        match &*task.status {
            "awaiting_user" | "done" => Some(Self::Passed),
            "blocked" | "changes_requested" | "cancelled" => Some(Self::Stopped),
            _ => None,
        }
    }
}
