//! Checks of the answers that clients get.

use gateraft_proto::v1::{Task, TaskRef};
use gateraft_statemachine::TaskKey;

use crate::world::World;

fn key_of(name: &TaskRef) -> Option<TaskKey> {
    Some(TaskKey { project: name.project.parse().ok()?, task: name.id.parse().ok()? })
}

impl World {
    pub fn saw_write_answered(&mut self, request_id: &str, was_accepted: bool) {
        let recorded = request_id.parse().ok().and_then(|id| self.history.requests.get(&id));
        if recorded.map(Result::is_ok) != Some(was_accepted) {
            self.fail(format!(
                "P1: {request_id} was answered with {was_accepted}, and the log has {recorded:?}"
            ));
        }
    }

    /// How many events the task has in the newest committed state.
    pub fn events_so_far(&self, name: &TaskRef) -> u64 {
        key_of(name)
            .and_then(|key| Some(self.history.task(&key).ok()?.last_event_number()))
            .unwrap_or(0)
    }

    /// Checks a read. `floor` is [`Self::events_so_far`] from before the read began.
    pub fn saw_read(&mut self, name: &TaskRef, floor: u64, task: Option<&Task>) {
        let result = self.check_read(name, floor, task);
        self.check(result);
    }

    fn check_read(
        &mut self,
        name: &TaskRef,
        floor: u64,
        task: Option<&Task>,
    ) -> Result<(), String> {
        if task.is_none() && key_of(name).is_some_and(|key| self.history.has_expired(&key)) {
            return Ok(());
        }
        let events = task.map_or(0, |task| task.events.len() as u64);
        self.timeline.add_to_hash([self.now, events]);
        require!(
            events >= floor,
            "a stale read: {name} shows {events} events, and had {floor} before"
        );
        require!(
            events <= self.events_so_far(name),
            "a read of {name} shows what is not committed"
        );
        let Some(task) = task else { return Ok(()) };
        let is_final = matches!(&*task.status, "done" | "cancelled");
        require!(
            is_final || task.waiting_for.is_some(),
            "P2: {name} does not say what it waits for"
        );
        if task.status == "awaiting_user" { self.check_passed(task.commit()) } else { Ok(()) }
    }
}
