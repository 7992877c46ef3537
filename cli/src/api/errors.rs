//! The commands that change something.

pub mod agents;
pub mod approvals;
pub mod projects;
pub mod tasks;
pub mod workers;

use anyhow::anyhow;
use gateraft_proto::ClientError;

/// Says whether a write that got no answer may have taken effect.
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

/// For a write that does no harm when it is made twice.
pub fn explain_repeatable(error: ClientError) -> anyhow::Error {
    explain(error, "run the command again")
}
