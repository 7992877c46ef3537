//! Sends the journal's events to webhooks. This runs beside the dispatcher and shares only
//! committed state with it, so a dead receiver holds up nothing else.
//!
//! A webhook's cursor moves only after a whole batch has been delivered. The next leader sends
//! again from that cursor.

mod http;
mod message;

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::time::Duration;

use futures::StreamExt;
use futures::future::join_all;
use gateraft_guards::planted;
use gateraft_statemachine::{ClusterEvent, Command, State, WebhookName, WebhookTarget};
use tokio::time::sleep;

pub(crate) use self::http::Http;
pub use self::http::{Undelivered, WebhookRequest, WebhookSender};
use crate::leader::Leader;
use crate::replica::Replica;

const BATCH: usize = 256;
const TASKS_AT_ONCE: usize = 8;
const FIRST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(5 * 60);
/// The pause after a batch that was not full. Events gather meanwhile, so that a webhook adds few
/// entries to the log.
const GATHERING: Duration = Duration::from_millis(250);

pub(super) async fn run(
    replica: &Replica,
    leader: &Leader,
    sender: &dyn WebhookSender,
) -> Infallible {
    let targets = |state: &State| -> Vec<_> {
        let active = state.webhooks().filter(|_| !state.is_paused());
        active.map(|(name, webhook)| (name.clone(), webhook.target.clone())).collect()
    };
    let mut commits = replica.state.clone();
    loop {
        let now = targets(&commits.borrow());
        leader.webhook_problems().clear();
        let deliveries = now
            .iter()
            .map(|(name, target)| Delivery { replica, leader, sender, name, target }.run());
        let sending = async {
            join_all(deliveries).await;
            std::future::pending().await
        };
        tokio::select! {
            biased;
            _ = commits.wait_for(|state| targets(state) != now) => {}
            never = sending => return never,
        }
    }
}

/// The delivery of the journal to one webhook.
struct Delivery<'a> {
    replica: &'a Replica,
    leader: &'a Leader,
    sender: &'a dyn WebhookSender,
    name: &'a WebhookName,
    target: &'a WebhookTarget,
}

impl Delivery<'_> {
    async fn run(self) -> Infallible {
        let mut commits = self.replica.state.clone();
        loop {
            commits.wait_for(|state| self.owed(state).next().is_some()).await.ok();
            let batch: Vec<_> = self.owed(&self.replica.view()).take(BATCH).cloned().collect();
            if planted!("deliver-then-note") {
                let up_to = batch.last().map_or(0, |event| event.id.number);
                self.leader
                    .propose(Command::NoteDelivery { webhook: self.name.clone(), up_to })
                    .await
                    .ok();
            }
            let mut by_task: BTreeMap<_, Vec<&ClusterEvent>> = BTreeMap::new();
            for event in batch.iter().filter(|event| self.target.wants(&event.what)) {
                by_task.entry(event.what.task()).or_default().push(event);
            }
            let lanes: Vec<_> =
                by_task.into_values().map(|events| self.send_in_order(events)).collect();
            futures::stream::iter(lanes).buffer_unordered(TASKS_AT_ONCE).count().await;
            self.leader.webhook_problems().remove(self.name);
            let up_to = batch.last().map_or(0, |event| event.id.number);
            while self
                .leader
                .propose(Command::NoteDelivery { webhook: self.name.clone(), up_to })
                .await
                .is_err()
            {
                sleep(GATHERING).await;
            }
            if batch.len() < BATCH {
                sleep(GATHERING).await;
            }
        }
    }

    fn owed<'s>(&self, state: &'s State) -> impl Iterator<Item = &'s ClusterEvent> + use<'s> {
        let own = state.webhooks().find(|(name, _)| *name == self.name);
        state.journal().after(own.map_or(u64::MAX, |(_, webhook)| webhook.delivered))
    }

    async fn send_in_order(&self, events: Vec<&ClusterEvent>) {
        for event in events {
            let mut pause = FIRST_PAUSE;
            while let Err(Undelivered { cause, retry_after }) = self.send(event).await {
                self.replica.counters.webhook_failures.inc();
                if self.leader.webhook_problems().insert(self.name.clone(), cause.clone()).is_none()
                {
                    tracing::warn!(webhook = %self.name, "not delivered, and will be tried again: {cause}");
                }
                let jitter = pause * (self.replica.random() % 25) as u32 / 100;
                sleep((pause + jitter).max(retry_after.unwrap_or_default()).min(LONGEST_PAUSE))
                    .await;
                pause = (pause * 2).min(LONGEST_PAUSE);
            }
        }
    }

    async fn send(&self, event: &ClusterEvent) -> Result<(), Undelivered> {
        // Wait for a quorum, or a leader that is cut off would go on repeating what its successor has sent.
        while !self.replica.group.has_quorum(self.leader.term) {
            sleep(GATHERING).await;
        }
        let state = self.replica.view();
        // Skip an event that the journal has dropped meanwhile. It is counted as missed.
        if event.id.number <= state.journal().start().number {
            return Ok(());
        }
        let request = message::request(&state, self.target, event, self.replica.now());
        drop(state);
        self.sender.post(request).await
    }
}
