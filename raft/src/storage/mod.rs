//! The seam to the disk. Production uses [`crate::SledDisk`]; the simulation has its own.

use std::collections::BTreeMap;
use std::io::{self, Write};

use async_trait::async_trait;
use bytes::Bytes;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Key {
    Identity,
    Vote,
    /// The id of the last entry that compaction removed.
    Purged,
    Entry(u64),
}

/// `None` deletes the key.
pub type Batch = BTreeMap<Key, Option<Bytes>>;

/// Writes a file's bytes, which may take long.
pub type Contents = Box<dyn FnOnce(&mut dyn Write) -> io::Result<()> + Send + Sync>;

/// Each write is all or nothing at a crash, and survives a power loss once it has returned.
#[async_trait]
pub trait Disk: Send + Sync {
    /// Read once, before any commit.
    async fn load(&self) -> io::Result<BTreeMap<Key, Bytes>>;
    async fn commit(&self, batch: Batch) -> io::Result<()>;
    async fn load_snapshot(&self) -> io::Result<Option<Bytes>>;
    async fn save_snapshot(&self, file: Contents) -> io::Result<()>;
}
