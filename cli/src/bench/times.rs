//! A set of measured times.

use std::fmt;
use std::time::Duration;

use hdrhistogram::Histogram;
use serde::{Serialize, Serializer};
use serde_json::json;

const QUANTILES: [(&str, f64); 4] = [("min", 0.0), ("median", 0.5), ("p99", 0.99), ("max", 1.0)];

/// A histogram of durations, in microseconds and to three significant digits.
pub struct Times(Histogram<u64>);

impl Default for Times {
    fn default() -> Self {
        Self(Histogram::new(3).expect("three digits are in its range"))
    }
}

impl Times {
    pub fn add(&mut self, time: Duration) {
        self.0.record(time.as_micros() as u64).expect("it grows as needed");
    }

    pub fn count(&self) -> u64 {
        self.0.len()
    }

    fn ms_at(&self, quantile: f64) -> f64 {
        self.0.value_at_quantile(quantile) as f64 / 1000.0
    }
}

impl fmt::Display for Times {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let each = QUANTILES.map(|(name, at)| format!("{name} {:.1} ms", self.ms_at(at)));
        match self.count() {
            0 => f.write_str("none"),
            count => write!(f, "{} (of {count})", each.join(", ")),
        }
    }
}

impl Serialize for Times {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut fields = json!({"count": self.count()});
        for (name, at) in QUANTILES {
            fields[format!("{name}_ms")] = json!((self.count() > 0).then(|| self.ms_at(at)));
        }
        fields.serialize(serializer)
    }
}
