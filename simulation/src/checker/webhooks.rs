//! A webhook gets every event, and those of one task in order.

use gateraft_statemachine::{Happening, Notice};

use crate::world::World;

impl World {
    /// `id` is the header `webhook-id`.
    pub fn saw_event_received(&mut self, id: &str) {
        let verdict = self.check_order(id);
        self.judge(verdict);
    }

    pub(super) fn check_all_received(&self) -> Result<(), String> {
        let lost = self.owed().find(|notice| !self.sightings.received.contains(&notice.id.number));
        lost.map_or(Ok(()), |notice| {
            Err(format!("the webhook has not got the event {}", notice.id))
        })
    }

    fn check_order(&mut self, id: &str) -> Result<(), String> {
        let notice = self.owed().find(|notice| notice.id.to_string() == id);
        let notice =
            notice.ok_or(format!("the webhook gets {id}, which is not committed"))?.clone();
        let earlier = self.owed().take_while(|other| other.id != notice.id);
        let mut of_task = earlier.filter(|other| other.what.task() == notice.what.task());
        require!(
            of_task.all(|other| self.sightings.received.contains(&other.id.number)),
            "the webhook gets {id} before an earlier event of its task"
        );
        drop(of_task);
        if !self.sightings.received.insert(notice.id.number) {
            self.coverage.count("repeat: an event was sent again");
        }
        Ok(())
    }

    fn owed(&self) -> impl Iterator<Item = &Notice> {
        let all = self.history.state().journal().after(0);
        all.skip_while(|notice| !matches!(notice.what, Happening::WebhookSet(_)))
    }
}
