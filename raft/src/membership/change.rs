//! Removing a member, and handing leadership over.

use std::collections::BTreeSet;
use std::time::Duration;

use gateraft_guards::planted;
use openraft::ChangeMembers;
use tokio::sync::MutexGuard;
use tokio::time::timeout;

use crate::membership::join::CAUGHT_UP;
use crate::{Group, Member, MemberStatus, Role};

/// How long a caller waits for a change. The change may still be committed later, and the caller
/// asks again.
const CHANGE_TIMEOUT: Duration = Duration::from_secs(2);

/// Why a change of the members or of the leader is not known to have happened.
#[derive(Debug, thiserror::Error)]
pub enum ChangeError {
    #[error("there is no replica {0:?}; see `gateraft cluster status`")]
    NoSuchMember(String),
    #[error("{0}")]
    Refused(String),
    #[error("the change was not confirmed ({0}), and may yet take effect")]
    Unknown(String),
}

impl Group {
    /// Keeps this replica from changing the membership until the returned guard is dropped.
    pub async fn hold_membership(&self) -> MutexGuard<'_, ()> {
        self.changing.lock().await
    }

    /// Removes the member with this name. With `id`, only that data folder is meant: it is no error
    /// if it has left already, and a new folder with the same name stays.
    pub async fn remove(&self, name: &str, id: Option<u64>) -> Result<(), ChangeError> {
        let _turn = self.changing.lock().await;
        let members = self.membership();
        let is_it = |(own, member): &(&u64, &Member)| {
            member.name == name && id.is_none_or(|id| id == **own)
        };
        match members.nodes().find(is_it) {
            None if id.is_none() => Err(ChangeError::NoSuchMember(name.into())),
            // An empty change, which returns once an earlier removal is committed.
            None => self.change(ChangeMembers::AddVoterIds(BTreeSet::new())).await,
            Some((&id, _)) if id == self.identity.id => {
                self.ensure_quorum_of(members.voter_ids().filter(|voter| *voter != id).collect())
                    .await?;
                self.hand_over(None).await?;
                Err(ChangeError::Unknown("the next leader must make it".into()))
            }
            Some((&id, _)) => self.take_out(id).await,
        }
    }

    /// Hands leadership to the named replica, or else to the one that has the most entries. It
    /// returns once that replica leads.
    pub async fn hand_over(&self, to: Option<&str>) -> Result<(), ChangeError> {
        if to == Some(self.name()) {
            return Ok(());
        }
        let end = self.progress().applied;
        let members = self.members().await;
        let is_able = |status: &&MemberStatus| {
            // Once this leader has offered to hand over, it takes no write, even if the successor
            // is too far behind to win.
            let has_caught_up = status.replicated.is_some_and(|index| index + CAUGHT_UP >= end);
            status.is_voter
                && has_caught_up
                && status.applied.is_ok()
                && status.id != self.identity.id
        };
        let successor = match to {
            None => members.iter().filter(is_able).max_by_key(|status| status.replicated),
            Some(name) => {
                let named = members.iter().find(|status| status.member.name == name);
                Some(named.ok_or(ChangeError::NoSuchMember(name.into()))?).filter(is_able)
            }
        };
        let unable = || {
            ChangeError::Refused(
                "a leader must be a voter that can be reached and has caught up; see `gateraft \
                 cluster status`"
                    .into(),
            )
        };
        let MemberStatus { id, member, .. } = successor.ok_or_else(unable)?;
        tracing::info!(to = member.name, "handing leadership over");
        self.raft
            .trigger()
            .transfer_leader(*id)
            .await
            .map_err(|error| ChangeError::Unknown(error.to_string()))?;
        let mut roles = self.role();
        let followed =
            timeout(CHANGE_TIMEOUT, roles.wait_for(|role| matches!(role, Role::Follower { .. })))
                .await;
        match followed.ok().and_then(Result::ok).as_deref() {
            Some(Role::Follower { leader }) if to.is_none_or(|name| leader.name == name) => Ok(()),
            _ => Err(ChangeError::Unknown(format!("{} was not elected", member.name))),
        }
    }

    /// Removes a voter or a learner, unless that would lose the quorum.
    pub(crate) async fn take_out(&self, id: u64) -> Result<(), ChangeError> {
        let mut voters: BTreeSet<_> = self.membership().voter_ids().collect();
        if !voters.remove(&id) {
            return self.change(ChangeMembers::RemoveNodes([id].into())).await;
        }
        self.ensure_quorum_of(voters).await?;
        self.change(ChangeMembers::RemoveVoters([id].into())).await
    }

    /// Refuses unless a majority of these voters can be reached.
    pub(crate) async fn ensure_quorum_of(&self, voters: BTreeSet<u64>) -> Result<(), ChangeError> {
        let members = self.members().await;
        let up = members.iter().filter(|m| voters.contains(&m.id) && m.applied.is_ok()).count();
        if up > voters.len() / 2 || planted!("change-keeps-quorum") {
            return Ok(());
        }
        Err(ChangeError::Refused(format!(
            "that would lose the quorum: of the {} voters that would be left, {up} can be reached",
            voters.len()
        )))
    }

    pub(crate) async fn change(
        &self,
        change: ChangeMembers<u64, Member>,
    ) -> Result<(), ChangeError> {
        match timeout(CHANGE_TIMEOUT, self.raft.change_membership(change, false)).await {
            Ok(Ok(_)) => Ok(()),
            Ok(Err(error)) => Err(ChangeError::Unknown(error.to_string())),
            Err(_) => Err(ChangeError::Unknown("no quorum in time".into())),
        }
    }
}
