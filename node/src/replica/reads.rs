//! Linearizable reads. Before a read, the leader asks a quorum whether it still leads. Reads that
//! wait at the same time share one round of asking.

use std::convert::Infallible;

use gateraft_guards::guard;
use gateraft_raft::Group;
use tokio::sync::watch;
use tokio::time::timeout;

use crate::replica::CALL_TIMEOUT;

/// The rounds in which a quorum is asked to confirm this replica's leadership, numbered from 1.
#[derive(Default)]
pub(crate) struct Rounds {
    wanted: watch::Sender<Wanted>,
    /// The number of the last round that has ended, and whether it confirmed this replica as leader.
    ended: watch::Sender<(u64, bool)>,
}

#[derive(Default)]
struct Wanted {
    begun: u64,
    another: bool,
}

impl Rounds {
    /// Does what [`Group::confirm_leadership`] does, in a shared round. It waits for the next
    /// round, because one that has already begun could miss a write.
    pub async fn confirm_leadership(&self) -> bool {
        let mut next = 0;
        self.wanted.send_if_modified(|wanted| {
            next = wanted.begun + u64::from(guard!("read-in-a-later-round"));
            !std::mem::replace(&mut wanted.another, true)
        });
        self.ended.subscribe().wait_for(|(last, _)| *last >= next).await.is_ok_and(|last| last.1)
    }

    /// Runs a round whenever a read waits for one.
    pub async fn run(&self, group: &Group) -> Infallible {
        let mut wishes = self.wanted.subscribe();
        for round in 1.. {
            wishes.wait_for(|wanted| wanted.another).await.ok();
            self.wanted.send_replace(Wanted { begun: round, another: false });
            // A leader that is deposed meanwhile may wait for an entry that will never be applied,
            // so the round has a time limit.
            let confirmed = timeout(CALL_TIMEOUT, group.confirm_leadership()).await;
            self.ended.send_replace((round, confirmed == Ok(true)));
        }
        unreachable!("the rounds outlast any replica")
    }
}
