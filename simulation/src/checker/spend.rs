//! A second model of what a task's attempts count as. Since a run of unknown cost counts too, and
//! no paid step starts on a spent budget, no task can buy such runs without end.

use std::collections::{BTreeMap, BTreeSet};

use gateraft_statemachine::{AttemptId, Money};

use crate::world::World;

/// What a run of unknown cost counts as in a config that names no amount.
const ASSUMED_MICROS: u64 = 1_000_000;

/// The costs of one task's attempts.
#[derive(Default)]
pub(super) struct SpendModel {
    reported: BTreeMap<AttemptId, u64>,
    /// The attempts that may have run an agent, and have not given a final cost.
    open: BTreeSet<AttemptId>,
    settled: BTreeSet<AttemptId>,
    /// The open attempts that count as the assumed cost.
    assumed: BTreeSet<AttemptId>,
}

impl SpendModel {
    pub fn reported(&self, attempt_id: AttemptId) -> Option<u64> {
        self.reported.get(&attempt_id).copied()
    }

    pub fn spent(&self) -> Money {
        let shortfall =
            |id: &AttemptId| ASSUMED_MICROS.saturating_sub(self.reported(*id).unwrap_or(0));
        let assumed: u64 = self.assumed.iter().map(shortfall).sum();
        Money { micros: assumed + self.reported.values().sum::<u64>() }
    }

    pub fn start_dev_attempt(&mut self, attempt_id: AttemptId) {
        self.open.insert(attempt_id);
    }

    /// Takes a report, and returns whether it has replaced an assumed cost.
    pub fn report(&mut self, attempt_id: AttemptId, total: Money, partial: bool) -> bool {
        let cost = self.reported.entry(attempt_id).or_default();
        *cost = total.micros.max(*cost);
        if partial && !self.settled.contains(&attempt_id) {
            self.open.insert(attempt_id);
            return false;
        }
        self.settled.insert(attempt_id);
        self.open.remove(&attempt_id);
        self.assumed.remove(&attempt_id)
    }

    /// Counts an attempt that has ended as the assumed cost if it is open, and returns whether it is.
    pub fn assume(&mut self, attempt_id: AttemptId) -> bool {
        self.open.contains(&attempt_id) && self.assumed.insert(attempt_id)
    }
}

impl World {
    /// Notes that a run has ended without a cost, which its worker must now report as assumed.
    pub fn saw_run_of_unknown_cost(&mut self, attempt_id: AttemptId, spent_before: u64) {
        self.coverage.count("spend: a run had an unknown cost");
        self.observed.costs.insert(attempt_id, spent_before + ASSUMED_MICROS);
    }
}
