//! Every scenario, and a few random seeds.

use std::collections::BTreeSet;
use std::process::Command;

fn simulate(args: &[&str]) -> (bool, String) {
    let output =
        Command::new(env!("CARGO_BIN_EXE_gateraft-simulation")).args(args).output().unwrap();
    (output.status.success(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
}

#[track_caller]
fn passes(args: &[&str]) -> String {
    let (passed, output) = simulate(args);
    assert!(passed, "{output}");
    output
}

#[test]
fn every_scenario_reaches_its_point_and_runs_the_next_step_once() {
    let all = format!("simulation: {} passed, 0 failed", passes(&["scenarios"]).lines().count());
    assert!(passes(&["run", "--scenarios"]).contains(&all));
}

#[test]
fn a_few_random_seeds_keep_the_promises() {
    passes(&["run", "--seeds", "0..6"]);
}

#[test]
fn a_replay_prints_the_same_timeline_each_time() {
    let timeline = passes(&["replay", "6"]);
    assert!(timeline.contains("FAULT") && timeline.contains("verdict on"), "{timeline}");
    assert!(
        timeline == passes(&["replay", "6"]),
        "two replays differ; does RUSTFLAGS hide `--cfg tokio_unstable`?"
    );
}

#[test]
fn a_row_of_coverage_at_zero_fails_the_run() {
    let (passed, output) = simulate(&["run", "--seeds", "0..1", "--full-coverage"]);
    assert!(
        !passed && output.contains("NEVER REACHED") && output.contains("1 passed, 0 failed"),
        "{output}"
    );
}

#[test]
fn the_table_of_guards_lists_just_those_that_the_code_marks() {
    let mark = regex::Regex::new(r#"(?:guard|planted)!\("([^"]*)"\)"#).unwrap();
    let files =
        ["statemachine", "raft", "node", "proto", "worker"].map(|name| format!("../{name}/src"));
    let files = files.iter().flat_map(walkdir::WalkDir::new).flatten();
    let code =
        String::from_iter(files.filter_map(|file| std::fs::read_to_string(file.path()).ok()));
    let marked = BTreeSet::from_iter(mark.captures_iter(&code).map(|found| found[1].to_owned()));

    let table: toml::Table = include_str!("../guards.toml").parse().unwrap();

    assert_eq!(BTreeSet::from_iter(table.keys().cloned()), marked);
}

#[test]
fn a_guard_whose_loss_no_case_shows_fails_the_run() {
    passes(&["guards", "assignment-once"]);
    let (passed, output) = simulate(&["guards", "request-once", "--seeds", "0"]);
    assert!(!passed && output.contains("ESCAPED request-once"), "{output}");
}
