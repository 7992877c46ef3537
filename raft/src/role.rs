//! Who leads the group, as far as this replica knows, and whether that leader has a quorum.

use std::collections::BTreeMap;
use std::io;
use std::time::Duration;

use gateraft_guards::planted;
use openraft::async_runtime::WatchReceiver;
use openraft::{Instant, ReadPolicy, ServerState};
use tokio::sync::watch;

use crate::types::Vote;
use crate::{Group, Member};

/// This replica's part in the group at present.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Role {
    Leader {
        term: u64,
    },
    /// It follows `leader`, which is the last leader that it heard of and may be dead.
    Follower {
        leader: Member,
    },
    Leaderless,
}

impl Group {
    pub fn role(&self) -> watch::Receiver<Role> {
        self.role.subscribe()
    }

    pub fn term(&self) -> u64 {
        self.raft.metrics().borrow_watched().current_term
    }

    /// The leader that this replica follows, if it is a follower.
    pub(crate) fn leader(&self) -> Option<Member> {
        if let Role::Follower { leader } = &*self.role.borrow() {
            Some(leader.clone())
        } else {
            None
        }
    }

    /// The vote and the address of the last leader that this replica has heard of, which may be
    /// itself.
    pub(crate) fn known_leader(&self) -> Option<(Vote, Member)> {
        let metrics = self.raft.server_metrics();
        let now = metrics.borrow_watched();
        Some((now.vote, now.membership_config.get_node(&now.current_leader?)?.clone()))
    }

    /// Waits until this replica knows the leader of a term after `term`, and returns both.
    pub async fn leader_after(&self, term: u64) -> (u64, Member) {
        let mut updates = self.raft.server_metrics();
        loop {
            match self.known_leader() {
                Some((vote, leader)) if vote.leader_id.term > term => {
                    return (vote.leader_id.term, leader);
                }
                _ if updates.changed().await.is_err() => std::future::pending().await,
                _ => {}
            }
        }
    }

    /// How long after its last contact with a quorum a leader still counts as having one.
    pub fn quorum_window(&self) -> Duration {
        Duration::from_millis(self.raft.config().election_timeout_max)
    }

    /// Whether this replica leads `term` and has lately heard from a majority.
    pub fn has_quorum(&self, term: u64) -> bool {
        let metrics = self.raft.metrics();
        let metrics = metrics.borrow_watched();
        let recent = |acked: openraft::metrics::SerdeInstant<openraft::TokioInstant>| {
            acked.elapsed() < self.quorum_window() || planted!("quorum-is-recent")
        };
        metrics.state == ServerState::Leader
            && metrics.current_term == term
            && (metrics.membership_config.voter_ids().count() == 1
                || metrics.last_quorum_acked.is_some_and(recent))
    }

    /// Whether this replica leads a quorum, or has lately heard from a leader.
    pub fn is_in_touch(&self) -> bool {
        let has_leader =
            self.leader_heard.borrow().is_some_and(|at| at.elapsed() < self.quorum_window());
        has_leader || self.has_quorum(self.term())
    }

    /// Asks a quorum whether this replica still leads. If so, it returns when the machine holds
    /// every entry that was committed before the call.
    pub async fn confirm_leadership(&self) -> bool {
        self.raft.ensure_linearizable(ReadPolicy::ReadIndex).await.is_ok()
    }

    /// Keeps the role and the members' addresses up to date until Raft stops, and returns why it
    /// stopped.
    pub(crate) async fn track_role(&self) -> io::Error {
        let (mut updates, mut addresses) = (self.raft.server_metrics(), BTreeMap::new());
        let mut lost_leader = self.lost_leader.subscribe();
        loop {
            let role = {
                let now = updates.borrow_watched();
                // openraft's connections keep the address that they were made with.
                for (id, Member { address, .. }) in now.membership_config.nodes() {
                    if addresses.insert(*id, address.clone()).is_some_and(|old| old != *address) {
                        self.peers.note_address(*id, address);
                    }
                }
                let is_lost = *lost_leader.borrow_and_update() == Some(now.vote);
                let leader = now.current_leader.filter(|id| *id != self.identity.id && !is_lost);
                match leader.and_then(|id| now.membership_config.get_node(&id)) {
                    Some(leader) => Role::Follower { leader: leader.clone() },
                    None if now.state == ServerState::Leader => {
                        Role::Leader { term: now.vote.leader_id.term }
                    }
                    None => Role::Leaderless,
                }
            };
            self.role.send_if_modified(|known| std::mem::replace(known, role.clone()) != role);
            let has_stopped = tokio::select! {
                biased;
                changed = updates.changed() => changed.is_err(),
                _ = lost_leader.changed() => false,
            };
            if has_stopped {
                self.role.send_replace(Role::Leaderless);
                return match self.raft.metrics().borrow_watched().running_state.clone() {
                    Err(fatal) => io::Error::other(fatal),
                    Ok(()) => io::Error::other("Raft has stopped"),
                };
            }
        }
    }
}
