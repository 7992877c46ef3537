//! Linearizable reads. Those that wait together share one round of asking a quorum.

use std::convert::Infallible;

use gateraft_raft::Group;
use tokio::sync::watch;
use tokio::time::timeout;

use crate::node::CALL_TIMEOUT;

/// Rounds are counted from 1.
#[derive(Default)]
pub(crate) struct Rounds {
    wanted: watch::Sender<Wanted>,
    /// The last that has ended, and whether this replica was the leader in it.
    ended: watch::Sender<(u64, bool)>,
}

#[derive(Default)]
struct Wanted {
    begun: u64,
    another: bool,
}

impl Rounds {
    /// As [`Group::confirm_leadership`]. A round that has begun already could miss a write, so
    /// this waits for the next.
    pub async fn confirm_leadership(&self) -> bool {
        let mut next = 0;
        self.wanted.send_if_modified(|wanted| {
            next = wanted.begun + 1;
            !std::mem::replace(&mut wanted.another, true)
        });
        self.ended.subscribe().wait_for(|(last, _)| *last >= next).await.is_ok_and(|last| last.1)
    }

    pub async fn run(&self, group: &Group) -> Infallible {
        let mut wishes = self.wanted.subscribe();
        for round in 1.. {
            wishes.wait_for(|wanted| wanted.another).await.ok();
            self.wanted.send_replace(Wanted { begun: round, another: false });
            // A leader that is deposed meanwhile may wait for an entry that will never be applied.
            let confirmed = timeout(CALL_TIMEOUT, group.confirm_leadership()).await;
            self.ended.send_replace((round, confirmed == Ok(true)));
        }
        unreachable!("the rounds outlast any replica")
    }
}
