//! The Raft log and the vote. Reads come from a copy in memory, which compaction keeps small.

use std::collections::{BTreeMap, VecDeque};
use std::fmt::Debug;
use std::io;
use std::ops::RangeBounds;
use std::sync::{Arc, Mutex, MutexGuard};

use bytes::Bytes;
use gateraft_guards::{guard, planted};
use gateraft_proto::peer as pb;
use openraft::storage::{IOFlushed, RaftLogStorage};
use openraft::{EntryPayload, LogState, RaftLogReader};
use prost::Message;
use tokio::time::Instant;

use crate::election::backoff::Backoff;
use crate::storage::files::damaged;
use crate::storage::group_commit::Writer;
use crate::types::{Entry, LogId, Payload, Types, Vote};
use crate::wire;
use crate::{Batch, Key};

/// About the most bytes of entries in one append. openraft limits only their number, and tonic
/// refuses a message over 4 MiB.
const APPEND_BYTES: usize = 1024 * 1024;
/// How many compacted entries a purge deletes from the disk. Each later entry deletes a few more,
/// so that no write waits for them all.
const DELETED_WITH_A_PURGE: usize = 32;
const DELETED_WITH_AN_ENTRY: usize = 3;

/// The log and the vote, as openraft reads and writes them.
#[derive(Clone)]
pub(crate) struct LogStore {
    log: Arc<Mutex<Log>>,
    writer: Writer,
    pub backoff: Backoff,
}

#[derive(Default)]
struct Log {
    vote: Option<Vote>,
    purged: Option<LogId>,
    entries: BTreeMap<u64, Entry>,
    /// The indexes of the entries up to `purged` that the disk still holds.
    compacted: VecDeque<u64>,
}

impl LogStore {
    pub fn open(records: BTreeMap<Key, Bytes>, writer: Writer) -> io::Result<Self> {
        let mut log = Log::default();
        for (key, bytes) in records {
            match key {
                Key::Identity => {}
                Key::Vote => log.vote = Some(wire::vote_in(Some(pb::Vote::decode(bytes)?))?),
                Key::Purged => log.purged = Some(wire::log_id_in(pb::LogId::decode(bytes)?)),
                Key::Entry(index) if log.purged.is_some_and(|last| index <= last.index) => {
                    log.compacted.push_back(index);
                }
                Key::Entry(index) => {
                    let expected = log.last_id().map_or(0, |last| last.index + 1);
                    if index != expected && guard!("log-has-no-gap") {
                        return Err(damaged(format!("the log lacks entry {expected}")));
                    }
                    log.entries.insert(index, wire::entry_in(pb::Entry::decode(bytes)?)?);
                }
            }
        }
        Ok(Self { log: Arc::new(Mutex::new(log)), writer, backoff: Backoff::default() })
    }

    pub fn last_id(&self) -> Option<LogId> {
        self.log().last_id()
    }

    /// Fails if there is a gap between the snapshot, whose last entry is `covered`, and the log.
    pub fn ensure_it_follows(&self, covered: Option<LogId>) -> io::Result<()> {
        if self.log().purged > covered && guard!("log-follows-snapshot") {
            return Err(damaged("the snapshot is missing, or older than the log"));
        }
        Ok(())
    }

    fn log(&self) -> MutexGuard<'_, Log> {
        self.log.lock().expect("no holder of the log panics")
    }
}

impl Log {
    fn last_id(&self) -> Option<LogId> {
        self.entries.last_key_value().map(|(_, entry)| entry.log_id).or(self.purged)
    }

    fn remove(&mut self, indexes: impl RangeBounds<u64>) -> Vec<u64> {
        self.entries.extract_if(indexes, |_, _| true).map(|(index, _)| index).collect()
    }

    fn delete_compacted(&mut self, count: usize) -> Batch {
        deletions(self.compacted.drain(..count.min(self.compacted.len())))
    }
}

fn deletions(indexes: impl IntoIterator<Item = u64>) -> Batch {
    indexes.into_iter().map(|index| (Key::Entry(index), None)).collect()
}

