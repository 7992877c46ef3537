//! Checks of what must come true once the faults have stopped.

use gateraft_statemachine::StepState;

use crate::world::World;

impl World {
    /// Returns as an error what is still unsettled. That is a violation only if it lasts.
    pub fn check_settled(&self) -> Result<(), String> {
        let state = self.history.state();
        for task in state.all_tasks() {
            let waiting = state.wait_reason(&task);
            require!(
                task.step().is_none(),
                "P2: {} is {} and waits for {waiting}",
                task.key,
                task.status()
            );
        }
        self.check_waits_for_base()?;
        require!(state.all_gate_states().next().is_none(), "gate_states is not empty");
        require!(state.registry().next().is_none(), "the gate registry is not empty");
        for (name, process) in &self.observed.worker_processes {
            require!(process.held.is_empty(), "{name} still holds {:?}", process.held);
            let is_connected =
                process.lease_from.is_some_and(|from| self.now < from + self.params.lease);
            require!(is_connected, "{name} has no lease");
        }
        for (attempt_id, cost) in &self.observed.costs {
            require!(
                self.history.cost(*attempt_id) == Some(*cost)
                    || self.history.has_expired(&self.history.attempts[attempt_id].task),
                "P7: the cost of #{} is lost",
                attempt_id.sequence
            );
        }
        for name in self.disks.keys() {
            let (applied, last) = (self.observed.applied.get(name), self.history.last_index());
            require!(applied == Some(&last), "{name} has applied {applied:?} of {last} entries");
        }
        self.check_landings()?;
        self.check_forge_settled()?;
        self.check_upgraded()?;
        self.check_all_received()?;
        self.check_swept()
    }

    /// The longest time for which a step now waits before it asks the forge again.
    pub fn longest_postponement(&self) -> u64 {
        if !self.has_forge() {
            return 0;
        }
        let delays = self.history.state().all_tasks().filter_map(|task| match task.step()?.state {
            StepState::Delayed { delay_ms, .. } => Some(delay_ms),
            _ => None,
        });
        delays.max().unwrap_or(0)
    }

    /// Requires that each approved commit has passed every gate and is on its branch.
    pub fn check_branches(&self) -> Result<(), String> {
        let waiting = self.history.tasks().filter(|task| task.is_mergeable());
        for task in waiting.filter(|task| !self.observed.landed.contains_key(&task.key)) {
            let commit =
                task.revision.as_ref().ok_or("an approved task has no commit")?.commit.to_string();
            self.check_passed(&commit)?;
            let tip = self.remote.refs.get(&task.key.task.branch());
            // A landing that has failed leaves a pull request at its commit of the candidate.
            let is_offered = |tip: &String| {
                self.has_forge() && self.remote.change_of(tip) == self.remote.change_of(&commit)
            };
            require!(
                tip == Some(&commit) || tip.is_some_and(is_offered),
                "P6: {} is approved at {commit}, and its branch is at {tip:?}",
                task.key
            );
        }
        Ok(())
    }
}
