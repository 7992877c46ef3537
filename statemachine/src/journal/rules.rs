//! Setting webhooks, and noting what they have received.

use std::sync::Arc;

use crate::{
    ClusterEventKind, Counted, Outcome, Rejection, Reply, State, Webhook, WebhookName,
    WebhookTarget, limits,
};

impl State {
    /// Adds a webhook, or changes its target. One that exists keeps its place in the journal, so
    /// that a corrected URL gets the events that the old one missed.
    pub(crate) fn set_webhook(&mut self, name: WebhookName, target: Arc<WebhookTarget>) -> Outcome {
        target.project.as_ref().map(|project| self.project(project)).transpose()?;
        if let Some(webhook) = self.webhooks.get_mut(&name) {
            webhook.target = target;
        } else {
            Rejection::unless_room(Counted::Webhooks, self.webhooks.len(), limits::WEBHOOKS)?;
            let delivered = self.journal.end().number;
            self.webhooks.insert(name.clone(), Webhook { target, delivered, missed: 0 });
        }
        self.add_to_journal(ClusterEventKind::WebhookSet(name));
        Ok(Reply::Done)
    }

    pub(crate) fn remove_webhook(&mut self, name: WebhookName) -> Outcome {
        self.webhooks.remove(&name).ok_or_else(|| Rejection::NoSuchWebhook(name.clone()))?;
        self.add_to_journal(ClusterEventKind::WebhookRemoved(name));
        Ok(Reply::Done)
    }

    pub(crate) fn note_delivery(&mut self, name: &WebhookName, up_to: u64) -> Outcome {
        let end = self.journal.end().number;
        let webhook =
            self.webhooks.get_mut(name).ok_or(Rejection::outdated("the webhook is gone"))?;
        webhook.delivered = webhook.delivered.max(up_to.min(end));
        Ok(Reply::Done)
    }
}
