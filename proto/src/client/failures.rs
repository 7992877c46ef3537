//! Turns the failed tries of a call into one error.

use std::error::Error;

use tonic::{Code, Status};

use super::ClientError;
use crate::{metadata, never_connected, root_cause};

/// What went wrong in the tries so far.
#[derive(Default)]
pub(super) struct Failures {
    /// The last thing that a replica said, which explains more than a failed connection does.
    from_replica: Option<String>,
    unreachable: std::collections::BTreeMap<String, String>,
    maybe_applied: bool,
    /// Whether an endpoint took the connection and then failed, as when only one side speaks TLS.
    may_be_tls_mismatch: bool,
}

impl Failures {
    pub fn note(&mut self, address: &str, status: &Status) {
        self.maybe_applied |=
            !never_connected(status) && !status.metadata().contains_key(metadata::NOT_APPLIED);
        match root_cause(status) {
            None if status.code() == Code::Unavailable => {
                self.from_replica = Some(status.message().into());
            }
            root => {
                let cause = root.unwrap_or_else(|| status.message().into());
                self.may_be_tls_mismatch |= cause.starts_with("TLS")
                    || status.source().is_some() && !never_connected(status);
                self.unreachable.insert(address.into(), cause);
            }
        }
    }

    /// The error for a call whose last try was refused for overload. If an earlier try may have
    /// been applied, the outcome is still unknown.
    pub fn into_refusal(self, status: Status) -> ClientError {
        match self.maybe_applied {
            true => {
                ClientError::Unavailable { reason: status.message().into(), maybe_applied: true }
            }
            false => ClientError::Refused(status),
        }
    }

    pub fn into_error(self) -> ClientError {
        let reason = self.from_replica.unwrap_or_else(|| {
            let each: Vec<String> = self
                .unreachable
                .iter()
                .map(|(address, cause)| format!("{address}: {cause}"))
                .collect();
            let advice = match self.may_be_tls_mismatch {
                true => "something listens there, so check --credentials",
                false => "start one with `gateraft dev` or `gateraft serve`, or check --endpoints",
            };
            format!("no replica answers ({}); {advice}", each.join("; "))
        });
        ClientError::Unavailable { reason, maybe_applied: self.maybe_applied }
    }
}
