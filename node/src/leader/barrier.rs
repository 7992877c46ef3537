//! Commits the barrier to a newer format, once every member knows that format.

use std::convert::Infallible;
use std::time::Duration;

use gateraft_guards::guard;
use gateraft_statemachine::Command;
use tokio::time::sleep;

use super::Leader;
use crate::replica::Replica;

const INTERVAL: Duration = Duration::from_secs(1);

pub(super) async fn run(replica: &Replica, leader: &Leader) -> Infallible {
    loop {
        sleep(INTERVAL).await;
        raise_format(replica, leader).await;
    }
}

/// Tries once to commit the barrier. It does nothing while a member is older or cannot be reached.
pub(super) async fn raise_format(replica: &Replica, leader: &Leader) {
    if format_to_raise_to(replica).await.is_none() {
        return;
    }
    // Ask the members again with the membership locked, so that no older replica joins between their
    // answers and the barrier. The first round took no lock, as it may wait for a dead member.
    let _held = replica.group.hold_membership().await;
    let Some(to) = format_to_raise_to(replica).await else { return };
    probe!(replica, RaisingFormat { term: leader.term, to });
    if leader.propose(Command::RaiseFormat { to }).await.is_ok() {
        tracing::info!("every replica knows format {to}, so the cluster has that format now");
    }
}

/// The newest format that every member knows, learners too, if that is above the one in force.
async fn format_to_raise_to(replica: &Replica) -> Option<u16> {
    let in_force = replica.state.borrow().format();
    if in_force >= replica.config.knows_format {
        return None;
    }
    // `None` stands for a member that cannot be reached, and is less than any format.
    let formats = replica.group.members().await.into_iter().map(|member| member.format);
    let known =
        formats.filter(|format| format.is_some() || guard!("barrier-waits-for-all")).min()??;
    u16::try_from(known).ok().filter(|known| *known > in_force)
}
