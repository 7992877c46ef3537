//! What must come true once the faults have stopped.

use gateraft_statemachine::{Phase, TaskId};

use crate::world::World;

impl World {
    /// An error says what is still unsettled. It is a violation only if it lasts.
    pub fn check_settled(&self) -> Result<(), String> {
        let state = self.history.state();
        for task in state.all_tasks() {
            let waiting = state.waiting(&task);
            let is_open = |id: &TaskId| {
                state.all_tasks().any(|other| other.key.task == *id && other.phase != Phase::Done)
            };
            let is_released = task.phase == Phase::Backlog && !task.spec.after.iter().any(is_open);
            require!(!is_released, "P2: {} waits for tasks that are done", task.key);
            require!(
                task.step().is_none(),
                "P2: {} is {} and waits for {waiting}",
                task.key,
                task.status()
            );
        }
        require!(state.all_gate_states().next().is_none(), "gate_states is not empty");
        require!(state.registry().next().is_none(), "the gate registry is not empty");
        for (name, life) in &self.sightings.lives {
            require!(life.held.is_empty(), "{name} still holds {:?}", life.held);
            let is_connected =
                life.lease_from.is_some_and(|from| self.now < from + self.setup.lease);
            require!(is_connected, "{name} has no lease");
        }
        for (token, cost) in &self.sightings.costs {
            require!(
                self.history.cost(*token) == Some(*cost),
                "P7: the cost of #{} is lost",
                token.sequence
            );
        }
        for name in self.disks.keys() {
            let (applied, last) = (self.sightings.applied.get(name), self.history.last_index());
            require!(applied == Some(&last), "{name} has applied {applied:?} of {last} entries");
        }
        self.check_all_received()?;
        self.check_swept()
    }

    /// Each approved commit has passed every gate, and is what its branch holds. Each merge is real.
    pub fn check_branches(&self) -> Result<(), String> {
        let approved =
            self.history.state().all_tasks().filter(|t| t.is_mergeable() || t.merged_as.is_some());
        for task in approved {
            let commit =
                task.revision.as_ref().ok_or("an approved task has no commit")?.commit.to_string();
            self.check_passed(&commit)?;
            let tip = self.remote.refs.get(&task.key.task.branch());
            require!(
                tip == Some(&commit),
                "P6: {} is approved at {commit}, and its branch is at {tip:?}",
                task.key
            );
        }
        self.check_landings()
    }
}
