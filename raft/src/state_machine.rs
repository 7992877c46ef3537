//! The replicated machine, and its snapshots. The machine lives in memory: after a restart it is
//! rebuilt from the last snapshot and the log.

use std::any::Any;
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use bytes::Bytes;
use futures::{Stream, TryStreamExt};
use openraft::storage::{EntryResponder, RaftStateMachine};
use openraft::{EntryPayload, RaftSnapshotBuilder};
use tokio::runtime::{Handle, RuntimeFlavor};
use tokio::sync::{Mutex, Notify};

use crate::digests::Marks;
use crate::types::{LogId, Snapshot, SnapshotMeta, StoredMembership, Types};
use crate::{Contents, Disk, snapshot_file};

/// Large entries call for a snapshot before their number does.
const BYTES_BETWEEN_SNAPSHOTS: u64 = 32 * MIB;
/// A snapshot waits until the log has a MiB for so many of the state, so that its cost for each write
/// does not grow with the state. The log is in memory, which is why it is not left to grow further.
const STATE_PER_LOG: u64 = 4;
const MIB: u64 = 1024 * 1024;

/// What [`Machine::apply`] returns reaches the proposer as it is.
pub type Reply = Box<dyn Any + Send + Sync>;

/// An error from any method stops the replica.
pub trait Machine: Send + Sync {
    fn apply(&self, term: u64, index: u64, payload: &[u8]) -> io::Result<Reply>;
    /// Takes a quick view of the state. The returned function encodes it, off the apply path.
    fn freeze(&self) -> Contents;
    fn restore(&self, snapshot: &[u8]) -> io::Result<()>;
    /// The format in force. A replica that does not know it may not join.
    fn format(&self) -> u32;
}

pub(crate) struct Adapter {
    machine: Arc<dyn Machine>,
    pub applied: SnapshotMeta,
    pub marks: Marks,
    snapshots: Arc<Snapshots>,
    entries_between_snapshots: u64,
    since_snapshot: Growth,
    pub wants_snapshot: Arc<Notify>,
}

#[derive(Default)]
struct Growth {
    entries: u64,
    bytes: u64,
}

impl Growth {
    fn calls_for_snapshot(&self, entries_between_snapshots: u64, state_bytes: u64) -> bool {
        (self.entries >= entries_between_snapshots || self.bytes >= BYTES_BETWEEN_SNAPSHOTS)
            && self.bytes / MIB >= state_bytes / MIB / STATE_PER_LOG
    }
}

struct Snapshots {
    disk: Arc<dyn Disk>,
    /// Where the stored snapshot ends.
    stored: Mutex<Option<LogId>>,
    stored_bytes: Arc<AtomicU64>,
}

impl Snapshots {
    /// A snapshot that was built slowly must not replace a newer one that came from the leader.
    async fn save(&self, meta: &SnapshotMeta, machine: Contents) -> io::Result<()> {
        let mut stored = self.stored.lock().await;
        if *stored <= meta.last_log_id {
            let (own_meta, stored_bytes) = (meta.clone(), self.stored_bytes.clone());
            let file: Contents = Box::new(move |file| {
                let bytes = snapshot_file::write(file, &own_meta, machine)?;
                stored_bytes.store(bytes, Relaxed);
                Ok(())
            });
            self.disk.save_snapshot(file).await?;
            *stored = meta.last_log_id;
        }
        Ok(())
    }
}

async fn load_snapshot(disk: &dyn Disk) -> io::Result<Option<Snapshot>> {
    disk.load_snapshot().await?.map(|file| heavy(|| snapshot_file::decode(file))).transpose()
}

/// Runs a long computation without holding up other tasks, where the runtime has threads for that.
pub(crate) fn heavy<T>(work: impl FnOnce() -> T) -> T {
    match Handle::current().runtime_flavor() {
        RuntimeFlavor::MultiThread => tokio::task::block_in_place(work),
        _ => work(),
    }
}

