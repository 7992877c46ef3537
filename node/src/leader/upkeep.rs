//! Initialises a new cluster, stores its first access tokens, and expires what is past its retention.

use std::convert::Infallible;
use std::time::Duration;

use gateraft_statemachine::{Command, Incarnation, Reply, limits};
use tokio::time::sleep;

use super::{Leader, RETRY_PAUSE, barrier};
use crate::replica::Replica;

const INTERVAL: Duration = Duration::from_secs(1);

/// Initialises the cluster if it is new, and stores any first access token that it lacks. The
/// leader serves no call before this is done.
pub(super) async fn prepare(replica: &Replica, leader: &Leader) {
    let is_new = replica.view().incarnation().is_none();
    let init = || Command::InitCluster { incarnation: Incarnation(replica.random()) };
    while replica.view().incarnation().is_none() {
        if leader.propose(init()).await.is_err() {
            sleep(RETRY_PAUSE).await;
        }
    }
    if is_new {
        // Raise the format now, so that a new cluster of new replicas has the newest from its first call.
        barrier::raise_format(replica, leader).await;
    }
    for grant in &replica.config.first_tokens {
        while replica.view().access_token(&grant.hash).is_none()
            && leader.propose(Command::SeedToken(grant.clone())).await.is_err()
        {
            sleep(RETRY_PAUSE).await;
        }
    }
}

pub(super) async fn expire(replica: &Replica, leader: &Leader) -> Infallible {
    let full = Ok(Reply::Count(limits::EXPIRED_AT_ONCE as u32));
    loop {
        sleep(INTERVAL).await;
        while replica.view().awaits_expiry(replica.now())
            && leader.propose(Command::Expire).await.is_ok_and(|outcome| outcome == full)
        {}
    }
}
