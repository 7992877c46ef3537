//! What to tell the user when a write fails.

use anyhow::anyhow;
use gateraft_proto::ClientError;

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
