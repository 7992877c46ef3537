//! A Raft group that keeps every acknowledged entry through a power loss.
//!
//! It replicates opaque bytes into a [`Machine`], and keeps openraft's types out of its API, its
//! stored formats and its wire format.

mod admission;
mod changes;
mod digests;
mod disk;
mod folder_files;
mod formation;
mod group;
mod identity;
mod log_store;
mod machine;
mod members;
pub mod offline;
mod paced_file;
mod peer_client;
mod peer_service;
mod sled_disk;
mod sled_files;
mod snapshot_file;
mod types;
mod wire;
mod writer;

#[cfg(test)]
mod leftover_tests;
#[cfg(test)]
mod storage_tests;

pub use changes::ChangeError;
pub use disk::{Batch, Contents, Disk, Key};
pub use group::{Group, Progress, Role, Settings, WriteError};
pub use machine::{Machine, Reply};
pub use members::MemberStatus;
pub use sled_disk::SledDisk;
pub use snapshot_file::{seal, unseal};
pub use types::Member;