fn put(key: Key, message: impl Message) -> (Key, Option<Bytes>) {
    (key, Some(message.encode_to_vec().into()))
}

impl RaftLogReader<Types> for LogStore {
    async fn try_get_log_entries<R: RangeBounds<u64> + Clone + Debug + Send>(
        &mut self,
        range: R,
    ) -> io::Result<Vec<Entry>> {
        Ok(self.log().entries.range(range).map(|(_, entry)| entry.clone()).collect())
    }

    async fn limited_get_log_entries(&mut self, start: u64, end: u64) -> io::Result<Vec<Entry>> {
        let mut bytes = 0;
        let has_room = |entry: &&Entry| {
            let has_room = bytes < APPEND_BYTES;
            if let EntryPayload::Normal(payload) = &entry.payload {
                bytes += payload.0.len();
            }
            has_room
        };
        let log = self.log();
        Ok(log
            .entries
            .range(start..end.max(start))
            .map(|(_, e)| e)
            .take_while(has_room)
            .cloned()
            .collect())
    }

    async fn read_vote(&mut self) -> io::Result<Option<Vote>> {
        Ok(self.log().vote)
    }
}

impl RaftLogStorage<Types> for LogStore {
    type LogReader = Self;

    async fn get_log_state(&mut self) -> io::Result<LogState<Types>> {
        let log = self.log();
        Ok(LogState { last_purged_log_id: log.purged, last_log_id: log.last_id() })
    }

    async fn get_log_reader(&mut self) -> Self {
        self.clone()
    }

    async fn save_vote(&mut self, vote: &Vote) -> io::Result<()> {
        let began = Instant::now();
        if vote.committed || guard!("vote-is-stored") {
            self.writer.write([put(Key::Vote, wire::vote_out(vote))].into()).await?;
        }
        self.log().vote = Some(*vote);
        self.backoff.note_vote(vote.leader_id.term, began.elapsed());
        Ok(())
    }

    /// Notes that an election has succeeded. The commit index itself is not stored.
    async fn save_committed(&mut self, committed: Option<LogId>) -> io::Result<()> {
        committed.inspect(|entry| self.backoff.note_commit(entry.leader_id.term));
        Ok(())
    }

    async fn append<I>(&mut self, entries: I, flushed: IOFlushed<Types>) -> io::Result<()>
    where
        I: IntoIterator<Item = Entry> + Send,
    {
        let mut batch = Batch::new();
        for mut entry in entries {
            if let EntryPayload::Normal(Payload(bytes)) = &mut entry.payload {
                // The bytes are a slice of a larger buffer, which would otherwise stay in memory
                // until the next snapshot.
                *bytes = Bytes::copy_from_slice(bytes);
            }
            batch.extend([put(Key::Entry(entry.log_id.index), wire::entry_out(&entry))]);
            let mut log = self.log();
            log.entries.insert(entry.log_id.index, entry);
            batch.extend(log.delete_compacted(DELETED_WITH_AN_ENTRY));
        }
        if planted!("sync-before-acknowledgement") {
            flushed.io_completed(Ok(()));
            return self.writer.queue(batch, drop).await;
        }
        self.writer.queue(batch, |result| flushed.io_completed(result)).await
    }

    async fn truncate_after(&mut self, last_kept: Option<LogId>) -> io::Result<()> {
        let batch = deletions(self.log().remove(last_kept.map_or(0, |id| id.index + 1)..));
        if guard!("truncation-is-stored") { self.writer.write(batch).await } else { Ok(()) }
    }

    async fn purge(&mut self, last_purged: LogId) -> io::Result<()> {
        let mut batch = {
            let mut log = self.log();
            log.purged = Some(last_purged);
            let compacted = log.remove(..=last_purged.index);
            log.compacted.extend(compacted);
            log.delete_compacted(DELETED_WITH_A_PURGE)
        };
        batch.extend([put(Key::Purged, wire::log_id_out(last_purged))]);
        // This does not wait for the sync. Raft is held up until it returns, and only later writes
        // depend on this one.
        self.writer.queue(batch, drop).await
    }
}
