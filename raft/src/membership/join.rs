//! How a replica joins a cluster and stays a member.
//!
//! A replica that is no voter, has a new address, or hears no leader announces itself to every
//! address that it knows. The leader takes one step for each announcement, such as adding a learner
//! or promoting it, so no leader has to remember a change in progress.

use std::collections::BTreeSet;
use std::io;
use std::time::Duration;

use futures::future::join_all;
use gateraft_guards::guard;
use gateraft_proto::peer::announce_response::Standing;
use gateraft_proto::peer::{AnnounceRequest, AnnounceResponse, IdentifyResponse};
use openraft::ChangeMembers;
use openraft::async_runtime::WatchReceiver;
use tokio::time::sleep;

use crate::{Group, Member};

const ANNOUNCE_EVERY: Duration = Duration::from_millis(300);
/// How many entries a replica may lack and still count as caught up, which a learner must be to get
/// its vote.
pub(crate) const CAUGHT_UP: u64 = 64;
/// The most members that a cluster may have.
const MEMBERS: usize = 9;

impl Group {
    /// Announces this replica whenever that is needed. It returns only if this data folder can
    /// never be in the cluster again.
    pub(crate) async fn stay_a_member(&self) -> io::Result<()> {
        self.ensure_join_is_to_own_cluster().await?;
        loop {
            sleep(ANNOUNCE_EVERY).await;
            let metrics = self.raft.metrics().borrow_watched().clone();
            let (members, id) = (metrics.membership_config.membership(), self.identity.id);
            if metrics.committed_membership_config.get_node(&id).is_some() {
                self.identity.mark_admitted().await?;
            }
            if members.get_joint_config().len() > 1 && self.has_quorum(metrics.current_term) {
                // An earlier leader, or a caller that gave up, has left a change half made.
                let _turn = self.changing.lock().await;
                self.change(ChangeMembers::AddVoterIds(BTreeSet::new())).await.ok();
            }
            let is_voter = members.voter_ids().any(|voter| voter == id);
            if is_voter && members.get_node(&id) == Some(&self.own) && self.is_in_touch() {
                continue;
            }
            let known = members.nodes().map(|(id, member)| self.peers.address_of(*id, member));
            let initial = self.initial_members.iter().map(|member| member.address.clone());
            let given = self.join.iter().cloned().chain(self.invited_by.borrow().clone());
            self.announce(known.chain(initial).chain(given).collect()).await?;
        }
    }

    /// Fails if `--join` names another cluster than the folder's. A folder that is a cluster by
    /// itself would otherwise run on alone, and seem to have joined.
    async fn ensure_join_is_to_own_cluster(&self) -> io::Result<()> {
        let Some(ours) = self.identity.cluster_id() else { return Ok(()) };
        // Members' addresses are left out. If another cluster's replica answers at one, the mistake
        // is that replica's.
        let members = self.membership();
        let others =
            self.join.iter().filter(|address| members.nodes().all(|(_, m)| m.address != **address));
        let answers = join_all(others.map(|address| self.peers.identify(address))).await;
        let answers = answers.into_iter().flatten().filter(|answer| answer.id != self.identity.id);
        let clusters: Vec<_> = answers.filter_map(|answer| answer.cluster_id).collect();
        if !clusters.is_empty() && !clusters.contains(&ours) {
            return Err(io::Error::other(
                "its data folder is of another cluster than --join names; to join that one, \
                 start with an empty folder",
            ));
        }
        Ok(())
    }

    /// Sends one announcement to these addresses, and to the leaders that they name. It fails if
    /// the cluster refuses this folder for good.
    async fn announce(&self, mut addresses: BTreeSet<String>) -> io::Result<()> {
        let own = self.describe();
        let request = AnnounceRequest {
            name: own.name,
            id: own.id,
            address: self.own.address.clone(),
            cluster_id: own.cluster_id,
            was_admitted: self.identity.was_admitted(),
            format: own.format,
        };
        addresses.remove(&self.own.address);
        let ask = async |address: &String| self.peers.announce(address, request.clone()).await;
        let mut answers = join_all(addresses.iter().map(ask)).await;
        let leaders: BTreeSet<_> =
            answers.iter().flatten().filter_map(|a| a.leader.clone()).collect();
        answers.extend(join_all(leaders.difference(&addresses).map(ask)).await);
        answers.push(Ok(self.hear_announcement(request.clone()).await));

        let failure = addresses.iter().zip(&answers).find_map(|(address, answer)| {
            Some(format!(
                "waiting for {address} ({}); check --join and --credentials",
                answer.as_ref().err()?
            ))
        });
        let mut obstacle = failure.filter(|_| !self.join.is_empty() && own.cluster_id.is_none());
        for answer in answers.into_iter().flatten() {
            match answer.standing() {
                Standing::Leaderless if own.cluster_id.is_none() => {
                    obstacle = obstacle.or(Some(answer.reason))
                }
                Standing::Unspecified | Standing::Leaderless => {}
                Standing::Member => return self.identity.mark_admitted().await,
                Standing::Waiting => obstacle = Some(answer.reason),
                // This is not fatal: its own cluster may be out of reach, while another cluster's
                // replica has one of its addresses.
                Standing::Foreign => obstacle = Some(answer.reason),
                Standing::Refused => return Err(io::Error::other(answer.reason)),
            }
        }
        obstacle.into_iter().for_each(|obstacle| self.note_obstacle(obstacle));
        Ok(())
    }

