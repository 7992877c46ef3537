//! Checks that only a finished task expires, not before its time, and not while another needs it.

use gateraft_statemachine::{State, TaskKey, Timestamp};

use super::History;
use crate::world::World;

/// The most that one entry ages the cluster, as the manual promises.
const LONGEST_STEP_MS: u64 = 3_600_000;
const USUAL_RETENTION_MS: u64 = 90 * 86_400_000;

impl History {
    /// Ages the cluster by the time from the last entry to this one.
    pub(super) fn grow_older(&mut self, now: Timestamp) {
        self.age += now.0.saturating_sub(self.state().now().0).min(LONGEST_STEP_MS);
    }

    pub(super) fn has_expired(&self, task: &TaskKey) -> bool {
        self.expired.contains_key(task)
    }

    fn may_expire(&self, task: &TaskKey) -> bool {
        let retention = self.retention_ms.unwrap_or(USUAL_RETENTION_MS);
        let mut unfinished = self.task_models.values().filter(|it| it.finished_at.is_none());
        self.task_models[task].finished_at.is_some_and(|then| self.age >= then + retention)
            && !unfinished.any(|other| other.after.contains(task))
    }
}

impl World {
    pub(super) fn model_expiry(&mut self, before: &State) -> Result<(), String> {
        for task in before.all_tasks() {
            let (key, has_expired) =
                (task.key.clone(), self.history.state().task(&task.key).is_err());
            require!(
                has_expired == self.history.may_expire(&key),
                "P1: {key} should expire: {}",
                !has_expired
            );
            if has_expired {
                self.coverage.count("expiry: a task expired");
                self.history.work_models.remove(&key);
                self.history.expired.insert(key, task);
            }
        }
        Ok(())
    }
}
