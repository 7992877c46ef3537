//! Deletes the refs of attempts that the cluster says are released, and no others.

use anyhow::{Context, Result};
use gateraft_proto::Client;
use gateraft_proto::v1::{FindReleasedRefsRequest, Sweep};

use crate::Host;

const REFS_PER_CALL: usize = 500;

pub(crate) async fn sweep(client: &Client, host: &dyn Host, order: &Sweep) -> Result<()> {
    let outcome = sweep_remote(client, host, order, &order.remote).await;
    for remote in &order.earlier_remotes {
        if let Err(error) = sweep_remote(client, host, order, remote).await {
            tracing::debug!("cannot sweep an earlier remote of {}: {error:#}", order.project);
        }
    }
    outcome
}

async fn sweep_remote(client: &Client, host: &dyn Host, order: &Sweep, remote: &str) -> Result<()> {
    let refs = host.list_refs(&order.project, remote, &order.pattern).await?;
    for refs in refs.chunks(REFS_PER_CALL) {
        let answer = client.find_released_refs(FindReleasedRefsRequest { refs: refs.into() }).await;
        let released = answer.context("cannot ask which refs are released")?.released;
        if !released.is_empty() {
            host.delete_refs(&order.project, remote, &released).await?;
        }
    }
    Ok(())
}
