//! The answers to the newest client requests, so that a retry takes effect once.

use std::sync::Arc;

use imbl::{OrdMap, Vector};
use serde::{Deserialize, Serialize};

use crate::{Outcome, Rejection, RequestId, limits};

/// The newest request ids, each with its request's subject and outcome.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct RequestWindow {
    oldest_first: Vector<RequestId>,
    answers: OrdMap<RequestId, Arc<(String, Outcome)>>,
}

impl RequestWindow {
    /// The outcome for a request whose id is known: the first one, or a refusal if the subject
    /// differs.
    pub fn recall(&self, id: &RequestId, subject: &str) -> Option<Outcome> {
        let (first_subject, outcome) = &**self.answers.get(id)?;
        Some(if first_subject == subject {
            outcome.clone()
        } else {
            Err(Rejection::RequestIdReused(id.clone()))
        })
    }

    /// Stores an outcome, and drops the oldest if the window is full. A refusal is stored too, so
    /// that a delayed copy of the request cannot succeed after the client was told no.
    pub fn remember(&mut self, id: RequestId, subject: String, outcome: Outcome) {
        if self.oldest_first.len() == limits::REQUEST_WINDOW
            && let Some(oldest) = self.oldest_first.pop_front()
        {
            self.answers.remove(&oldest);
        }
        self.oldest_first.push_back(id.clone());
        self.answers.insert(id, Arc::new((subject, outcome)));
    }
}
