//! A Raft group that keeps every acknowledged entry through a power loss.
//!
//! It replicates opaque bytes into a [`StateMachine`], and keeps openraft's types out of its API, its
//! stored formats and its wire format.

mod election;
mod group;
#[cfg(test)]
mod group_tests;
mod membership;
pub mod offline;
mod role;
mod settings;
mod state_machine;
mod storage;
mod transport;
mod types;
mod verify;
mod wire;

pub use group::{Group, Progress, WriteError};
pub use membership::change::ChangeError;
pub use membership::status::MemberStatus;
pub use role::Role;
pub use settings::Settings;
pub use state_machine::{Reply, StateMachine, run_blocking};
pub use storage::format_file::{NEWEST_FORMAT, stored_format};
pub use storage::sled_disk::SledDisk;
pub use storage::snapshot_file::{seal, unseal};
pub use storage::{Batch, Contents, Disk, Key};
pub use types::Member;
