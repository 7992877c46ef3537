//! The gRPC calls between replicas.

pub(crate) mod client;
mod commit_notices;
mod server;
