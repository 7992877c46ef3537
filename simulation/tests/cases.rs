//! Every scenario, and a few random seeds.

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
    assert!(passes(&["run", "--scenarios"]).contains("simulation: 130 passed, 0 failed"));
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
