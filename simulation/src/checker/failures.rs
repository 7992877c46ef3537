//! Checks of the failures that a leader records for a worker. Only an attempt whose result was wrong
//! or lost may get one. That each such attempt does get one is part of [`super::liveness`].

use gateraft_statemachine::AttemptId;

use crate::fakes::Mistake;
use crate::world::World;

impl World {
    /// Notes that somebody is about to make this mistake with an attempt's result.
    pub fn saw_mistake(&mut self, attempt_id: AttemptId, mistake: Mistake) {
        self.log(format_args!("FAULT #{}: {mistake:?}", attempt_id.sequence));
        self.observed.mistakes.entry(attempt_id).or_insert(mistake);
    }

    /// Checks a failure that has ended an attempt.
    pub(super) fn check_failure(&mut self, attempt_id: AttemptId) -> Result<(), String> {
        if self.observed.failing.contains(&attempt_id) {
            return Ok(());
        }
        if let Some(mistake) = self.observed.mistakes.get(&attempt_id) {
            self.coverage.count(mistake.row());
            return Ok(());
        }
        let mut processes = self.observed.worker_processes.values();
        require!(
            !processes.any(|process| process.held.contains(&attempt_id)),
            "P5: #{} is failed while its worker runs it",
            attempt_id.sequence
        );
        Ok(())
    }
}
