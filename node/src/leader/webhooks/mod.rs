//! Sends the journal to webhooks. It runs beside the dispatcher and shares only committed state with
//! it, so a dead receiver holds up nothing else.
//!
//! A webhook's place moves only after a whole batch has arrived. The next leader sends again from there.

mod courier;
mod message;

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::time::Duration;

use futures::StreamExt;
use futures::future::join_all;
use gateraft_statemachine::{Command, Notice, State, WebhookName, WebhookTarget};
use tokio::time::sleep;

pub(crate) use self::courier::Http;
pub use self::courier::{Courier, Letter, Undelivered};
use crate::leader::Leader;
use crate::node::Node;

const BATCH: usize = 256;
const TASKS_AT_ONCE: usize = 8;
const FIRST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(5 * 60);
/// After a batch that was not full, so that a webhook adds few entries to the log.
const GATHERING: Duration = Duration::from_millis(250);

pub(crate) async fn run(node: &Node, leader: &Leader) -> Infallible {
    let targets = |state: &State| -> Vec<_> {
        let active = state.webhooks().filter(|_| !state.is_paused());
        active.map(|(name, webhook)| (name.clone(), webhook.target.clone())).collect()
    };
    let mut commits = node.state.clone();
    loop {
        let now = targets(&commits.borrow());
        leader.webhook_problems().clear();
        let senders = now.iter().map(|(name, target)| Sender { node, leader, name, target }.run());
        let sending = async {
            join_all(senders).await;
            std::future::pending().await
        };
        tokio::select! {
            biased;
            _ = commits.wait_for(|state| targets(state) != now) => {}
            never = sending => return never,
        }
    }
}

struct Sender<'a> {
    node: &'a Node,
    leader: &'a Leader,
    name: &'a WebhookName,
    target: &'a WebhookTarget,
}

impl Sender<'_> {
    async fn run(self) -> Infallible {
        let mut commits = self.node.state.clone();
        loop {
            commits.wait_for(|state| self.owed(state).next().is_some()).await.ok();
            let batch: Vec<_> = self.owed(&self.node.view()).take(BATCH).cloned().collect();
            let mut by_task: BTreeMap<_, Vec<&Notice>> = BTreeMap::new();
            for notice in batch.iter().filter(|notice| self.target.wants(&notice.what)) {
                by_task.entry(notice.what.task()).or_default().push(notice);
            }
            let lanes: Vec<_> =
                by_task.into_values().map(|notices| self.send_in_order(notices)).collect();
            futures::stream::iter(lanes).buffer_unordered(TASKS_AT_ONCE).count().await;
            self.leader.webhook_problems().remove(self.name);
            let up_to = batch.last().map_or(0, |notice| notice.id.number);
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

    fn owed<'s>(&self, state: &'s State) -> impl Iterator<Item = &'s Notice> + use<'s> {
        let own = state.webhooks().find(|(name, _)| *name == self.name);
        state.journal().after(own.map_or(u64::MAX, |(_, webhook)| webhook.delivered))
    }

    async fn send_in_order(&self, notices: Vec<&Notice>) {
        for notice in notices {
            let mut pause = FIRST_PAUSE;
            while let Err(Undelivered { cause, retry_after }) = self.send(notice).await {
                self.node.meters.webhook_failures.inc();
                if self.leader.webhook_problems().insert(self.name.clone(), cause.clone()).is_none()
                {
                    tracing::warn!(webhook = %self.name, "not delivered, and will be tried again: {cause}");
                }
                let jitter = pause * (self.node.random() % 25) as u32 / 100;
                sleep((pause + jitter).max(retry_after.unwrap_or_default()).min(LONGEST_PAUSE))
                    .await;
                pause = (pause * 2).min(LONGEST_PAUSE);
            }
        }
    }

    async fn send(&self, notice: &Notice) -> Result<(), Undelivered> {
        // A leader that has been cut off would go on repeating what its successor has sent.
        while !self.node.group.has_quorum(self.leader.term) {
            sleep(GATHERING).await;
        }
        let state = self.node.view();
        // It has been pushed out of the journal meanwhile, and is counted as missed.
        if notice.id.number <= state.journal().start().number {
            return Ok(());
        }
        let letter = message::letter(&state, self.target, notice, self.node.now());
        drop(state);
        self.node.courier.post(letter).await
    }
}
