//! A disk that takes its time, can fail, and at a crash may lose any write that has not returned.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use gateraft_proto::peer;
use gateraft_proto::peer::entry::Payload;
use gateraft_raft::{Batch, Contents, Disk, Key};
use gateraft_statemachine::{Command, Entry};
use prost::Message;

use crate::world::{World, world};

/// What a replica's disk holds.
#[derive(Default)]
pub struct Platter {
    records: BTreeMap<Key, Bytes>,
    snapshot: Option<Bytes>,
    unsynced: BTreeMap<u64, Write>,
    writes: u64,
    /// The terms in which this replica stored a committed vote for itself.
    pub terms_won: BTreeSet<u64>,
    pub slow_until: u64,
    pub fails_next_write: bool,
    /// Whether a write has failed since the replica started.
    pub has_failed: bool,
    /// Whether its replica is started with `--join`.
    pub joins: bool,
    /// The last change of members that it got as an entry.
    members: Option<(peer::LogId, peer::Membership)>,
}

enum Write {
    Records(Batch),
    Snapshot(Bytes),
}

/// The part of a data folder's identity that we need.
#[derive(Message)]
struct Identity {
    #[prost(fixed64, tag = "2")]
    id: u64,
}

impl Platter {
    pub fn has_identity(&self) -> bool {
        self.records.contains_key(&Key::Identity)
    }

    pub fn id(&self) -> Option<u64> {
        self.record::<Identity>(Key::Identity).map(|identity| identity.id)
    }

    /// The term of the durable entry at this index.
    pub fn term_at(&self, index: u64) -> Option<u64> {
        Some(self.record::<peer::Entry>(Key::Entry(index))?.id?.term)
    }

    /// Whether a durable entry past `index` holds such a command.
    pub fn holds_after(&self, index: u64, is_it: impl Fn(&Command) -> bool) -> bool {
        let newest = self.records.range(Key::Entry(index + 1)..);
        let commands =
            newest.filter_map(|(key, _)| match self.record::<peer::Entry>(*key)?.payload? {
                Payload::Data(bytes) => Some(Entry::decode(&bytes).ok()?.commands),
                Payload::Membership(_) => None,
            });
        commands.flatten().any(|command| is_it(&command))
    }

    fn record<M: Message + Default>(&self, key: Key) -> Option<M> {
        M::decode(self.records.get(&key)?.clone()).ok()
    }

    fn land(&mut self, write: Write) {
        match write {
            Write::Snapshot(file) => self.snapshot = Some(file),
            Write::Records(batch) => {
                for (key, value) in batch {
                    let entry = value
                        .clone()
                        .filter(|_| matches!(key, Key::Entry(_)))
                        .map(peer::Entry::decode);
                    if let Some(Ok(peer::Entry {
                        id: Some(id),
                        payload: Some(Payload::Membership(members)),
                    })) = entry
                    {
                        self.members = Some((id, members));
                    }
                    match value {
                        Some(value) => self.records.insert(key, value),
                        None => self.records.remove(&key),
                    };
                }
            }
        }
        let vote = self.record::<peer::Vote>(Key::Vote).zip(self.record::<Identity>(Key::Identity));
        self.terms_won.extend(
            vote.filter(|(vote, own)| vote.committed && vote.node_id == own.id)
                .map(|(vote, _)| vote.term),
        );
    }
}

impl World {
    pub fn disk(&mut self, replica: &str) -> &mut Platter {
        self.disks.get_mut(replica).expect("every replica has a disk")
    }

    /// Whether every disk is a voter's and knows so. Only then may one be lost for good.
    pub fn can_spare_a_replica(&self) -> bool {
        let ids: BTreeSet<_> = self.disks.values().filter_map(Platter::id).collect();
        let mut known = self.disks.values().map(|disk| &disk.members);
        let Some(first @ Some((_, members))) = known.next() else { return false };
        let is_whole = matches!(&members.voter_sets[..], [voters] if voters.ids.iter().eq(&ids));
        self.leaving.is_none()
            && is_whole
            && ids.len() == self.disks.len()
            && known.all(|other| other == first)
    }

    /// The replica must be down.
    pub fn wipe_disk(&mut self, replica: &str) {
        self.tell(format_args!("FAULT {replica}: an empty disk"));
        let new = Platter { joins: self.chance(0.5), ..Platter::default() };
        let old = std::mem::replace(self.disk(replica), new);
        self.lost_disks.push(old);
    }

    /// Each write that was under way has reached the disk whole, or not at all.
    pub fn crash_disk(&mut self, replica: &str) {
        for write in std::mem::take(&mut self.disk(replica).unsynced).into_values() {
            if self.chance(0.3) {
                self.disk(replica).land(write);
            } else {
                self.coverage.count("disk: an unsynced write was lost");
            }
        }
        self.disk(replica).has_failed = false;
    }
}

pub(super) struct SimDisk(pub String);

impl SimDisk {
    async fn write(&self, write: Write) -> io::Result<()> {
        let (number, latency) = {
            let world = &mut *world();
            let is_slow = world.now < world.disk(&self.0).slow_until;
            let latency =
                world.between(if is_slow { 50..=600 } else { world.setup.sync_latency.clone() });
            let disk = world.disk(&self.0);
            disk.writes += 1;
            disk.unsynced.insert(disk.writes, write);
            (disk.writes, latency)
        };
        tokio::time::sleep(Duration::from_millis(latency)).await;
        let mut world = world();
        let disk = world.disk(&self.0);
        if std::mem::take(&mut disk.fails_next_write) {
            // The write stays unsynced, so nobody knows whether it has landed.
            disk.has_failed = true;
            return Err(io::Error::other("the disk has failed"));
        }
        let write = disk.unsynced.remove(&number).expect("only a crash takes it");
        disk.land(write);
        Ok(())
    }
}

#[async_trait]
impl Disk for SimDisk {
    async fn load(&self) -> io::Result<BTreeMap<Key, Bytes>> {
        Ok(world().disk(&self.0).records.clone())
    }

    async fn commit(&self, batch: Batch) -> io::Result<()> {
        self.write(Write::Records(batch)).await
    }

    async fn load_snapshot(&self) -> io::Result<Option<Bytes>> {
        Ok(world().disk(&self.0).snapshot.clone())
    }

    async fn save_snapshot(&self, contents: Contents) -> io::Result<()> {
        let mut file = Vec::new();
        contents(&mut file)?;
        self.write(Write::Snapshot(file.into())).await
    }
}
