//! Checks of backups, and of a cluster that is made from one.

use gateraft_statemachine::{Command, Incarnation, State, WorkerId};

use super::agent_model::Transition;
use crate::world::World;

impl World {
    /// Checks a backup. `floor` is the last entry that was applied before it was asked for.
    pub fn saw_backup(&mut self, state: &State, floor: u64) {
        self.coverage.count("backup: one was taken");
        match self.history.index_of(state) {
            Some(index) if index >= floor => {}
            found => self.fail(format!("P1: a backup after entry {floor} holds entry {found:?}")),
        }
    }

    /// Follows the committed state into the new cluster that a restore has made from it.
    pub(super) fn model_restore(&mut self, restored: &State) -> Result<(), String> {
        self.coverage.count("backup: a cluster was restored from one");
        let before = self.history.begin_new_log(restored);
        self.observed.decisions.clear();
        for _ in 0..self.history.hand_back(|_| true) {
            self.coverage.count("backup: a restore took a step from its attempt");
        }
        self.model_ended_attempts();
        // To the other models, it is as if every worker had signed off.
        let name = "all".parse().expect("it is a name");
        let command = Command::SignOff { worker: WorkerId { name, incarnation: Incarnation(0) } };
        let transition =
            Transition { command: &command, at: restored.now(), before: &before, after: restored };
        self.check_agent_models(&transition)?;
        self.check_work_models(&transition)?;
        self.compare_task_models(0, &command)?;
        restored.check_invariants()
    }
}
