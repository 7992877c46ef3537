//! The gRPC API of gateraft: generated types, the `Network` trait, and a client that retries
//! safely.

pub mod capability;
mod client;
mod codec;
pub mod credentials;
mod display;
pub mod local;
mod messages;
pub mod money;
mod net;
pub mod port;
pub mod private_folder;
mod upgrade;

pub use client::{Client, ClientError, RetryFor, is_transient};
pub use display::{duration, percent, short, time, tone};
pub use net::{Connection, Network, Tcp, channel, never_connected, root_cause, server};
pub use upgrade::Upgrade;

/// The public API. The `.proto` files are its reference.
#[allow(clippy::large_enum_variant)]
pub mod v1 {
    tonic::include_proto!("gateraft.v1");

    /// The descriptors of the `.proto` files, for gRPC reflection.
    pub const DESCRIPTORS: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/descriptors.bin"));
}

/// The API between replicas.
pub mod peer {
    tonic::include_proto!("gateraft.peer.v1");
}

/// The names of gRPC metadata.
pub mod metadata {
    /// On an answer that a replica got from the leader: the leader's address.
    pub const LEADER: &str = "gateraft-leader";
    /// On a request that a replica has passed on, so that it is not passed on again.
    pub const FORWARDED: &str = "gateraft-forwarded";
    /// On a request that a replica has passed on: its caller had that replica's local token.
    pub const FROM_ACCOUNT: &str = "gateraft-from-account";
    /// On a `RESOURCE_EXHAUSTED` error that will pass: how long to wait. gRPC's own retries read it too.
    pub const RETRY_AFTER_MS: &str = "grpc-retry-pushback-ms";
    /// On an error that may be tried again: the request was not put in the log.
    pub const NOT_APPLIED: &str = "gateraft-not-applied";
}

/// How a worker starts its reason for putting off a merge, if the end of the forge's checks ends that wait.
pub const AWAITS_CHECKS: &str = "its required checks have yet to pass";

/// The most that a worker may report. The cluster refuses more.
pub mod report_limits {
    pub const FINDINGS: usize = 200;
    pub const FINDINGS_BYTES: usize = 64 * 1024;
    pub const CONCERNS: usize = 40;
    pub const CONCERN_BYTES: usize = 512;
    pub const FAILURES: usize = 100;
    pub const FAILURE_BYTES: usize = 256;
    pub const REASON_BYTES: usize = 8 * 1024;
    pub const SKIP_REASON_BYTES: usize = 512;
    pub const NOTE_BYTES: usize = 16 * 1024;
    pub const SUMMARY_BYTES: usize = 4 * 1024;
    pub const REVIEWS: usize = 500;
    pub const READ_BYTES: usize = 256 * 1024;
}
