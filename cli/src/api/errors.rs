//! What to tell the user when a write fails.

use anyhow::{Result, anyhow, ensure};
use gateraft_proto::{Client, ClientError};

/// The error to show for a failed write. If no answer came, it says whether the write may have
/// taken effect, and gives `next` as the thing to do.
pub fn explain(error: ClientError, next: &str) -> anyhow::Error {
    match error {
        ClientError::Unavailable { reason, maybe_applied: true } => {
            anyhow!("{reason}\nThe outcome is unknown: {next}.")
        }
        ClientError::Unavailable { reason, .. } => {
            anyhow!("{reason}\nNothing was written: {next}.")
        }
        refused => refused.into(),
    }
}

/// [`explain`] for a write that is safe to repeat.
pub fn explain_repeatable(error: ClientError) -> anyhow::Error {
    explain(error, "run the command again")
}

/// Refuses `what` while the cluster has format 1, since a leader of that format would ignore it.
pub async fn ensure_upgraded(client: &Client, what: &str) -> Result<()> {
    let status = client.cluster_status().await.map_err(explain_repeatable)?;
    ensure!(
        status.format > 1 || status.members.iter().all(|it| it.known_format() > Some(1)),
        "{what} needs a newer format than the cluster has; finish the upgrade, for which `gateraft cluster status` names the replicas"
    );
    Ok(())
}
