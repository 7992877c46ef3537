//! Runs many cases side by side. Each gets a process of its own, because tokio's task ids are
//! global and would carry one run's history into the next.

use std::ops::Range;
use std::process::{Command, ExitCode};
use std::sync::Mutex;
use std::time::Instant;

use crate::coverage::Coverage;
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
    /// Start no further case after a failure
    #[arg(long)]
    fail_fast: bool,
}

/// The results of the cases that have ended.
#[derive(Default)]
struct Totals {
    passed: usize,
    /// The cases that failed, each with its place in the batch and its violation.
    failures: Vec<(usize, Case, String)>,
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
    let cases = Mutex::new(scenarios.chain(options.seeds.clone().map(Case::Seed)).enumerate());
    let totals = Mutex::new(Totals { coverage: Coverage::required(), ..Totals::default() });
    let next_case = || {
        let go_on = !options.fail_fast || totals.lock().unwrap().failures.is_empty();
        go_on.then(|| cases.lock().unwrap().next()).flatten()
    };
    std::thread::scope(|scope| {
        for _ in 0..std::thread::available_parallelism().map_or(1, usize::from) {
            scope.spawn(|| {
                while let Some((place, case)) = next_case() {
                    let result = check(&case, options.twice);
                    totals.lock().unwrap().add(place, case, result);
                }
            });
        }
    });
    totals.into_inner().unwrap().print(options, started)
}

fn check(case: &Case, twice: bool) -> Result<Report, String> {
    let report = run_in_process(case)?;
    if twice && run_in_process(case)?.trace != report.trace {
        return Err("two runs gave different traces".into());
    }
    Ok(report)
}

fn run_in_process(case: &Case) -> Result<Report, String> {
    let program = std::env::current_exe().map_err(|error| error.to_string())?;
    let mut command = Command::new(program);
    let output = command.args(["report", &case.to_string()]).env("RUST_BACKTRACE", "0").output();
    let output = output.map_err(|error| error.to_string())?;
    let crashed =
        |_| format!("{}: {}", output.status, String::from_utf8_lossy(&output.stderr).trim());
    let report: Report = serde_json::from_slice(&output.stdout).map_err(crashed)?;
    report.violation.clone().map_or(Ok(report), Err)
}

impl Totals {
    fn add(&mut self, place: usize, case: Case, result: Result<Report, String>) {
        match result {
            Ok(report) => {
                self.passed += 1;
                self.simulated_ms += report.simulated_ms;
                self.longest_healing_ms = self.longest_healing_ms.max(report.healing_ms);
                self.coverage.add(report.coverage);
            }
            Err(violation) => self.failures.push((place, case, violation)),
        }
    }

    fn print(mut self, options: &Options, started: Instant) -> ExitCode {
        for (row, count) in self.coverage.rows() {
            println!("{count:8}  {row}");
        }
        println!(
            "\n{} simulated seconds in {:.0?}; the longest healing took {} s",
            self.simulated_ms / 1000,
            started.elapsed(),
            self.longest_healing_ms / 1000
        );
        self.failures.sort_by_key(|(place, ..)| *place);
        for (_, case, violation) in &self.failures {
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
