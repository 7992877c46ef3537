//! Deletes the refs of attempts that the cluster says are released, and no others.

use anyhow::{Context, Result};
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

async fn delete_from(client: &Client, host: &dyn Host, sweep: &Sweep, remote: &str) -> Result<()> {
    let refs = host.list_refs(&sweep.project, remote, &sweep.pattern).await?;
    for refs in refs.chunks(REFS_PER_CALL) {
        let answer = client.find_released_refs(FindReleasedRefsRequest { refs: refs.into() }).await;
        let released = answer.context("cannot ask which refs are released")?.released;
        if !released.is_empty() {
            host.delete_refs(&sweep.project, remote, &released).await?;
        }
    }
    Ok(())
}