    /// Answers another replica's announcement. Only the leader changes the membership for it.
    pub(crate) async fn hear_announcement(&self, request: AnnounceRequest) -> AnnounceResponse {
        let answer = |standing: Standing, reason: String| AnnounceResponse {
            standing: standing.into(),
            reason,
            leader: self.leader().map(|leader| leader.address),
        };
        match (self.identity.cluster_id(), request.cluster_id) {
            (None, _) => {
                if request.was_admitted {
                    self.note_invitation(&request.address);
                }
                return answer(Standing::Unspecified, String::new());
            }
            (Some(ours), Some(theirs)) if ours != theirs => {
                let reason = format!(
                    "the replica at {} is of another cluster; one of the two has the wrong data \
                     folder",
                    self.own.address
                );
                return AnnounceResponse { leader: None, ..answer(Standing::Foreign, reason) };
            }
            _ => {}
        }
        // Any replica takes a member's new address at once, since the quorum may depend on it.
        if let Some(member) = self.membership().get_node(&request.id) {
            let old = self.peers.address_of(request.id, member);
            let is_at = async |address: &String, own: &String| {
                let is_it =
                    |there: IdentifyResponse| there.id == request.id && there.address == *own;
                self.peers.identify(address).await.is_ok_and(is_it)
            };
            let new = &request.address;
            if old != *new && is_at(&old, &old).await {
                let reason =
                    format!("a copy of its data folder runs at {old}, and only one may ever run");
                return answer(Standing::Refused, reason);
            }
            if old != *new && !is_at(new, new).await {
                return answer(
                    Standing::Waiting,
                    format!("it cannot be reached at {new}; check --advertise"),
                );
            }
            self.peers.note_address(request.id, &request.address);
        }
        let Ok(_turn) = self.changing.try_lock() else {
            return answer(Standing::Unspecified, String::new());
        };
        if !self.is_in_touch() {
            let reason = "the cluster has no leader; if most of its data folders are lost for good, run `gateraft cluster recover`";
            return answer(Standing::Leaderless, reason.into());
        }
        if !self.has_quorum(self.term()) || !self.confirm_leadership().await {
            return answer(Standing::Unspecified, String::new());
        }
        match self.join_one_step(request).await {
            Ok(()) => answer(Standing::Member, String::new()),
            Err((standing, reason)) => answer(standing, reason),
        }
    }

    /// Makes the next change that the announcing replica needs: it is added as a learner, gets its
    /// new address, or is promoted.
    async fn join_one_step(&self, request: AnnounceRequest) -> Result<(), (Standing, String)> {
        let AnnounceRequest { name, id, address, was_admitted, format, .. } = request;
        let (member, wait) = (Member { name, address }, |reason| (Standing::Waiting, reason));
        let metrics = self.raft.metrics().borrow_watched().clone();
        let members = metrics.membership_config.membership();
        if metrics.membership_config != metrics.committed_membership_config
            || members.get_joint_config().len() > 1
        {
            return Err((Standing::Unspecified, String::new()));
        }
        let change = match members.get_node(&id) {
            None if was_admitted && guard!("removed-replica-stays-out") => {
                let reason =
                    "it was removed from the cluster; to join again, empty its data folder";
                return Err((Standing::Refused, reason.into()));
            }
            None if format < self.machine.format() => {
                let reason = format!(
                    "the cluster's data has format {}; run a newer gateraft",
                    self.machine.format()
                );
                return Err((Standing::Refused, reason));
            }
            None => {
                self.make_room_for(id, &member).await.map_err(wait)?;
                tracing::info!(name = member.name, address = member.address, "adding a learner");
                ChangeMembers::AddNodes([(id, member)].into())
            }
            Some(known) if *known != member => {
                tracing::info!(name = member.name, address = member.address, "a replica has moved");
                ChangeMembers::SetNodes([(id, member)].into())
            }
            Some(_) if members.voter_ids().any(|voter| voter == id) => return Ok(()),
            Some(_) => {
                let matched =
                    metrics.replication.and_then(|all| *all.get(&id)?).map(|log| log.index);
                if matched.map(|index| index + CAUGHT_UP) < metrics.last_log_index {
                    return Ok(());
                }
                self.ensure_quorum_of(members.voter_ids().chain([id]).collect())
                    .await
                    .map_err(|e| wait(e.to_string()))?;
                tracing::info!(name = member.name, "promoting a learner that has caught up");
                ChangeMembers::AddVoterIds([id].into())
            }
        };
        self.change(change).await.map_err(|error| wait(error.to_string()))
    }

    /// Checks that a new replica can be reached, and that the cluster has room for it. A member
    /// with the same name and address is removed, since a new folder that answers there shows that
    /// the old one is gone.
    async fn make_room_for(&self, id: u64, new: &Member) -> Result<(), String> {
        let Member { name, address } = new;
        match self.peers.identify(address).await {
            Ok(answer) if answer.id == id => {}
            Ok(_) => {
                return Err(format!("another replica answers at {address}; check --advertise"));
            }
            Err(error) => {
                return Err(format!(
                    "the leader cannot reach {address} ({error}); check --advertise"
                ));
            }
        }
        let members = self.membership();
        match members.nodes().find(|(_, old)| old.name == *name || old.address == *address) {
            None if members.nodes().count() < MEMBERS => Ok(()),
            None => Err(format!("the cluster has {MEMBERS} members, which is the limit")),
            Some((old_id, old)) if old == new => {
                tracing::warn!(
                    name,
                    "a replica has lost its data folder, and rejoins under a new id"
                );
                self.take_out(*old_id).await.map_err(|error| error.to_string())
            }
            Some((_, Member { name, address })) => Err(format!(
                "the cluster has a replica {name} at {address}; if that is gone for good, run \
                 `gateraft cluster remove {name}`"
            )),
        }
    }
}
