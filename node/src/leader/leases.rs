//! Workers' leases, which tell the leader which workers have gone silent.
//!
//! Leases live only in the leader's memory, on its monotonic clock. Time in which the leader could
//! not have heard a worker does not count as silence.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use gateraft_guards::guard;
use gateraft_statemachine::WorkerId;
use tokio::time::Instant;

/// How many lease lengths a worker that owns no step may be silent before it is dropped from the state.
const LEASES_UNTIL_FORGOTTEN: u32 = 10;

pub(super) struct Leases {
    lease: Duration,
    tick: Duration,
    /// How long a deposed leader may still acknowledge heartbeats. A new lease starts only after this.
    overlap: Duration,
    last_tick: Instant,
    heard: BTreeMap<WorkerId, Instant>,
    /// The workers whose lease has run out.
    pub silent: BTreeSet<WorkerId>,
    /// The workers that have been silent for `LEASES_UNTIL_FORGOTTEN` leases.
    pub long_gone: BTreeSet<WorkerId>,
}

impl Leases {
    pub fn new(lease: Duration, interval: Duration, overlap: Duration, now: Instant) -> Self {
        Self {
            lease,
            // A pause of the leader shows as a late tick, so ticks must be well within a lease.
            tick: interval.min(lease / 4),
            overlap,
            last_tick: now,
            heard: BTreeMap::new(),
            silent: BTreeSet::new(),
            long_gone: BTreeSet::new(),
        }
    }

    pub fn next_tick(&self) -> Instant {
        self.last_tick + self.tick
    }

    pub fn heartbeat_interval(&self) -> Duration {
        (self.lease / 10).min(Duration::from_secs(1))
    }

    pub fn hear(&mut self, worker: &WorkerId, now: Instant) {
        self.heard.insert(worker.clone(), now);
        self.silent.remove(worker);
        self.long_gone.remove(worker);
    }

    /// Forgets all silence, so that every worker gets a full lease at the next tick.
    pub fn renew_all(&mut self) {
        self.heard.clear();
        self.silent.clear();
        self.long_gone.clear();
    }

    /// Works out anew which workers are silent. If the leader was paused, all leases start again.
    pub fn tick<'a>(&mut self, registered: impl Iterator<Item = &'a WorkerId>, now: Instant) {
        let was_paused = now > self.next_tick() + self.lease / 4;
        if was_paused && guard!("pause-renews-leases") {
            self.renew_all();
        }
        self.last_tick = now;
        let overlap = if guard!("leases-overlap") { self.overlap } else { Duration::ZERO };
        let fresh = if guard!("fresh-lease") { now + overlap } else { now - self.lease };
        let since = |worker: &WorkerId| (worker.clone(), *self.heard.get(worker).unwrap_or(&fresh));
        self.heard = registered.map(since).collect();
        let silent_for = |limit: Duration| {
            let over = self.heard.iter().filter(|(_, heard)| now.duration_since(**heard) >= limit);
            over.map(|(worker, _)| worker.clone()).collect()
        };
        self.silent = silent_for(self.lease);
        self.long_gone = silent_for(self.lease * LEASES_UNTIL_FORGOTTEN);
    }
}

#[cfg(test)]
mod tests {
    use gateraft_statemachine::Incarnation;

    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    /// Ticks at each of the given seconds, and returns the first at which the worker is silent.
    fn first_silence(heard_at: Option<u32>, ticks: impl Iterator<Item = u32>) -> Option<u32> {
        let worker = WorkerId { name: "w1".parse().unwrap(), incarnation: Incarnation(1) };
        let start = Instant::now();
        let mut leases = Leases::new(30 * SECOND, SECOND, 2 * SECOND, start);
        ticks.into_iter().find(|&second| {
            if heard_at == Some(second) {
                leases.hear(&worker, start + second * SECOND);
            }
            leases.tick([&worker].into_iter(), start + second * SECOND);
            leases.silent.contains(&worker)
        })
    }

    #[test]
    fn a_new_leader_gives_a_full_lease_past_the_old_leaders_last_word() {
        assert_eq!(first_silence(None, 0..100), Some(32));
    }

    #[test]
    fn a_lease_runs_from_the_last_heartbeat() {
        assert_eq!(first_silence(Some(20), 0..100), Some(50));
    }

    #[test]
    fn a_leader_that_was_paused_starts_every_lease_again() {
        assert_eq!(first_silence(Some(5), (0..10).chain(60..200)), Some(92));
    }
}
