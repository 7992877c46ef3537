//! Runs many cases side by side. Each gets a process of its own, because tokio's task ids are
//! global and would carry one run's history into the next.

use std::collections::BTreeMap;
use std::ops::Range;
use std::process::{Command, ExitCode};
use std::sync::Mutex;
use std::time::Instant;

use crate::coverage::Coverage;
use crate::guards::WITHOUT_GUARD;
use crate::params::Case;
use crate::run::Report;
use crate::scenarios;

#[derive(clap::Args)]
pub struct Options {
    /// Run every scenario
    #[arg(long)]
    scenarios: bool,
    /// Run these random seeds
    #[arg(long, value_name = "FIRST..END", default_value = "0..0", value_parser = crate::parse_range)]
    seeds: Range<u64>,
    /// Run each case twice, and fail unless the traces are equal
    #[arg(long)]
    twice: bool,
    /// Fail if a row of the coverage table is zero
    #[arg(long)]
    full_coverage: bool,
}

/// The results of the cases that have ended.
#[derive(Default)]
struct Totals {
    passed: usize,
    /// The cases that failed, each with its violation.
    failures: Vec<(Case, String)>,
    simulated_ms: u64,
    longest_healing_ms: u64,
    coverage: Coverage,
}

pub fn run(options: &Options) -> ExitCode {
    if options.twice && !cfg!(tokio_unstable) {
        eprintln!("runs repeat only with `--cfg tokio_unstable`; unset RUSTFLAGS, or add it there");
        return ExitCode::FAILURE;
    }
    let started = Instant::now();
    let scenarios = scenarios::all().into_iter().filter(|_| options.scenarios).map(Case::Scenario);
    let cases = scenarios.chain(options.seeds.clone().map(Case::Seed));
    let results = in_parallel(cases, |case| (check(&case, options.twice), case));
    let mut totals = Totals { coverage: Coverage::required(), ..Totals::default() };
    results.into_iter().for_each(|(result, case)| totals.add(case, result));
    totals.print(options, started)
}

/// Does the work for each item, on every core, and returns the results in the items' order.
pub fn in_parallel<T, R: Send>(
    items: impl Iterator<Item = T> + Send,
    work: impl Fn(T) -> R + Sync,
) -> Vec<R> {
    let (items, results) = (Mutex::new(items.enumerate()), Mutex::new(BTreeMap::new()));
    let next = || items.lock().unwrap().next();
    std::thread::scope(|scope| {
        for _ in 0..std::thread::available_parallelism().map_or(1, usize::from) {
            scope.spawn(|| {
                while let Some((place, item)) = next() {
                    let result = work(item);
                    results.lock().unwrap().insert(place, result);
                }
            });
        }
    });
    results.into_inner().unwrap().into_values().collect()
}

fn check(case: &Case, twice: bool) -> Result<Report, String> {
    let report = run_in_process(case, None)?;
    if twice && run_in_process(case, None)?.trace != report.trace {
        return Err("two runs gave different traces".into());
    }
    Ok(report)
}

/// Runs the case, without the guard that is named.
pub fn run_in_process(case: &Case, without: Option<&str>) -> Result<Report, String> {
    let program = std::env::current_exe().map_err(|error| error.to_string())?;
    let mut command = Command::new(program);
    command.envs(without.map(|guard| (WITHOUT_GUARD, guard)));
    let output = command.args(["report", &case.to_string()]).env("RUST_BACKTRACE", "0").output();
    let output = output.map_err(|error| error.to_string())?;
    let crashed =
        |_| format!("{}: {}", output.status, String::from_utf8_lossy(&output.stderr).trim());
    let report: Report = serde_json::from_slice(&output.stdout).map_err(crashed)?;
    report.violation.clone().map_or(Ok(report), Err)
}

impl Totals {
    fn add(&mut self, case: Case, result: Result<Report, String>) {
        match result {
            Ok(report) => {
                self.passed += 1;
                self.simulated_ms += report.simulated_ms;
                self.longest_healing_ms = self.longest_healing_ms.max(report.healing_ms);
                self.coverage.add(report.coverage);
            }
            Err(violation) => self.failures.push((case, violation)),
        }
    }

    fn print(self, options: &Options, started: Instant) -> ExitCode {
        for (row, count) in self.coverage.rows() {
            println!("{count:8}  {row}");
        }
        println!(
            "\n{} simulated seconds in {:.0?}; the longest healing took {} s",
            self.simulated_ms / 1000,
            started.elapsed(),
            self.longest_healing_ms / 1000
        );
        for (case, violation) in &self.failures {
            println!("FAILED {case}: {violation}");
            println!("    cargo run --bin gateraft-simulation -- replay {case}");
        }
        let missed =
            self.coverage.rows().filter(|(_, count)| options.full_coverage && **count == 0);
        let missed = missed.inspect(|(row, _)| println!("NEVER REACHED {row}")).count();
        println!("simulation: {} passed, {} failed", self.passed, self.failures.len());
        if self.failures.is_empty() && missed == 0 && self.passed > 0 {
            ExitCode::SUCCESS
        } else {
            ExitCode::FAILURE
        }
    }
}
