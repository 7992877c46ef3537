//! The types with which this crate instantiates openraft.

use std::fmt;

use bytes::Bytes;
use openraft::TokioRuntime;
use openraft::type_config::alias;
use openraft_rt::deterministic_rng::DeterministicRng;

use crate::state_machine::{Reply, StateMachineAdapter};

/// Tokio, with election time-outs that are drawn from a seed, so that production and the simulation
/// run the same code. Every openraft call that spawns a task must run inside [`Runtime::scope`].
pub(crate) type Runtime = DeterministicRng<TokioRuntime>;

openraft::declare_raft_types!(
    pub(crate) Types: D = Payload, R = Option<Reply>, Node = Member, AsyncRuntime = Runtime
);

pub(crate) type Raft = openraft::Raft<Types, StateMachineAdapter>;
pub(crate) type Entry = alias::EntryOf<Types>;
pub(crate) type LogId = alias::LogIdOf<Types>;
pub(crate) type Vote = alias::VoteOf<Types>;
pub(crate) type LeaderId = alias::LeaderIdOf<Types>;
pub(crate) type Membership = openraft::Membership<u64, Member>;
pub(crate) type StoredMembership = alias::StoredMembershipOf<Types>;
pub(crate) type SnapshotMeta = alias::SnapshotMetaOf<Types>;
pub(crate) type Snapshot = alias::SnapshotOf<Types, Bytes>;

/// A replica's name and address. Its Raft id is kept apart, since that belongs to its data folder
/// and not to its name.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Member {
    pub name: String,
    pub address: String,
}

/// The bytes of one entry, which only the state machine reads.
#[derive(Clone)]
pub(crate) struct Payload(pub Bytes);

impl fmt::Display for Payload {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} bytes", self.0.len())
    }
}

impl fmt::Debug for Payload {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
