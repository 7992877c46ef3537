//! The backup file, and starting a new cluster from one or from a surviving data folder.
//!
//! A backup has three parts: a line that names its format, the state encoded as in a snapshot, and
//! a checksum of both.

use std::io;
use std::path::Path;
use std::sync::Arc;

use bytes::Bytes;
use gateraft_raft::{Disk, Member, SledDisk, offline, seal, unseal};
use gateraft_statemachine::{Incarnation, State, Timestamp, format};

use crate::replica::config::system_clock;
use crate::replica::state_machine::SharedState;

/// The first bytes of every backup file, whatever its format.
pub const START: &[u8] = b"gateraft backup, ";

fn mark(format: u16) -> Vec<u8> {
    [START, format!("format {format}\n").as_bytes()].concat()
}

/// A cluster's whole state, read from a backup file or from a data folder.
pub struct Backup(State);

impl Backup {
    pub(crate) fn encode(state: &State) -> Bytes {
        seal([mark(state.format()), state.encode()].concat()).into()
    }

    pub fn decode(file: Bytes) -> io::Result<Self> {
        if !file.starts_with(START) {
            return Err(io::Error::other("it is not a gateraft backup"));
        }
        let body = unseal(file)
            .ok_or_else(|| io::Error::other("it fails its checksum: it is cut off or damaged"))?;
        let state = (1..=format::NEWEST)
            .find_map(|format| body.strip_prefix(&mark(format)[..]))
            .ok_or_else(|| io::Error::other("it is of a later format; run a newer gateraft"))?;
        State::decode(state).map(Self).map_err(io::Error::other)
    }

    /// Reads all the state that a stopped replica's data folder holds.
    pub async fn of_folder(folder: &Path) -> io::Result<Self> {
        // If the file cannot even be looked up, go on: opening the folder then reports why.
        if folder.join("format").try_exists().is_ok_and(|exists| !exists) {
            return Err(io::Error::other(format!(
                "{} is no replica's data folder",
                folder.display()
            )));
        }
        let shared = SharedState::new(format::NEWEST);
        offline::replay(Arc::new(SledDisk::open(folder)?), &shared).await?;
        let state = shared.state.borrow().clone();
        if state.incarnation().is_none() {
            return Err(io::Error::other(format!(
                "{} has never held a cluster's state",
                folder.display()
            )));
        }
        Ok(Self(state))
    }

    pub fn tasks(&self) -> u64 {
        self.0.task_counts().map(|(_, count)| count).sum()
    }

    /// The time of the last write in this backup, in milliseconds since 1970.
    pub fn time(&self) -> u64 {
        self.0.now().0
    }

    pub fn state(&self) -> &State {
        &self.0
    }

    /// Makes `folder` the only replica of a new, paused cluster. If this is interrupted, no replica
    /// starts on the folder, and it can be called again.
    pub async fn restore(self, folder: &Path, member: Member) -> io::Result<()> {
        let (incarnation, id, cluster_id) = rand::random();
        let new = NewCluster {
            incarnation: Incarnation(incarnation),
            id,
            cluster_id,
            now: system_clock(),
        };
        let disk = SledDisk::begin_restore(folder)?;
        self.write_to(&disk, member, new).await?;
        disk.finish_restore().await
    }

    /// The same for an empty disk.
    pub async fn write_to(
        mut self,
        disk: &dyn Disk,
        member: Member,
        new: NewCluster,
    ) -> io::Result<()> {
        self.0.restore(new.incarnation, Timestamp(new.now));
        let (format, state) = (self.0.format().into(), self.0.encode());
        offline::create_cluster(disk, member, [new.id, new.cluster_id], format, &state).await
    }
}

/// What is new about a restored cluster. The ids must be random.
pub struct NewCluster {
    pub incarnation: Incarnation,
    /// The Raft id of its first replica.
    pub id: u64,
    pub cluster_id: u64,
    /// The time, in milliseconds since 1970.
    pub now: u64,
}
