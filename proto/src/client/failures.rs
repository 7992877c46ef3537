//! Turns the failed tries of a call into one error.

use std::collections::BTreeMap;
use std::error::Error;

use tonic::{Code, Status};

use super::ClientError;
use crate::{metadata, never_connected, root_cause};

/// What went wrong in the tries so far.
#[derive(Default)]
pub(super) struct Failures {
    /// The last thing that a replica said, which explains more than a failed connection does.
    from_replica: Option<String>,
    /// The last failed connection to each endpoint.
    unreachable: BTreeMap<String, Unreachable>,
    maybe_applied: bool,
}

struct Unreachable {
    cause: String,
    /// Whether the endpoint took the connection and then failed, as when only one side speaks TLS.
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
                let may_be_tls_mismatch = cause.starts_with("TLS")
                    || status.source().is_some() && !never_connected(status);
                self.unreachable.insert(address.into(), Unreachable { cause, may_be_tls_mismatch });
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
                .map(|(address, last)| format!("{address}: {}", last.cause))
                .collect();
            let advice = match self.unreachable.values().any(|last| last.may_be_tls_mismatch) {
                true => "something listens there, so check --credentials",
                false => "start one with `gateraft dev` or `gateraft serve`, or check --endpoints",
            };
            format!("no replica answers ({}); {advice}", each.join("; "))
        });
        ClientError::Unavailable { reason, maybe_applied: self.maybe_applied }
    }
}

#[cfg(test)]
mod tests {
    use std::io::{self, ErrorKind};

    use super::*;

    fn error_after(tries: &[&Status]) -> String {
        let mut failures = Failures::default();
        tries.iter().for_each(|status| failures.note("a:7420", status));
        failures.into_error().to_string()
    }

    #[test]
    fn the_advice_fits_the_last_failure_at_each_endpoint() {
        let broken = Status::from_error(io::Error::from(ErrorKind::ConnectionReset).into());
        let refusal = tonic::ConnectError(io::Error::from(ErrorKind::ConnectionRefused).into());
        let refused = Status::from_error(refusal.into());

        assert!(error_after(&[&refused, &broken]).ends_with("check --credentials"));
        assert!(error_after(&[&broken, &refused]).ends_with("check --endpoints"));
    }
}
