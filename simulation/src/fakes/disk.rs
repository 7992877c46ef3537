//! A fake disk. A write takes time and can fail, and a crash may lose one that has not returned.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::time::Duration;

use async_trait::async_trait;
use bytes::{Buf, Bytes};
use gateraft_proto::peer;
use gateraft_proto::peer::entry::Payload;
use gateraft_raft::{Batch, Contents, Disk, Key};
use gateraft_statemachine::{Command, Entry};
use prost::Message;

use crate::params::OLD;
use crate::world::{World, world};

/// What a replica's disk holds.
#[derive(Default)]
pub struct DiskState {
    records: BTreeMap<Key, Bytes>,
    snapshot: Option<Bytes>,
    /// The format that it is marked with, once a replica has raised that.
    pub mark: Option<u16>,
    unsynced: BTreeMap<u64, Write>,
    writes: u64,
    /// The terms in which this replica stored a committed vote for itself, and when it did.
    pub terms_won: BTreeMap<u64, u64>,
    pub slow_until: u64,
    pub fails_next_write: bool,
    /// Whether a write has failed since the replica started.
    pub has_failed: bool,
    /// Whether its replica is started with `--join`.
    pub joins: bool,
    /// The indexes of the changes of members that it holds as entries.
    changes_of_members: BTreeSet<u64>,
    /// The last change of members that it got as an entry.
    members: Option<(peer::LogId, peer::Membership)>,
}

enum Write {
    Records(Batch),
    Snapshot(Bytes),
    Mark(u16),
}

/// The part of a replica's stored identity that the simulation reads.
#[derive(Message)]
struct Identity {
    #[prost(fixed64, tag = "2")]
    id: u64,
}

impl DiskState {
    pub fn empty(joins: bool) -> Self {
        Self { joins, ..Self::default() }
    }

    pub fn has_identity(&self) -> bool {
        self.records.contains_key(&Key::Identity)
    }

    pub fn id(&self) -> Option<u64> {
        self.record::<Identity>(Key::Identity).map(|identity| identity.id)
    }

