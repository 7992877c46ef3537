//! The replicated state machine, and its snapshots. The state lives in memory, and after a restart
//! it is rebuilt from the last snapshot and the log.

use std::any::Any;
use std::io;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use futures::{Stream, TryStreamExt};
use gateraft_guards::{guard, planted};
use openraft::storage::{EntryResponder, RaftStateMachine};
use openraft::{EntryPayload, RaftSnapshotBuilder};
use tokio::runtime::{Handle, RuntimeFlavor};
use tokio::sync::{Mutex, Notify};

use crate::storage::snapshot_file;
use crate::types::{LogId, Snapshot, SnapshotMeta, StoredMembership, Types};
use crate::verify::VerifyPoint;
use crate::{Contents, Disk};

/// How many bytes of entries lead to a snapshot, even if the entries are few.
const BYTES_BETWEEN_SNAPSHOTS: u64 = 32 * MIB;
/// How many times larger than the log the state may be when a snapshot is taken. A larger state
/// waits for a longer log, so that the cost of snapshots for each write does not grow with the
/// state. The log is in memory, so it is not left to grow further.
const STATE_PER_LOG: u64 = 4;
const MIB: u64 = 1024 * 1024;

/// The result of [`StateMachine::apply`], which reaches the caller of [`crate::Group::propose`]
/// unchanged.
pub type Reply = Box<dyn Any + Send + Sync>;

/// The state that the group replicates. An error from any method stops the replica.
pub trait StateMachine: Send + Sync {
    /// Applies one committed entry.
    fn apply(&self, term: u64, index: u64, payload: &[u8]) -> io::Result<Reply>;
    /// An entry's size without compression, which stands for the time that its replay takes.
    fn plain_len(&self, payload: &[u8]) -> usize {
        payload.len()
    }
    /// Takes a quick copy of the state. The returned function encodes it later, while entries go on
    /// being applied.
    fn freeze(&self) -> Contents;
    /// Replaces the state with a snapshot's.
    fn restore(&self, snapshot: &[u8]) -> io::Result<()>;
    /// The format in force. A replica that does not know it may not join.
    fn format(&self) -> u32;
}

/// Presents a [`StateMachine`] to openraft, and decides when a snapshot is due.
pub(crate) struct StateMachineAdapter {
    machine: Arc<dyn StateMachine>,
    pub applied: SnapshotMeta,
    pub verify_point: VerifyPoint,
    snapshots: Arc<Snapshots>,
    disk_format: u32,
    entries_between_snapshots: u64,
    since_snapshot: Growth,
    pub wants_snapshot: Arc<Notify>,
    pub failure: FirstFailure,
}

/// The first error that the state machine or the disk gave the adapter, in its own words. openraft
/// wraps such an error in details that mean nothing to a user, and at times reports only that it has
/// stopped.
#[derive(Clone, Default)]
pub(crate) struct FirstFailure(Arc<OnceLock<String>>);

impl FirstFailure {
    /// Passes the result on, and keeps its error if that is the first.
    fn note<T>(&self, result: io::Result<T>) -> io::Result<T> {
        result.inspect_err(|error| drop(self.0.set(error.to_string())))
    }

    pub fn get(&self) -> Option<io::Error> {
        self.0.get().cloned().map(io::Error::other)
    }
}

/// How much the log has grown since the last snapshot.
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

/// The snapshot on the disk.
struct Snapshots {
    disk: Arc<dyn Disk>,
    /// The id of the last entry that the stored snapshot covers.
    stored: Mutex<Option<LogId>>,
    stored_bytes: Arc<AtomicU64>,
}

