//! The gRPC API of gateraft: generated types, the network seam, and a client that retries safely.

mod client;
mod codec;
pub mod credentials;
pub mod money;
mod net;

pub use client::{Client, ClientError, Patience, is_transient};
pub use net::{Connection, Network, Tcp, channel, never_connected, root_cause, server};

/// The public API. The `.proto` files are its reference.
#[allow(clippy::large_enum_variant)]
pub mod v1 {
    tonic::include_proto!("gateraft.v1");

    /// For gRPC reflection.
    pub const DESCRIPTORS: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/descriptors.bin"));

    impl std::fmt::Display for Token {
        fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
            write!(f, "{:016x}-{}", self.cluster, self.sequence)
        }
    }

    impl Severity {
        /// As in SARIF and in `gateraft.toml`.
        pub fn word(self) -> Option<&'static str> {
            match self {
                Self::Unspecified => None,
                Self::Note => Some("note"),
                Self::Warning => Some("warning"),
                Self::Error => Some("error"),
            }
        }
    }

    impl Observation {
        pub fn ok(subject: impl ToString, detail: impl ToString) -> Self {
            Self::new(Health::Ok, subject, detail, "")
        }

        pub fn new(
            health: Health,
            subject: impl ToString,
            detail: impl ToString,
            cure: impl ToString,
        ) -> Self {
            let (subject, detail, cure) =
                (subject.to_string(), detail.to_string(), cure.to_string());
            Self { subject, health: health.into(), detail, cure }
        }
    }

    impl PullRequestState {
        pub fn word(self) -> &'static str {
            match self {
                Self::Unspecified | Self::Open => "open",
                Self::Merged => "merged",
                Self::Closed => "closed",
            }
        }
    }

    impl ClusterEvent {
        /// As a webhook gets it, and as `gateraft watch --json` prints it.
        pub fn to_json(&self) -> serde_json::Value {
            let Self { id, unix_ms, r#type, message, by, project, task, number, status } = self;
            let data = serde_json::json!({
                "id": id, "message": message, "by": by, "project": project, "task": task, "number": number, "status": status,
            });
            serde_json::json!({"type": r#type, "timestamp": crate::time(*unix_ms), "data": data})
        }
    }

    impl std::fmt::Display for TaskRef {
        fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
            write!(f, "{}/{}", self.project, self.id)
        }
    }
}

/// How a status, an outcome or a kind of event is coloured: good, bad, warn, busy or plain.
pub fn tone(word: &str) -> &'static str {
    match word {
        "awaiting_user" | "approved" | "accepted" | "done" | "merged" | "allowed" | "ok" => "good",
        "blocked" | "failed" | "agent_crashed" | "halted" | "conflict" | "denied" | "problem" => {
            "bad"
        }
        "changes_requested" | "sent_back" | "rescued" | "superseded" | "suspended" | "warning" => {
            "warn"
        }
        "working" | "running" | "publishing" | "merging" => "busy",
        _ if word.starts_with("awaiting_") => "busy",
        _ => "plain",
    }
}

/// A commit as people read it.
pub fn short(commit: &str) -> &str {
    commit.get(..10).unwrap_or(commit)
}

/// Such as `2026-01-31T09:30:00Z`.
pub fn time(unix_ms: u64) -> String {
    // Later years do not fit the format, and a wrong clock on the leader can name one.
    const END_OF_9999_MS: u64 = 253_402_300_799_000;
    let at = std::time::UNIX_EPOCH + std::time::Duration::from_millis(unix_ms.min(END_OF_9999_MS));
    humantime::format_rfc3339_seconds(at).to_string()
}

/// What replicas say to each other.
pub mod peer {
    tonic::include_proto!("gateraft.peer.v1");
}

/// The names of gRPC metadata.
pub mod metadata {
    /// On an answer that a replica got from the leader: the leader's address.
    pub const LEADER: &str = "gateraft-leader";
    /// On a request that a replica has passed on, so that it is not passed on again.
    pub const FORWARDED: &str = "gateraft-forwarded";
    /// On a `RESOURCE_EXHAUSTED` error that will pass: how long to wait. gRPC's own retries read it too.
    pub const RETRY_AFTER_MS: &str = "grpc-retry-pushback-ms";
    /// On an error that may be tried again: the request was not put in the log.
    pub const NOT_APPLIED: &str = "gateraft-not-applied";
}

/// The most that a worker may report. The cluster refuses more.
pub mod report_limits {
    pub const FINDINGS: usize = 200;
    pub const FINDINGS_BYTES: usize = 64 * 1024;
    pub const REASON_BYTES: usize = 8 * 1024;
    pub const SKIP_REASON_BYTES: usize = 512;
    pub const NOTE_BYTES: usize = 16 * 1024;
    pub const REVIEWS: usize = 500;
    pub const READ_BYTES: usize = 256 * 1024;
}