    /// The term of its vote.
    pub fn term(&self) -> Option<u64> {
        self.record::<peer::Vote>(Key::Vote).map(|vote| vote.term)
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

    pub fn format(&self) -> u16 {
        self.mark.unwrap_or(OLD)
    }

    pub fn is_being_marked(&self) -> bool {
        self.unsynced.values().any(|write| matches!(write, Write::Mark(_)))
    }

    /// The members at this index of the log.
    pub fn members_at(&self, index: u64) -> Option<peer::Membership> {
        let in_log = self.changes_of_members.range(..index).next_back().and_then(|index| {
            let peer::Entry { id, payload } = self.record(Key::Entry(*index))?;
            let Payload::Membership(members) = payload? else { return None };
            Some((id?.index, members))
        });
        let in_snapshot = self.snapshot.clone().and_then(|file| {
            let (meta, _) = read_snapshot(file);
            Some((meta.membership_log_id?.index, meta.membership?))
        });
        let newest = in_log.into_iter().chain(in_snapshot).max_by_key(|(index, _)| *index);
        newest.map(|(_, members)| members)
    }

    fn record<M: Message + Default>(&self, key: Key) -> Option<M> {
        M::decode(self.records.get(&key)?.clone()).ok()
    }

    fn persist(&mut self, write: Write, now: u64) {
        match write {
            Write::Snapshot(file) => self.snapshot = Some(file),
            Write::Mark(format) => self.mark = Some(format),
            Write::Records(batch) => {
                for (key, value) in batch {
                    if let Key::Entry(index) = key {
                        self.changes_of_members.remove(&index);
                    }
                    let entry = value
                        .clone()
                        .filter(|_| matches!(key, Key::Entry(_)))
                        .map(peer::Entry::decode);
                    if let Some(Ok(peer::Entry {
                        id: Some(id),
                        payload: Some(Payload::Membership(members)),
                    })) = entry
                    {
                        self.changes_of_members.insert(id.index);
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
        if let Some((vote, _)) = vote.filter(|(vote, own)| vote.committed && vote.node_id == own.id)
        {
            self.terms_won.entry(vote.term).or_insert(now);
        }
    }
}

/// The metadata of a snapshot file, and the format of the state in it.
fn read_snapshot(mut file: Bytes) -> (peer::SnapshotMeta, u16) {
    let first_line = file.iter().position(|byte| *byte == b'\n').expect("it has a first line");
    file.advance(first_line + 1);
    let meta = peer::SnapshotMeta::decode_length_delimited(&mut file).expect("it has metadata");
    (meta, file.get_u16())
}

/// The entries with commands that a write holds.
fn entries_in(write: &Write) -> Vec<(peer::LogId, Entry)> {
    let Write::Records(batch) = write else { return Vec::new() };
    let entry = |(_, value): (_, &Option<Bytes>)| {
        let peer::Entry { id, payload } = peer::Entry::decode(value.clone()?).ok()?;
        let Payload::Data(bytes) = payload? else { return None };
        Some((id?, Entry::decode(&bytes).ok()?))
    };
    batch.range(Key::Entry(0)..).filter_map(entry).collect()
}

impl World {
    /// On how many disks this entry is durable, or was when the disk was wiped.
    pub fn copies_of(&self, term: u64, index: u64) -> usize {
        let disks = self.disks.values().chain(&self.lost_disks);
        disks.filter(|disk| disk.term_at(index) == Some(term)).count()
    }

    /// Makes a write durable, and shows its entries to the checker.
    fn persist(&mut self, replica: &str, write: Write) {
        let entries = entries_in(&write);
        let (now, wins) = (self.now, self.disk(replica).terms_won.len());
        self.disk(replica).persist(write, now);
        if let Some(term) = self.disks[replica].terms_won.keys().nth(wins) {
            self.check(self.check_elected(*term));
        }
        for (id, entry) in entries {
            let result = self.check_stored_entry(replica, id, &entry);
            self.check(result);
        }
    }

    /// Checks the formats of a write that the running replica begins.
    fn check_write(&self, write: &Write) -> Result<(), String> {
        let marked = self.disks[&self.current].format();
        self.check_known("a disk", marked)?;
        match write {
            Write::Records(_) => Ok(()),
            Write::Snapshot(file) => {
                let (_, format) = read_snapshot(file.clone());
                self.check_stored_format("a snapshot", format)?;
                let is_marked = format <= marked;
                is_marked
                    .then_some(())
                    .ok_or("a snapshot is of a newer format than its disk".into())
            }
            Write::Mark(format) => self.check_stored_format("a mark", *format),
        }
    }

    pub fn disk(&mut self, replica: &str) -> &mut DiskState {
        self.disks.get_mut(replica).expect("every replica has a disk")
    }

    /// The replicas that have a disk, and so are members or about to be.
    pub fn replicas(&self) -> Vec<String> {
        self.disks.keys().cloned().collect()
    }

    /// Whether a disk may be lost for good.
    pub fn can_spare_a_replica(&self) -> bool {
        self.disks.len() >= 3 && self.are_members_settled()
    }

    /// Whether every replica is a voter, and knows so.
    pub fn are_members_settled(&self) -> bool {
        let ids: BTreeSet<_> = self.disks.values().filter_map(DiskState::id).collect();
        let mut known = self.disks.values().map(|disk| &disk.members);
        let Some(first @ Some((_, members))) = known.next() else { return false };
        let all_vote = matches!(&members.voter_sets[..], [voters] if voters.ids.iter().eq(&ids));
        self.leaving.is_none()
            && all_vote
            && ids.len() == self.disks.len()
            && known.all(|other| other == first)
    }

    /// Gives a replica that is down an empty disk.
    pub fn wipe_disk(&mut self, replica: &str) {
        self.log(format_args!("FAULT {replica}: an empty disk"));
        // The first members may be gone from a cluster that has grown, shrunk or been restored.
        let new = DiskState::empty(self.params.has_operator || self.chance(0.5));
        let old = std::mem::replace(self.disk(replica), new);
        self.lost_disks.push(old);
    }

    /// Settles the writes that were under way at a crash. Each reaches the disk whole, or not at all.
    pub fn crash_disk(&mut self, replica: &str) {
        for write in std::mem::take(&mut self.disk(replica).unsynced).into_values() {
            if self.chance(0.3) {
                self.persist(replica, write);
            } else {
                self.coverage.count("disk: an unsynced write was lost");
            }
        }
        self.disk(replica).has_failed = false;
    }
}

pub struct SimDisk(pub String);

impl SimDisk {
    async fn write(&self, write: Write) -> io::Result<()> {
        let (number, latency) = {
            let world = &mut *world();
            world.check(world.check_write(&write));
            let is_slow = world.now < world.disk(&self.0).slow_until;
            let latency =
                world.between(if is_slow { 50..=600 } else { world.params.sync_latency.clone() });
            let disk = world.disk(&self.0);
            disk.writes += 1;
            disk.unsynced.insert(disk.writes, write);
            (disk.writes, latency)
        };
        tokio::time::sleep(Duration::from_millis(latency)).await;
        let mut world = world();
        let disk = world.disk(&self.0);
        if std::mem::take(&mut disk.fails_next_write) {
            // The write stays unsynced, so it may or may not survive a crash.
            disk.has_failed = true;
            return Err(io::Error::other("the disk has failed"));
        }
        let write = disk.unsynced.remove(&number).expect("only a crash takes it");
        world.persist(&self.0, write);
        Ok(())
    }
}

#[async_trait]
impl Disk for SimDisk {
    async fn format(&self) -> io::Result<u32> {
        Ok(world().disk(&self.0).format().into())
    }

    async fn raise_format(&self, to: u32) -> io::Result<()> {
        self.write(Write::Mark(to.try_into().map_err(io::Error::other)?)).await
    }

    async fn load(&self) -> io::Result<BTreeMap<Key, Bytes>> {
        let world = &mut *world();
        let result = world.check_known("a disk", world.disks[&self.0].format());
        world.check(result);
        Ok(world.disk(&self.0).records.clone())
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
