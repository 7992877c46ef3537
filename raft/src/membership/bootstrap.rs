//! Forming a new cluster.
//!
//! Only the initial member whose name sorts first forms one, and only when every other has answered
//! that it is in none. So a replica that comes back with an empty folder forms none: the others are in
//! a cluster, which it then asks to join under its new id.

use std::collections::BTreeMap;
use std::io;
use std::time::Duration;

use futures::future::join_all;
use tokio::time::sleep;

use crate::{Group, Member};

const ASK_EVERY: Duration = Duration::from_millis(100);

impl Group {
    /// Returns once this replica is in a cluster.
    pub(crate) async fn form(&self, new_cluster_id: u64) -> io::Result<()> {
        if self.initial_members.len() == 1 && self.identity.cluster_id().is_none() {
            // A lone initial member has nobody to ask. So it waits, in case a cluster has grown
            // from it and is about to call.
            sleep(self.quorum_window() + self.quorum_window() / 2).await;
        }
        while !self.raft.is_initialized().await.map_err(io::Error::other)? {
            match self.ask_initial_members().await {
                Ok(Some(members)) if self.initial_members[0].name == self.identity.name => {
                    // A crash between these two steps comes back here, and keeps the id.
                    self.identity.enter(new_cluster_id).await?;
                    self.raft.initialize(members).await.map_err(io::Error::other)?;
                    tracing::info!("formed a new cluster");
                    break;
                }
                Ok(Some(_)) => self.note_obstacle(format!(
                    "waiting for {} to form the cluster",
                    self.initial_members[0].name
                )),
                Ok(None) => {}
                Err(obstacle) => self.note_obstacle(obstacle),
            }
            sleep(ASK_EVERY).await;
        }
        Ok(())
    }

    /// Notes that a cluster's member has called, so that this replica joins that cluster and forms
    /// no new one. It does nothing with `--join`, which says which cluster is meant.
    pub(crate) fn note_invitation(&self, address: &str) {
        if self.identity.cluster_id().is_none() && self.join.is_empty() {
            self.invited_by.send_replace(Some(address.into()));
        }
    }

    /// The initial members by their Raft ids, or why no cluster can be formed from them yet. It is
    /// `None` if there is a cluster to join.
    async fn ask_initial_members(&self) -> Result<Option<BTreeMap<u64, Member>>, String> {
        if !self.join.is_empty() || self.invited_by.borrow().is_some() {
            return Ok(None);
        }
        let ours = self.describe();
        let others = self.initial_members.iter().filter(|member| member.name != ours.name);
        let ask =
            async |member: &'_ Member| (member.clone(), self.peers.identify(&member.address).await);
        let answers = join_all(others.map(ask)).await;
        if answers.iter().any(|(_, answer)| answer.as_ref().is_ok_and(|a| a.cluster_id.is_some())) {
            return Ok(None);
        }
        let own = self.initial_members.iter().filter(|member| member.name == ours.name);
        let mut members: BTreeMap<_, _> = own.map(|member| (ours.id, member.clone())).collect();
        for (member, answer) in answers {
            let Member { name, address } = &member;
            let theirs =
                answer.map_err(|error| format!("waiting for {name} at {address} ({error})"))?;
            if theirs.name != *name {
                return Err(format!("the replica at {address} is {}, not {name}", theirs.name));
            }
            if theirs.initial_members != ours.initial_members {
                return Err(format!("{name} was started with another --initial-cluster"));
            }
            if members.insert(theirs.id, member.clone()).is_some() {
                return Err(format!("{name} runs on a copy of another replica's data folder"));
            }
        }
        Ok(Some(members))
    }
}
