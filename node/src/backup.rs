//! The backup file, and starting a new cluster from one or from a surviving data folder.
//!
//! A backup is a mark with its format, the state as in a snapshot, and a checksum of both.

use std::io;
use std::path::Path;
use std::sync::Arc;

use bytes::Bytes;
use gateraft_raft::{Member, SledDisk, offline, seal, unseal};
use gateraft_statemachine::{Incarnation, State, Timestamp};

use crate::serve::system_clock;
use crate::store::Store;

/// What a backup of any format starts with.
pub const START: &[u8] = b"gateraft backup, ";
const MARK: &[u8] = b"gateraft backup, format 1\n";

pub struct Backup(State);

impl Backup {
    pub(crate) fn encode(state: &State) -> Bytes {
        seal([MARK, &state.encode()].concat()).into()
    }

    pub fn decode(file: Bytes) -> io::Result<Self> {
        if !file.starts_with(START) {
            return Err(io::Error::other("it is not a gateraft backup"));
        }
        let body = unseal(file)
            .ok_or_else(|| io::Error::other("it fails its checksum: it is cut off or damaged"))?;
        let state = body
            .strip_prefix(MARK)
            .ok_or_else(|| io::Error::other("it is of a later format; run a newer gateraft"))?;
        State::decode(state).map(Self).map_err(io::Error::other)
    }

    /// All that a stopped replica's folder holds.
    pub async fn of_folder(folder: &Path) -> io::Result<Self> {
        // If the system cannot tell, opening the folder gives the reason.
        if folder.join("format").try_exists().is_ok_and(|exists| !exists) {
            return Err(io::Error::other(format!(
                "{} is no replica's data folder",
                folder.display()
            )));
        }
        let store = Store::default();
        offline::replay(Arc::new(SledDisk::open(folder)?), &store).await?;
        let state = store.state.borrow().clone();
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

    /// The time of its last write, in milliseconds since 1970.
    pub fn time(&self) -> u64 {
        self.0.now().0
    }

    /// Makes `folder` the only replica of a new, paused cluster.
    pub async fn restore(mut self, folder: &Path, member: Member) -> io::Result<()> {
        self.0.restore(Incarnation(rand::random()), Timestamp(system_clock()));
        offline::found(folder, member, &self.0.encode()).await
    }
}
