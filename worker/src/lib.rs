//! A gateraft worker. It speaks only the public gRPC API, and shares no disk with anyone.
//!
//! [`run`] is the loop that takes steps and reports them. It does its git and runs its commands
//! through a [`Host`]: [`LocalHost`] in production, and another in the simulation.

mod agents;
mod attempts;
mod findings;
pub mod forge;
#[cfg(test)]
mod fuzz;
mod host;
mod local;
mod paths;
mod plain_file;
mod reports;
mod run;
mod secrets;
mod session;
mod shortcut;
mod step;
mod supervisor;
mod sweep;

pub use host::{AgentEnd, AgentRun, Bench, Host, Job, Push, Rebase, Work};
pub use local::{LocalHost, Machine, Sandbox};
pub use paths::Paths;
pub use run::{Config, run};
pub use step::Liaison;
pub use supervisor::supervise_if_asked;
