//! The metrics that are counted as things happen. All others are read from the state.

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};

pub(crate) struct Counters {
    pub elections: Counter,
    pub assignments: Counter,
    pub rescues: Counter,
    pub overloads: Counter,
    pub webhook_failures: Counter,
    pub write_seconds: Histogram,
}

impl Default for Counters {
    fn default() -> Self {
        let [elections, assignments, rescues, overloads, webhook_failures] = Default::default();
        let write_seconds = Histogram::new(exponential_buckets(0.0005, 2.0, 13));
        Self { elections, assignments, rescues, overloads, webhook_failures, write_seconds }
    }
}
