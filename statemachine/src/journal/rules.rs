//! Setting webhooks, and noting what they have received.

use std::sync::Arc;

use crate::{
    Happening, Outcome, Rejection, Reply, State, Webhook, WebhookName, WebhookTarget, limits,
};

impl State {
    /// One that exists keeps its place, so that a mended address gets all that it is owed.
    pub(super) fn set_webhook(&mut self, name: WebhookName, target: Arc<WebhookTarget>) -> Outcome {
        target.project.as_ref().map(|project| self.project(project)).transpose()?;
        if let Some(webhook) = self.webhooks.get_mut(&name) {
            webhook.target = target;
        } else {
            Rejection::unless_room("webhooks", self.webhooks.len(), limits::WEBHOOKS)?;
            let delivered = self.journal.end().number;
            self.webhooks.insert(name.clone(), Webhook { target, delivered, missed: 0 });
        }
        self.announce(Happening::WebhookSet(name));
        Ok(Reply::Done)
    }

    pub(super) fn remove_webhook(&mut self, name: WebhookName) -> Outcome {
        self.webhooks.remove(&name).ok_or_else(|| Rejection::NoSuchWebhook(name.clone()))?;
        self.announce(Happening::WebhookRemoved(name));
        Ok(Reply::Done)
    }

    pub(super) fn note_delivery(&mut self, name: &WebhookName, up_to: u64) -> Outcome {
        let end = self.journal.end().number;
        let webhook =
            self.webhooks.get_mut(name).ok_or(Rejection::outdated("the webhook is gone"))?;
        webhook.delivered = webhook.delivered.max(up_to.min(end));
        Ok(Reply::Done)
    }
}
