//! The stand-ins for what lies outside gateraft: disks, git, commands, agents, a forge and a webhook's receiver.

mod agent;
mod candidates;
mod checks;
mod develop;
mod disk;
pub mod forge;
mod host;
mod merging;
mod mistakes;
mod remote;
mod webhook;
mod workspace;

pub use checks::weakens_tests;
pub use develop::DRAFT_INTERVAL_MS;
pub use disk::{DiskState, SimDisk};
pub use host::SimHost;
pub use mistakes::Mistake;
pub use remote::{PushFate, Remote};
pub use webhook::SimWebhookReceiver;
