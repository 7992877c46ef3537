//! A gateraft replica: the gRPC services, and the leader's dispatcher and rescuer.
//!
//! It runs no git and no command. The disk, the network and the wall clock come in as [`Seams`].

/// Tells the simulation that the leader has reached a point. Without the feature it is nothing.
macro_rules! probe {
    ($node:expr, $($point:tt)+) => {
        #[cfg(feature = "probes")]
        if let Some(probe) = &$node.probe {
            probe.reach(crate::probe::Point::$($point)+).await;
        }
    };
}

mod access;
pub mod backup;
mod convert;
mod errors;
mod forward;
mod intake;
mod leader;
mod monitoring;
mod node;
#[cfg(feature = "probes")]
pub mod probe;
mod reads;
mod serve;
mod services;
mod store;
mod webhooks;

pub use access::{Acceptor, read_first_tokens};
pub use convert::{check_backlog, check_project};
pub use gateraft_raft::Member;
pub use serve::{Clock, Config, Seams, serve};
pub use webhooks::{Courier, Letter, Undelivered};
