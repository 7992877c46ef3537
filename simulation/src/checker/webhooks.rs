//! Checks that a webhook gets every event, and those of one task in order.

use gateraft_statemachine::{ClusterEvent, ClusterEventKind};

use crate::world::World;

impl World {
    /// Checks an event that the webhook gets. `id` is the header `webhook-id`.
    pub fn saw_event_received(&mut self, id: &str) {
        let result = self.check_order(id);
        self.check(result);
    }

    pub(super) fn check_all_received(&self) -> Result<(), String> {
        let lost = self
            .events_for_webhook()
            .find(|event| !self.observed.received.contains(&event.id.number));
        lost.map_or(Ok(()), |event| Err(format!("the webhook has not got the event {}", event.id)))
    }

    fn check_order(&mut self, id: &str) -> Result<(), String> {
        let event = self.events_for_webhook().find(|event| event.id.to_string() == id);
        let event = event.ok_or(format!("the webhook gets {id}, which is not committed"))?.clone();
        let earlier = self.events_for_webhook().take_while(|other| other.id != event.id);
        let mut of_task = earlier.filter(|other| other.what.task() == event.what.task());
        require!(
            of_task.all(|other| self.observed.received.contains(&other.id.number)),
            "the webhook gets {id} before an earlier event of its task"
        );
        drop(of_task);
        if !self.observed.received.insert(event.id.number) {
            self.coverage.count("repeat: an event was sent again");
        }
        Ok(())
    }

    fn events_for_webhook(&self) -> impl Iterator<Item = &ClusterEvent> {
        let all = self.history.events.iter();
        all.skip_while(|event| !matches!(event.what, ClusterEventKind::WebhookSet(_)))
    }
}
