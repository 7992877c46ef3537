//! The flags that shape the load of `gateraft bench`.

use std::time::Duration;

use clap::value_parser;

use crate::command_line::values::{DAY, duration_in};

#[derive(clap::Args)]
pub struct LoadArgs {
    /// How many tasks to measure
    #[arg(long, default_value_t = 30_000, value_parser = value_parser!(u64).range(1..))]
    pub tasks: u64,
    /// Go on past --tasks until this time is up
    #[arg(long, value_name = "TIME", value_parser = duration_in(Duration::ZERO..=DAY))]
    pub duration: Option<Duration>,
    /// How many tasks are between their submission and awaiting_user; 1 shows an idle cluster
    #[arg(long, default_value_t = 1_000, value_parser = value_parser!(u32).range(1..=500_000))]
    pub in_flight: u32,
    /// Submit no more tasks than this in a second
    #[arg(long, value_parser = value_parser!(u32).range(1..))]
    pub rate: Option<u32>,
    /// How many workers, each with a connection of its own
    #[arg(long, default_value_t = 8, value_parser = value_parser!(u32).range(1..=10_000))]
    pub workers: u32,
    /// How many steps each worker runs at a time
    #[arg(long, default_value_t = 128, value_parser = value_parser!(u32).range(1..=1_024))]
    pub slots: u32,
    /// The most tasks in one submission; above 1, those that are due together go as one import
    #[arg(long, default_value_t = 100, value_parser = value_parser!(u16).range(1..=250))]
    pub batch: u16,
    /// Mark each task done when it has passed, and have the cluster keep it for this long
    #[arg(long, value_name = "TIME", value_parser = duration_in(Duration::from_secs(1)..=DAY))]
    #[arg(conflicts_with = "existing")]
    pub retention: Option<Duration>,
    /// Measure the cluster at --endpoints, which must have no workers or projects; it keeps the tasks
    #[arg(long, conflicts_with = "dir")]
    pub existing: bool,
}
