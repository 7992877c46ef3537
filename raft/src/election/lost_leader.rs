//! Replaces a leader whose process has ended, without waiting for a time-out.
//!
//! Each follower holds a call open to its leader. If that breaks and cannot be made again at once,
//! the follower has lost the leader, and asks the other voters whether they have too. Once a quorum
//! has, the one with the longest log stands for election, as if the leader had handed over to it.
//! So one broken link deposes nobody.
//!
//! Raft's safety does not depend on when a replica stands. A leader that lives on is in the same
//! place as one that has handed over: its reads ask a quorum, and its successor's leases allow for
//! [`Group::quorum_window`].

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::future::pending;
use std::time::Duration;

use futures::future::join_all;
use gateraft_guards::planted;
use gateraft_proto::peer::CanvassResponse;
use openraft::async_runtime::WatchReceiver;
use openraft::raft::TransferLeaderRequest;
use tokio::time::{sleep, timeout};

use crate::types::Vote;
use crate::{Group, Member, wire};

/// The pause between two rounds of asking, since the others may notice a moment later.
const CANVASS_PAUSE: Duration = Duration::from_millis(4);

impl Group {
    /// Watches each leader that this replica follows.
    pub(crate) async fn replace_lost_leaders(&self) -> Infallible {
        let mut updates = self.raft.server_metrics();
        loop {
            let followed = self.followed();
            let change = async {
                while self.followed() == followed {
                    if updates.changed().await.is_err() {
                        pending::<()>().await;
                    }
                }
            };
            tokio::select! {
                biased;
                () = change => self.lost_leader.send_replace(None),
                never = self.watch(followed.as_ref()) => match never {},
            };
        }
    }

    /// This replica's answer to `Canvass`.
    pub(crate) fn answer_canvass(&self, leader: Vote) -> CanvassResponse {
        CanvassResponse {
            has_lost_leader: *self.lost_leader.borrow() == Some(leader),
            last_log_id: self.log.last_id().map(wire::log_id_out),
        }
    }

    fn followed(&self) -> Option<(Vote, Member)> {
        self.known_leader().filter(|(vote, _)| vote.leader_id.node_id != self.identity.id)
    }

    async fn watch(&self, followed: Option<&(Vote, Member)>) -> Infallible {
        let Some((vote, member)) = followed else { return pending().await };
        let leader = self.peers.peer(vote.leader_id.node_id, member);
        loop {
            let Ok(mut call) = leader.hold_open().await else {
                sleep(self.quorum_window()).await;
                continue;
            };
            loop {
                call.message().await.ok();
                match timeout(self.heartbeat_interval(), leader.hold_open()).await {
                    Ok(Ok(again)) => call = again,
                    _ => break,
                }
            }
            tracing::info!(leader = member.name, "lost the connection to the leader");
            self.lost_leader.send_replace(Some(*vote));
            // After this long, a leader that is really gone has let its lease run out.
            timeout(self.quorum_window(), self.campaign(*vote)).await.ok();
            self.lost_leader.send_replace(None);
        }
    }

    async fn campaign(&self, lost: Vote) -> Infallible {
        while !self.is_successor_of(lost).await {
            sleep(CANVASS_PAUSE).await;
        }
        tracing::info!("a quorum has lost the leader, so standing for election");
        let as_if_asked = TransferLeaderRequest::new(lost, self.identity.id, None);
        self.raft.handle_transfer_leader(as_if_asked).await.ok();
        pending().await
    }

    /// Whether a quorum has lost the leader, and this replica has the longest log among them.
    async fn is_successor_of(&self, lost: Vote) -> bool {
        let members = self.membership();
        let ask = async |id: u64| {
            let answer = match members.get_node(&id)? {
                _ if id == self.identity.id => self.answer_canvass(lost),
                member => {
                    let peer = self.peers.peer(id, member);
                    peer.canvass(lost, self.heartbeat_interval()).await.ok()?
                }
            };
            answer.has_lost_leader.then(|| (id, answer.last_log_id.map(wire::log_id_in)))
        };
        let voters = members.voter_ids().filter(|id| *id != lost.leader_id.node_id);
        let logs = BTreeMap::from_iter(join_all(voters.map(ask)).await.into_iter().flatten());
        let is_quorum = members.get_joint_config().iter().all(|voters| {
            voters.iter().filter(|id| logs.contains_key(id)).count() > voters.len() / 2
        });
        let best = logs.into_iter().max_by_key(|&(id, log_end)| (log_end, id));
        (is_quorum || planted!("quorum-has-lost-leader"))
            && best.is_some_and(|(id, _)| id == self.identity.id)
    }

    fn heartbeat_interval(&self) -> Duration {
        Duration::from_millis(self.raft.config().heartbeat_interval)
    }
}
