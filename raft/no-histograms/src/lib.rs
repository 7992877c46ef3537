//! As much of `base2histogram` as openraft needs to compile. It records nothing.
//!
//! That crate fills 29 MB of tables for its first histogram, which is more than all the rest of an
//! empty replica, and openraft cannot be told to do without. No decision of Raft's reads them.

use std::fmt;
use std::marker::PhantomData;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Histogram<T = ()>(PhantomData<T>);

impl<T> Histogram<T> {
    pub fn new() -> Self {
        Self(PhantomData)
    }

    pub fn record(&mut self, _: u64) {}

    pub fn record_n(&mut self, _: u64, _: u64) {}

    pub fn percentile_stats(&self) -> PercentileStats {
        PercentileStats::default()
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct PercentileStats {
    pub samples: u64,
    pub p0_1: u64,
    pub p1: u64,
    pub p5: u64,
    pub p10: u64,
    pub p50: u64,
    pub p90: u64,
    pub p99: u64,
    pub p99_9: u64,
}

impl fmt::Display for PercentileStats {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("not recorded")
    }
}

#[derive(Default)]
pub struct AsciiChart;

impl AsciiChart {
    pub fn new() -> Self {
        Self
    }

    pub fn add(self, _: &str, _: Histogram) -> Self {
        self
    }

    pub fn detailed(&self) -> PercentileStats {
        PercentileStats::default()
    }
}
