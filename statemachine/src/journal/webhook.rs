//! A receiver of events, and how far it has got.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::{Happening, Invalid, ProjectId, State, WebhookName, limits};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Webhook {
    pub target: Arc<WebhookTarget>,
    /// It is owed no notice up to this number.
    pub delivered: u64,
    /// How many notices left the journal before it got them.
    pub missed: u64,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct WebhookTarget {
    pub url: String,
    /// The key of its signatures.
    pub secret: Vec<u8>,
    pub format: WebhookFormat,
    pub project: Option<ProjectId>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum WebhookFormat {
    /// Every event.
    Json,
    /// Those that need a person.
    Slack,
}

impl WebhookTarget {
    pub fn wants(&self, what: &Happening) -> bool {
        self.project.as_ref().is_none_or(|project| what.project() == Some(project))
            && (self.format == WebhookFormat::Json || what.needs_a_person())
    }

    pub(crate) fn validate(&self) -> Result<(), Invalid> {
        Invalid::unless_filled("url", &self.url, limits::REPO_BYTES)?;
        // Standard Webhooks sets these bounds.
        Invalid::unless_counted("secret", self.secret.len(), "bytes", 24..=64)
    }
}

impl State {
    pub fn webhooks(&self) -> impl Iterator<Item = (&WebhookName, &Webhook)> {
        self.webhooks.iter()
    }
}
