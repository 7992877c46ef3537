//! Checks that a step goes only to a worker that can do it.

use gateraft_statemachine::{StepKind, WorkerId};

use crate::world::World;

impl World {
    /// Whether the worker's process with this incarnation lacks a capability.
    pub(super) fn is_limited(&self, incarnation: u64) -> bool {
        self.observed.limited.contains(&incarnation)
    }

    /// Checks a worker that gets a lease. Format 1 has no place for what a worker lacks.
    pub(super) fn check_may_connect(&self, incarnation: u64) -> Result<(), String> {
        require!(
            self.history.barrier.is_some() || !self.is_limited(incarnation),
            "{} lacks a capability, and is connected before the barrier",
            self.current
        );
        Ok(())
    }

    /// Checks an assignment.
    pub(super) fn check_capabilities(
        &mut self,
        worker: &WorkerId,
        step: &StepKind,
    ) -> Result<(), String> {
        let needed = self.params.capabilities_for(step);
        let Some(lacked) = self.params.lacked.filter(|lacked| needed.contains(lacked)) else {
            return Ok(());
        };
        let is_limited = |worker: &WorkerId| self.is_limited(worker.incarnation.0);
        require!(!is_limited(worker), "{} gets {step}, and lacks {lacked}", worker.name);
        let state = self.history.state();
        if state.workers().any(|it| is_limited(&it.id) && state.free_slots(&it.id) > 0) {
            self.coverage.count("capability: a step passed over a free worker that lacked one");
        }
        Ok(())
    }
}
