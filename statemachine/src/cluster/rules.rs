//! What concerns the whole cluster: its pause, its settings, expiry, and starting from a backup.

use gateraft_guards::guard;

use crate::{
    ClusterEventKind, Feature, Incarnation, Outcome, Phase, Reply, State, Timestamp, limits,
};

impl State {
    /// Turns a backup's state into that of a new cluster. No earlier attempt can report to it, and
    /// it is paused until a person resumes it.
    pub fn restore(&mut self, incarnation: Incarnation, now: Timestamp) {
        (self.incarnation, self.now, self.paused) =
            (Some(incarnation), now, guard!("restore-pauses"));
        self.add_to_journal(ClusterEventKind::Restored);
        for attempt_id in self
            .registry
            .keys()
            .copied()
            .filter(|_| guard!("restore-takes-steps-back"))
            .collect::<Vec<_>>()
        {
            self.hand_back(attempt_id).expect("the registry's attempts own their steps");
        }
        self.workers.clear();
        self.index.free.clear();
        self.follow_up();
    }

    pub(crate) fn set_cluster_paused(&mut self, paused: bool) -> Outcome {
        let changed = std::mem::replace(&mut self.paused, paused) != paused;
        if changed {
            self.add_to_journal(ClusterEventKind::ClusterPaused(paused));
        }
        Ok(Reply::Count(changed.into()))
    }

    pub(crate) fn configure(
        &mut self,
        retention_ms: Option<u64>,
        quota_bytes: Option<u64>,
    ) -> Outcome {
        let settings = &mut self.settings;
        settings.retention_ms = retention_ms.unwrap_or(settings.retention_ms);
        settings.quota_bytes = quota_bytes.unwrap_or(settings.quota_bytes);
        self.add_to_journal(ClusterEventKind::Configured(self.settings));
        Ok(Reply::Done)
    }

    /// Removes expired tasks and events, and replies with the number of tasks.
    pub(crate) fn expire(&mut self) -> Outcome {
        let keys: Vec<_> =
            self.expired_tasks(self.age).take(limits::EXPIRED_AT_ONCE).cloned().collect();
        for row in keys.iter().filter_map(|key| self.tasks.remove(key)).collect::<Vec<_>>() {
            let task = row.task();
            self.index.update_task(Some(&task), None);
            let refs = task.held_refs().len() + task.drafting_attempt().iter().count();
            self.project_mut(&task.key.project).releases += refs as u64;
            if task.phase == Phase::Done && self.has(Feature::LandedTasks) {
                self.landed.remember(&task);
            }
        }
        self.expire_doubtful_pushes();
        for _ in 0..self.expired_events(self.age).count() {
            self.drop_oldest_event();
        }
        Ok(Reply::Count(keys.len() as u32))
    }
}
