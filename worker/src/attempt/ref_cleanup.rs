//! Deletes the refs of attempts that the cluster says are released, and no others.

use anyhow::{Context, Result};
use gateraft_guards::guard;
use gateraft_proto::Client;
use gateraft_proto::v1::{FindReleasedRefsRequest, Sweep};

use crate::Host;

const REFS_PER_CALL: usize = 500;

pub(crate) async fn delete_released_refs(
    client: &Client,
    host: &dyn Host,
    sweep: &Sweep,
) -> Result<()> {
    let outcome = delete_from(client, host, sweep, &sweep.remote).await;
    for remote in &sweep.earlier_remotes {
        if let Err(error) = delete_from(client, host, sweep, remote).await {
            tracing::debug!("cannot sweep an earlier remote of {}: {error:#}", sweep.project);
        }
    }
    outcome
}

/// Deletes this worker's own copies of the project's released refs. No sweep reaches every worker, so
/// each does this after an attempt.
pub(super) async fn forget_released_refs(
    client: &Client,
    host: &dyn Host,
    project: &str,
    base: &str,
) -> Result<()> {
    let released = released_of(client, &host.copied_refs(project).await?).await?;
    host.forget_refs(project, base, &released).await
}

async fn delete_from(client: &Client, host: &dyn Host, sweep: &Sweep, remote: &str) -> Result<()> {
    let refs = host.list_refs(&sweep.project, remote, &sweep.pattern).await?;
    let released =
        if guard!("delete-only-released") { released_of(client, &refs).await? } else { refs };
    for released in released.chunks(REFS_PER_CALL) {
        host.delete_refs(&sweep.project, remote, released).await?;
    }
    Ok(())
}

async fn released_of(client: &Client, refs: &[String]) -> Result<Vec<String>> {
    let mut released = Vec::new();
    for refs in refs.chunks(REFS_PER_CALL) {
        let answer = client.find_released_refs(FindReleasedRefsRequest { refs: refs.into() }).await;
        released.extend(answer.context("cannot ask which refs are released")?.released);
    }
    Ok(released)
}
