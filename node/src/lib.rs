//! A gateraft replica: the gRPC services, and the leader's dispatcher and rescuer.
//!
//! It runs no git and no command. The disk, the network and the wall clock come in as an [`Environment`].
//!
//! Each module may use only those before it in this list, which `tests/layers.rs` checks:
//! `errors`, `convert`, `report`, `admission`, `replica`, `backup`, `auth`, `leader`, `services`,
//! `monitoring`, `server`.

/// Tells the simulation that the leader has reached a point in its code. Without the `probes`
/// feature it expands to nothing.
macro_rules! probe {
    ($replica:expr, $($point:tt)+) => {
        #[cfg(feature = "probes")]
        if let Some(probe) = &$replica.probe {
            probe.reach(crate::probe::Point::$($point)+).await;
        }
    };
}

mod admission;
mod auth;
pub mod backup;
mod convert;
mod errors;
mod leader;
mod monitoring;
mod replica;
mod report;
mod server;
mod services;

pub use admission::limits::IMPORT_BYTES;
pub use admission::{CheckTools, check_backlog, check_project};
pub use auth::{Acceptor, accept_all, accept_local, read_first_tokens};
pub use gateraft_raft::{Member, stored_format};
pub use gateraft_statemachine::format::NEWEST as NEWEST_FORMAT;
pub use leader::webhooks::{Undelivered, WebhookRequest, WebhookSender};
pub use replica::config::{Access, Clock, Config};
#[cfg(feature = "probes")]
pub use replica::probe;
pub use server::{Environment, serve};

/// What `gateraft doctor --gates` runs for each gate of a config that no cluster has.
pub fn gate_trials(
    project: gateraft_proto::v1::Project,
    check_tools: admission::CheckTools,
) -> Result<Vec<gateraft_proto::v1::GateTrial>, tonic::Status> {
    let (id, config) = admission::admit_project(project, check_tools).map_err(errors::invalid)?;
    convert::gate_trials(&id, &config)
}
