//! Reading a task, and telling whether it still moves.

use gateraft_proto::v1::{GetTaskRequest, Task, TaskRef};
use gateraft_proto::{Client, ClientError};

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
