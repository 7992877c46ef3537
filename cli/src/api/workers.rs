//! Having a worker try what a project needs of it.

use anyhow::{Context, Result};
use gateraft_proto::v1::{ExamineWorkerRequest, ExamineWorkerResponse, Worker};
use gateraft_proto::{Client, ClientError};

pub fn takes_steps(worker: &Worker) -> bool {
    worker.connected && !worker.draining
}

/// Has a worker try what the project needs of it. With a gate, it runs that gate instead.
pub async fn examine(
    client: &Client,
    worker: &str,
    project: &str,
    gate: Option<&str>,
) -> Result<ExamineWorkerResponse> {
    let (worker, project, gate) = (worker.into(), project.into(), gate.map(Into::into));
    let answer = client
        .examine_worker(ExamineWorkerRequest { worker, project, gate })
        .await?
        .message()
        .await;
    answer.map_err(ClientError::Refused)?.context("the leader gave no answer")
}
