//! Takes out each guard of `guards.toml` in turn, and requires that what the table names catches it.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::process::{Command, ExitCode};

use regex::Regex;
use serde::Deserialize;

use crate::batch::{in_parallel, run_in_process};
use crate::params::Case;

const TABLE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/guards.toml");
/// The variable that names the guard which a debug build is to do without.
pub const WITHOUT_GUARD: &str = "GATERAFT_WITHOUT_GUARD";

#[derive(clap::Args)]
pub struct Options {
    /// Only the guards with these names
    names: Vec<String>,
    /// Only those that the simulation must catch, or only those that a test must
    #[arg(long, value_parser = ["simulation", "tests"])]
    by: Option<String>,
    /// The most seeds to try for one guard
    #[arg(long, default_value_t = 1_000)]
    seeds: u64,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Guard {
    /// The promise that rests on it.
    keeps: String,
    does: String,
    caught: Catcher,
}

#[derive(Deserialize)]
#[serde(untagged, deny_unknown_fields)]
enum Catcher {
    /// This scenario, or else some seed, fails with a violation that matches the pattern.
    Simulation { violation: String, scenario: Option<String> },
    /// The test with this name fails, in this target of `cargo test`.
    Test { target: String, test: String },
    /// Nothing can, since another guard covers it. This says which, and why it stays.
    Nothing { redundant: String },
}

pub fn run(options: &Options) -> ExitCode {
    let table: BTreeMap<String, Guard> =
        toml::from_str(&fs::read_to_string(TABLE).expect("the table is there"))
            .expect("the table is valid");
    if let Some(unknown) = options.names.iter().find(|name| !table.contains_key(*name)) {
        eprintln!("guards.toml has no guard {unknown}");
        return ExitCode::FAILURE;
    }
    let is_meant = |(name, guard): &(&String, &Guard)| {
        let by = if matches!(guard.caught, Catcher::Test { .. }) { "tests" } else { "simulation" };
        (options.names.is_empty() || options.names.contains(name))
            && options.by.as_ref().is_none_or(|it| it == by)
    };
    let outcomes = in_parallel(table.iter().filter(is_meant), |(name, guard)| {
        let (outcome, detail) = match &guard.caught {
            Catcher::Nothing { redundant } => ("redundant", redundant.clone()),
            Catcher::Test { target, test } => judge(fails_test(name, target, test)),
            Catcher::Simulation { violation, scenario } => {
                judge(fails_case(name, violation, scenario.as_deref(), options.seeds))
            }
        };
        match outcome {
            "ESCAPED" => println!("{outcome} {name} ({}: {}): {detail}", guard.keeps, guard.does),
            _ => println!("{outcome} {name}: {detail}"),
        }
        outcome
    });
    let [caught, redundant, escaped] = ["caught", "redundant", "ESCAPED"]
        .map(|kind| outcomes.iter().filter(|it| **it == kind).count());
    println!("guards: {caught} caught, {redundant} redundant, {escaped} escaped");
    if escaped == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

fn judge(result: Result<String, String>) -> (&'static str, String) {
    result.map_or_else(|why| ("ESCAPED", why), |how| ("caught", how))
}

/// Looks for a case that fails as the table expects, and passes with the guard in its place.
fn fails_case(
    name: &str,
    pattern: &str,
    scenario: Option<&str>,
    seeds: u64,
) -> Result<String, String> {
    let expected = Regex::new(pattern).map_err(|error| error.to_string())?;
    let cases = match scenario {
        Some(scenario) => vec![scenario.parse()?],
        None => Vec::from_iter((0..seeds).map(Case::Seed)),
    };
    let mut others = BTreeSet::new();
    for case in cases {
        match run_in_process(&case, Some(name)) {
            Err(violation) if expected.is_match(&violation) => {
                run_in_process(&case, None)
                    .map_err(|it| format!("{case} fails with it too: {it}"))?;
                return Ok(format!("{case}: {violation}"));
            }
            Err(violation) => drop(others.insert(violation)),
            Ok(_) => {}
        }
    }
    Err(format!(
        "no case fails with {pattern:?}; other violations: {:?}",
        Vec::from_iter(others.iter().take(3))
    ))
}

/// That the test passes with the guard in its place is shown by the run of all tests.
fn fails_test(name: &str, target: &str, test: &str) -> Result<String, String> {
    let mut cargo = Command::new(env!("CARGO"));
    cargo
        .args(["test", "--locked", "--workspace"])
        .args(target.split(' '))
        .args(["--", "--exact", test]);
    let output = cargo.env(WITHOUT_GUARD, name).output().map_err(|error| error.to_string())?;
    let has_failed =
        String::from_utf8_lossy(&output.stdout).contains(&format!("test {test} ... FAILED"));
    if has_failed {
        Ok(test.into())
    } else {
        Err(format!("the test {test} passes, or is not there"))
    }
}
