//! The commands that only read.

mod cluster;
mod lists;
mod output;
mod show;
mod wait;
mod watch;

pub use cluster::cluster;
use gateraft_proto::v1::{GetTaskRequest, Task, TaskRef};
use gateraft_proto::{Client, ClientError};
pub use lists::{agents, approvals, gates, tasks};
pub use output::{diff, logs};
pub use show::{describe_findings, show};
pub use wait::{Rest, wait};
pub use watch::{events, watch};

/// With `wait_after_event`, the answer is held for a moment unless there is a later event.
pub async fn get(
    client: &Client,
    task: &TaskRef,
    wait_after_event: Option<u64>,
) -> Result<Task, ClientError> {
    let request = GetTaskRequest { task: Some(task.clone()), wait_after_event };
    Ok(client.get_task(request).await?.task.unwrap_or_default())
}

fn last_event(task: &Task) -> u64 {
    task.events.last().map_or(0, |event| event.number)
}
