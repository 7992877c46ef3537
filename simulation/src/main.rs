//! Runs gateraft's production replicas, workers and client under seeded faults, and checks the run.
//! `docs/simulation.md` gives the method.

mod batch;
mod checker;
mod cluster;
mod coverage;
mod fakes;
mod faults;
mod guards;
mod params;
mod run;
mod scenarios;
mod timeline;
mod workload;
mod world;

use std::ops::Range;
use std::process::ExitCode;

use clap::Parser;

use crate::params::Case;

/// The allocator of `gateraft` itself, which is also the faster one.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Deterministic chaos simulation of gateraft.
#[derive(Parser)]
enum Cli {
    /// Run many cases, each in a process of its own, and print the coverage table
    Run(batch::Options),
    /// Run one case, and print its timeline
    Replay {
        /// A seed, or a scenario's name
        case: Case,
        /// Which of the programs' own logs to show, such as `info,openraft=debug`
        #[arg(long, default_value = timeline::DEFAULT_LOG)]
        log: String,
    },
    /// Take out each guard in turn, and fail unless its loss is caught
    Guards(guards::Options),
    /// List the scenarios
    Scenarios,
    /// Run one case, and print its report as JSON
    #[command(hide = true)]
    Report { case: Case },
}

fn main() -> ExitCode {
    match Cli::parse() {
        Cli::Run(options) => batch::run(&options),
        Cli::Guards(options) => guards::run(&options),
        Cli::Replay { case, log } => run::run_case(&case, &log, run::Output::Timeline),
        Cli::Report { case } => run::run_case(&case, timeline::DEFAULT_LOG, run::Output::Report),
        Cli::Scenarios => {
            scenarios::all().iter().for_each(|scenario| println!("{}", scenario.name));
            ExitCode::SUCCESS
        }
    }
}

fn parse_range(text: &str) -> Result<Range<u64>, String> {
    let ends = text.split_once("..").and_then(|(a, b)| a.parse().ok().zip(b.parse().ok()));
    ends.map(|(start, end)| start..end).ok_or("expected FIRST..END, such as 0..300".into())
}
