//! What a replica stores, behind the trait [`Disk`]. Production uses [`crate::SledDisk`], and the
//! simulation has a disk of its own.

pub(crate) mod files;
pub(crate) mod format_file;
pub(crate) mod group_commit;
pub(crate) mod log;
pub(crate) mod sled_disk;
mod sled_files;
mod sled_handle;
pub(crate) mod snapshot_file;
mod throttled_write;

#[cfg(test)]
mod leftover_tests;
#[cfg(test)]
pub(crate) mod tests;

use std::collections::BTreeMap;
use std::io::{self, Write};

use async_trait::async_trait;
use bytes::Bytes;

/// The name of a record on the disk.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Key {
    Identity,
    Vote,
    /// The id of the last entry that compaction removed.
    Purged,
    Entry(u64),
}

/// Writes that are committed together. A value of `None` deletes its key.
pub type Batch = BTreeMap<Key, Option<Bytes>>;

/// A function that writes a file's bytes, which may take long.
pub type Contents = Box<dyn FnOnce(&mut dyn Write) -> io::Result<()> + Send + Sync>;

/// A replica's durable storage. Each write is all or nothing at a crash, and survives a power loss
/// once it has returned.
#[async_trait]
pub trait Disk: Send + Sync {
    /// The format that a program must know to use this disk. A new disk has format 1.
    async fn format(&self) -> io::Result<u32>;
    /// Marks the disk, so that an older program refuses it at its start, before it changes anything.
    async fn raise_format(&self, to: u32) -> io::Result<()>;
    /// Reads every record. It is called once, before any commit.
    async fn load(&self) -> io::Result<BTreeMap<Key, Bytes>>;
    async fn commit(&self, batch: Batch) -> io::Result<()>;
    async fn load_snapshot(&self) -> io::Result<Option<Bytes>>;
    async fn save_snapshot(&self, file: Contents) -> io::Result<()>;
}
