//! The answers to the newest client requests, so that a retry takes effect once.

use std::sync::Arc;

use imbl::{OrdMap, Vector};
use serde::{Deserialize, Serialize};

use crate::{Outcome, Rejection, RequestId, limits};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct RequestWindow {
    oldest_first: Vector<RequestId>,
    answers: OrdMap<RequestId, Arc<(String, Outcome)>>,
}

impl RequestWindow {
    pub fn recall(&self, id: &RequestId, subject: &str) -> Option<Outcome> {
        let (first_subject, outcome) = &**self.answers.get(id)?;
        Some(if first_subject == subject {
            outcome.clone()
        } else {
            Err(Rejection::RequestIdReused(id.clone()))
        })
    }

    /// Refusals are kept too: a delayed copy must not succeed after the client was told no.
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
