//! What a connection remembers of its reads, so that they cost nothing of the rate limit.

use std::collections::BTreeMap;
use std::time::Duration;

use reqwest::Url;
use tokio::time::Instant;

use super::Answer;

/// The size at which all answers are dropped.
const MOST_BYTES: usize = 64 << 20;
const REFUSAL_LIFE: Duration = Duration::from_secs(10 * 60);

#[derive(Default)]
pub(super) struct Cache {
    /// The answers that have an `etag`.
    answers: BTreeMap<Url, Answer>,
    bytes: usize,
    /// When each of these reads was refused.
    refusals: BTreeMap<Url, Instant>,
}

impl Cache {
    pub fn get(&self, url: &Url) -> Option<Answer> {
        self.answers.get(url).cloned()
    }

    pub fn keep(&mut self, url: Url, answer: &Answer) {
        if answer.header("etag").is_empty() {
            return;
        }
        if self.bytes > MOST_BYTES {
            (self.answers, self.bytes) = Default::default();
        }
        let size = |answer: &Answer| 2048 + answer.body.len();
        self.bytes += size(answer);
        self.bytes -= self.answers.insert(url, answer.clone()).as_ref().map_or(0, size);
    }

    pub fn is_refused(&self, url: &Url) -> bool {
        self.refusals.get(url).is_some_and(|at| at.elapsed() < REFUSAL_LIFE)
    }

    pub fn note_refusal(&mut self, url: Url) {
        self.refusals.retain(|_, at| at.elapsed() < REFUSAL_LIFE);
        self.refusals.insert(url, Instant::now());
    }
}
