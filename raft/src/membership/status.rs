//! How each member is doing, found by asking it.

use futures::future::join_all;
use gateraft_proto::peer::IdentifyResponse;
use openraft::async_runtime::WatchReceiver;

use crate::types::Membership;
use crate::{Group, Member};

/// What is known of one member.
#[derive(Clone, Debug)]
pub struct MemberStatus {
    pub id: u64,
    pub member: Member,
    pub is_voter: bool,
    /// The index of the last entry that it has applied, or why it cannot be reached.
    pub applied: Result<u64, String>,
    /// On the leader, the last entry that the member is known to hold.
    pub replicated: Option<u64>,
    /// The version of its program, if it can be reached.
    pub version: Option<String>,
    /// The newest format that its program knows, if it can be reached.
    pub format: Option<u32>,
    /// The term and the index of its last entry, if it can be reached.
    pub log_end: Option<(u64, u64)>,
    /// How long its disk takes to sync, if that is slow.
    pub slow_sync_ms: Option<u64>,
}

impl Group {
    /// Asks every member how it is doing. The answers are sorted by name.
    pub async fn members(&self) -> Vec<MemberStatus> {
        let metrics = self.raft.metrics().borrow_watched().clone();
        let membership = metrics.membership_config.membership();
        // A restarted replica learns what is committed only from a leader. Without one, the newest
        // membership is used.
        let committed = metrics.committed_membership_config.membership();
        let settled = if self.is_in_touch() { committed } else { membership };
        let status = async |id: u64, member: Member| {
            let answer = self.description_of(id, &member).await;
            let said = answer.as_ref().ok();
            MemberStatus {
                id,
                is_voter: votes_in_all(id, [membership, settled]),
                replicated: metrics
                    .replication
                    .as_ref()
                    .and_then(|all| Some((*all.get(&id)?)?.index)),
                version: said.map(|answer| answer.version.clone()),
                format: said.map(|answer| answer.format),
                log_end: said.and_then(|answer| answer.last_log_id).map(|id| (id.term, id.index)),
                slow_sync_ms: said.and_then(|answer| answer.slow_sync_ms),
                applied: answer.map(|answer| answer.applied),
                member,
            }
        };
        let mut all =
            join_all(membership.nodes().map(|(id, member)| status(*id, member.clone()))).await;
        all.sort_by(|a, b| a.member.name.cmp(&b.member.name));
        all
    }

    async fn description_of(&self, id: u64, member: &Member) -> Result<IdentifyResponse, String> {
        if id == self.identity.id {
            return Ok(self.describe());
        }
        match self.peers.identify(&self.peers.address_of(id, member)).await {
            Ok(answer) if answer.id == id => Ok(answer),
            Ok(_) => Err("the replica at its address has another data folder".into()),
            Err(error) => Err(error.to_string()),
        }
    }
}

/// Whether a member votes in every voter set of both memberships. Until its promotion is fully
/// committed, it cannot replace a voter that is lost.
pub(crate) fn votes_in_all(id: u64, memberships: [&Membership; 2]) -> bool {
    memberships.iter().all(|members| {
        let sets = members.get_joint_config();
        !sets.is_empty() && sets.iter().all(|voters| voters.contains(&id))
    })
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;

    #[test]
    fn a_member_is_a_voter_only_when_its_promotion_is_complete() {
        let membership = |sets: &[&[u64]]| {
            let member = |id| (id, Member { name: format!("n{id}"), address: String::new() });
            let sets = sets.iter().map(|ids| ids.iter().copied().collect()).collect();
            Membership::new(sets, BTreeMap::from([1, 2, 3].map(member))).unwrap()
        };
        let before = membership(&[&[1, 2]]);
        let joint = membership(&[&[1, 2], &[1, 2, 3]]);
        let after = membership(&[&[1, 2, 3]]);
        let course = [[&joint, &before], [&joint, &joint], [&after, &joint], [&after, &after]];
        assert_eq!(course.map(|both| votes_in_all(3, both)), [false, false, false, true]);
        assert!(course.iter().all(|both| votes_in_all(2, *both)));
        assert!(!votes_in_all(1, [&before, &Membership::default()]));
    }
}
