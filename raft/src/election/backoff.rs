//! Holds a replica back from the next election while the last one may still succeed.
//!
//! An election takes three disk syncs, one after another. If those outlast the election time-out,
//! each election is cut short by the next, and no leader ever comes.

use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use tokio::time::Instant;

const SYNCS_IN_AN_ELECTION: u32 = 3;
const MOST_DOUBLINGS: u32 = 5;

/// What this replica remembers of its last election, to know how long to wait for the next.
#[derive(Clone, Default)]
pub(crate) struct Backoff(Arc<Mutex<Option<Undecided>>>);

/// The newest election that this replica has had a part in, until an entry of its term is committed.
#[derive(Clone, Copy)]
struct Undecided {
    term: u64,
    /// How many elections in a row have failed before it.
    failures: u32,
    voted: Instant,
    sync: Duration,
}

impl Backoff {
    /// Notes a vote that has just reached the disk, and how long that took.
    pub fn note_vote(&self, term: u64, sync: Duration) {
        let mut undecided = self.undecided();
        let failures = undecided.map_or(0, |last| last.failures + u32::from(term > last.term));
        *undecided = Some(Undecided { term, failures, voted: Instant::now(), sync });
    }

    pub fn note_commit(&self, term: u64) {
        self.undecided().take_if(|election| term >= election.term);
    }

    pub fn holds_back(&self, election_timeout: Duration) -> bool {
        self.undecided().is_some_and(|Undecided { failures, voted, sync, .. }| {
            let doubled = election_timeout * ((1 << failures.min(MOST_DOUBLINGS)) - 1);
            voted.elapsed() < doubled + sync * SYNCS_IN_AN_ELECTION
        })
    }

    fn undecided(&self) -> MutexGuard<'_, Option<Undecided>> {
        self.0.lock().expect("no holder of the election panics")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MS: Duration = Duration::from_millis(1);

    async fn held_ms(backoff: &Backoff) -> u32 {
        let mut waited = 0;
        while backoff.holds_back(100 * MS) {
            tokio::time::advance(MS).await;
            waited += 1;
        }
        waited
    }

    #[tokio::test(start_paused = true)]
    async fn the_wait_grows_with_each_failed_election_up_to_a_limit_and_ends_with_a_success() {
        let (backoff, mut waits) = (Backoff::default(), Vec::new());
        for term in [1, 1, 2, 3, 4, 5, 6, 7] {
            backoff.note_vote(term, 2 * MS);
            waits.push(held_ms(&backoff).await);
        }
        assert_eq!(waits, [6, 6, 106, 306, 706, 1506, 3106, 3106]);

        backoff.note_vote(8, MS);
        backoff.note_commit(7);
        assert!(backoff.holds_back(100 * MS));
        backoff.note_commit(8);
        assert!(!backoff.holds_back(100 * MS));
        backoff.note_vote(9, MS);
        assert_eq!(held_ms(&backoff).await, 3);
    }
}