impl Adapter {
    pub async fn open(
        machine: Arc<dyn Machine>,
        disk: Arc<dyn Disk>,
        entries_between_snapshots: u64,
    ) -> io::Result<Self> {
        let (mut applied, mut bytes) = (SnapshotMeta::default(), 0);
        if let Some(Snapshot { meta, snapshot }) = load_snapshot(&*disk).await? {
            machine.restore(&snapshot)?;
            (applied, bytes) = (meta, snapshot.len() as u64);
        }
        let stored = Mutex::new(applied.last_log_id);
        let snapshots = Arc::new(Snapshots { disk, stored, stored_bytes: Arc::new(bytes.into()) });
        Ok(Self {
            machine,
            applied,
            marks: Marks::default(),
            snapshots,
            entries_between_snapshots,
            since_snapshot: Growth::default(),
            wants_snapshot: Arc::default(),
        })
    }

    /// Brings the first snapshot forward by chance, so that the replicas do not all build theirs at once.
    pub fn stagger(&mut self, random: u64) {
        self.since_snapshot.bytes = random % (BYTES_BETWEEN_SNAPSHOTS * 3 / 4);
    }
}

impl RaftStateMachine<Types> for Adapter {
    type SnapshotData = Bytes;
    type SnapshotBuilder = Builder;

    async fn applied_state(&mut self) -> io::Result<(Option<LogId>, StoredMembership)> {
        Ok((self.applied.last_log_id, self.applied.last_membership.clone()))
    }

    async fn apply<S>(&mut self, mut entries: S) -> io::Result<()>
    where
        S: Stream<Item = io::Result<EntryResponder<Types>>> + Unpin + Send,
    {
        while let Some((entry, responder)) = entries.try_next().await? {
            let id = entry.log_id;
            let reply = match entry.payload {
                EntryPayload::Blank => None,
                EntryPayload::Normal(payload) if payload.0.is_empty() => {
                    self.marks.send_replace((id.index, Some(self.machine.freeze())));
                    Some(Box::new(id.index) as Reply)
                }
                EntryPayload::Normal(payload) => {
                    self.since_snapshot.bytes += payload.0.len() as u64;
                    Some(self.machine.apply(id.leader_id.term, id.index, &payload.0)?)
                }
                EntryPayload::Membership(members) => {
                    self.applied.last_membership = StoredMembership::new(Some(id), members);
                    None
                }
            };
            self.applied.last_log_id = Some(id);
            self.since_snapshot.entries += 1;
            if let Some(responder) = responder {
                responder.send(reply);
            }
        }
        let state_bytes = self.snapshots.stored_bytes.load(Relaxed);
        if self.since_snapshot.calls_for_snapshot(self.entries_between_snapshots, state_bytes) {
            self.wants_snapshot.notify_waiters();
        }
        Ok(())
    }

    async fn get_snapshot_builder(&mut self) -> Builder {
        self.since_snapshot = Growth::default();
        Builder {
            meta: self.applied.clone(),
            encode: Some(self.machine.freeze()),
            snapshots: self.snapshots.clone(),
        }
    }

    async fn install_snapshot(&mut self, meta: &SnapshotMeta, data: Bytes) -> io::Result<()> {
        // Restoring first means that a snapshot of an unknown version never replaces a good one.
        heavy(|| self.machine.restore(&data))?;
        self.applied = meta.clone();
        self.since_snapshot = Growth::default();
        self.snapshots.save(meta, snapshot_file::contents(data)).await
    }

    async fn get_current_snapshot(&mut self) -> io::Result<Option<Snapshot>> {
        load_snapshot(&*self.snapshots.disk).await
    }
}

pub(crate) struct Builder {
    meta: SnapshotMeta,
    encode: Option<Contents>,
    snapshots: Arc<Snapshots>,
}

impl RaftSnapshotBuilder<Types> for Builder {
    type SnapshotData = Bytes;

    async fn build_snapshot(&mut self) -> io::Result<Snapshot> {
        let encode = self.encode.take().ok_or_else(|| io::Error::other("snapshot built twice"))?;
        self.snapshots.save(&self.meta, encode).await?;
        // openraft takes only the metadata from here, and asks for the stored file when it needs one.
        Ok(Snapshot { meta: self.meta.clone(), snapshot: Bytes::new() })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_larger_state_waits_for_a_longer_log() {
        let is_due = |entries, log_mib, state_mib| {
            Growth { entries, bytes: log_mib * MIB }.calls_for_snapshot(100, state_mib * MIB)
        };
        assert!(is_due(100, 0, 3) && is_due(1, 32, 3) && is_due(1, 100, 400));
        assert!(!is_due(99, 31, 3) && !is_due(1_000_000, 99, 400));
    }
}