impl Snapshots {
    /// Stores a snapshot unless the disk has a newer one, which the leader may have sent while this
    /// one was built.
    async fn save(&self, meta: &SnapshotMeta, machine: Contents) -> io::Result<()> {
        let mut stored = self.stored.lock().await;
        if *stored <= meta.last_log_id || planted!("newer-snapshot-stays") {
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
    disk.load_snapshot().await?.map(|file| run_blocking(|| snapshot_file::decode(file))).transpose()
}

/// Runs a long computation without holding up other tasks, where the runtime has threads for that.
pub fn run_blocking<T>(work: impl FnOnce() -> T) -> T {
    match Handle::current().runtime_flavor() {
        RuntimeFlavor::MultiThread => tokio::task::block_in_place(work),
        _ => work(),
    }
}

impl StateMachineAdapter {
    pub async fn open(
        machine: Arc<dyn StateMachine>,
        disk: Arc<dyn Disk>,
        entries_between_snapshots: u64,
    ) -> io::Result<Self> {
        let (mut applied, mut bytes) = (SnapshotMeta::default(), 0);
        if let Some(Snapshot { meta, snapshot }) = load_snapshot(&*disk).await? {
            machine.restore(&snapshot)?;
            (applied, bytes) = (meta, snapshot.len() as u64);
        }
        let stored = Mutex::new(applied.last_log_id);
        let disk_format = disk.format().await?;
        let snapshots = Arc::new(Snapshots { disk, stored, stored_bytes: Arc::new(bytes.into()) });
        let mut adapter = Self {
            machine,
            applied,
            verify_point: VerifyPoint::default(),
            snapshots,
            disk_format,
            entries_between_snapshots,
            since_snapshot: Growth::default(),
            wants_snapshot: Arc::default(),
            failure: FirstFailure::default(),
        };
        adapter.mark_format().await?;
        Ok(adapter)
    }

    /// Raises the disk's format to the state machine's, once that has passed a barrier.
    async fn mark_format(&mut self) -> io::Result<()> {
        let format = self.machine.format();
        if format > self.disk_format && guard!("disk-is-marked") {
            self.failure.note(self.snapshots.disk.raise_format(format).await)?;
            self.disk_format = format;
        }
        Ok(())
    }

    /// Brings the first snapshot forward by a random amount, so that the replicas do not all build
    /// theirs at once.
    pub fn stagger(&mut self, random: u64) {
        self.since_snapshot.bytes = random % (BYTES_BETWEEN_SNAPSHOTS * 3 / 4);
    }
}

impl RaftStateMachine<Types> for StateMachineAdapter {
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
                    self.verify_point.send_replace((id.index, Some(self.machine.freeze())));
                    Some(Box::new(id.index) as Reply)
                }
                EntryPayload::Normal(payload) => {
                    self.since_snapshot.bytes += self.machine.plain_len(&payload.0) as u64;
                    let reply = self.machine.apply(id.leader_id.term, id.index, &payload.0);
                    Some(self.failure.note(reply)?)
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
        self.mark_format().await?;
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
            failure: self.failure.clone(),
        }
    }

    async fn install_snapshot(&mut self, meta: &SnapshotMeta, data: Bytes) -> io::Result<()> {
        // Restore before saving, so that a snapshot of an unknown format never replaces a good one.
        self.failure.note(run_blocking(|| self.machine.restore(&data)))?;
        self.mark_format().await?;
        self.applied = meta.clone();
        self.since_snapshot = Growth::default();
        if planted!("installed-snapshot-is-stored") {
            return Ok(());
        }
        self.failure.note(self.snapshots.save(meta, snapshot_file::contents(data)).await)
    }

    async fn get_current_snapshot(&mut self) -> io::Result<Option<Snapshot>> {
        self.failure.note(load_snapshot(&*self.snapshots.disk).await)
    }
}

/// Writes one snapshot, from a copy of the state.
pub(crate) struct Builder {
    meta: SnapshotMeta,
    encode: Option<Contents>,
    snapshots: Arc<Snapshots>,
    failure: FirstFailure,
}

impl RaftSnapshotBuilder<Types> for Builder {
    type SnapshotData = Bytes;

    async fn build_snapshot(&mut self) -> io::Result<Snapshot> {
        let encode = self.encode.take().ok_or_else(|| io::Error::other("snapshot built twice"))?;
        self.failure.note(self.snapshots.save(&self.meta, encode).await)?;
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
