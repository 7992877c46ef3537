//! Webhooks, and how far each has got in the journal.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::{ClusterEventKind, ProjectId, State, WebhookName};

/// A webhook's row.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Webhook {
    pub target: Arc<WebhookTarget>,
    /// The number of the last event that it no longer has to get.
    pub delivered: u64,
    /// How many events left the journal before it got them.
    pub missed: u64,
}

/// Where a webhook posts, and which events.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct WebhookTarget {
    pub url: String,
    /// The key with which its requests are signed.
    pub secret: Vec<u8>,
    pub format: WebhookFormat,
    /// The only project whose events it gets, if any.
    pub project: Option<ProjectId>,
}

/// The form of a webhook's messages, which also decides which events it gets.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum WebhookFormat {
    /// Every event, as JSON.
    Json,
    /// The events that need a person, as messages for Slack.
    Slack,
}

impl WebhookTarget {
    /// Whether the webhook gets this event.
    pub fn wants(&self, what: &ClusterEventKind) -> bool {
        self.project.as_ref().is_none_or(|project| what.project() == Some(project))
            && (self.format == WebhookFormat::Json || what.needs_a_person())
    }
}

impl State {
    pub fn webhooks(&self) -> impl Iterator<Item = (&WebhookName, &Webhook)> {
        self.webhooks.iter()
    }
}
