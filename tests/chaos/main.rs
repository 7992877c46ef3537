//! Real replicas and workers, with sled and git, under random SIGKILL and SIGSTOP.
//!
//! The seed decides the faults, but not their timing. `CHAOS_SEED` picks another seed. This is a
//! test program of its own, so that its load cannot delay the timers of other tests.

#[allow(dead_code, unused_imports)]
#[path = "../harness/mod.rs"]
mod harness;

use std::collections::BTreeSet;
use std::thread::{scope, sleep};
use std::time::{Duration, Instant};

use rand::prelude::*;
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::harness::*;

const TASKS: usize = 200;
const WORKERS: [&str; 3] = ["w1", "w2", "w3"];
/// The worker that gets no fault, so none of its steps may be rescued.
const STEADY_WORKER: &str = "w3";
const SLOTS: u32 = 2;
const FEWEST_FAULTS: usize = 5;
const MOST_FAULTS: usize = 100;
/// A lease so long that the steady worker keeps it on a loaded machine.
const LONG_LEASE: Duration = Duration::from_secs(5);
const TIME_LIMIT: Duration = Duration::from_secs(15 * 60);

/// Every task whose id ends in 0 fails qa once, and every one that ends in 5 fails secops once. A check
/// notes only a pass, since an attempt runs a failed check again.
const CONFIG: &str = r#"
    agent.parallel = 20
    agent.run = '''note "$GATERAFT_ATTEMPT agent"; echo try >> work; echo '{"cost_usd": 0.01}' > "$GATERAFT_REPORT"'''
    [[gate]]
    name = "qa"
    check = [{ name = "qa", run = 'sleep 0.2; case $GATERAFT_TASK$(grep -c . work) in *01) exit 1; esac; note "$GATERAFT_ATTEMPT $GATERAFT_COMMIT"' }]
    [[gate]]
    name = "secops"
    check = [{ name = "secops", run = 'case $GATERAFT_TASK$(grep -c . work) in *51) exit 1; esac; note "$GATERAFT_ATTEMPT $GATERAFT_COMMIT"' }]
"#;

#[test]
fn two_hundred_tasks_keep_the_promises_while_processes_are_killed_and_stopped() {
    let seed = std::env::var("CHAOS_SEED").map_or(1, |seed| seed.parse().unwrap());
    let mut rng = StdRng::seed_from_u64(seed);
    let mut cluster = Cluster::with_lease(3, LONG_LEASE);
    WORKERS.iter().for_each(|name| cluster.start_worker(name, SLOTS));
    cluster.apply("shop", CONFIG);
    let base = cluster.repo.tip("main");
    let submissions: Vec<_> = (0..TASKS)
        .map(|n| {
            cluster.command(&[
                "task",
                "submit",
                "shop",
                "--id",
                &format!("t{n}"),
                "--title",
                "Work",
            ])
        })
        .collect();
    let started = Instant::now();

    scope(|scope| {
        // Each task is submitted until that is acknowledged, and never after.
        let submitter = scope.spawn(|| {
            for mut submit in submissions {
                until("a submission to succeed", || Output::of(&mut submit).code == 0);
            }
        });
        let mut faults = 0;
        while faults < FEWEST_FAULTS || !submitter.is_finished() || open_tasks(&cluster) != Some(0)
        {
            assert!(started.elapsed() < TIME_LIMIT, "P2: tasks are stranded");
            if faults < MOST_FAULTS {
                inject_fault(&mut cluster, &mut rng, faults);
                faults += 1;
            }
            sleep(Duration::from_millis(rng.random_range(500..2_000)));
        }
        println!("seed {seed}: {faults} faults in {:.0?}", started.elapsed());
    });

    let notes: BTreeSet<String> = cluster.notes().into_iter().collect();
    assert_eq!(notes.len(), cluster.notes().len(), "P3: an attempt ran twice");
    let rescues: usize = (0..TASKS).map(|number| check_task(&cluster, number, &notes)).sum();
    println!("{rescues} steps were rescued");
    assert!(rescues > 0, "no fault met a running step, so the run shows little");
    assert_eq!(cluster.repo.tip("main"), base, "P8");
    assert_eq!(cluster.json(&["gate", "list", "shop"]), json!([]));
    until("every replica to catch up", || {
        items(&cluster.json(&["cluster", "status"])["members"])
            .all(|member| member["lag"] == 0 && member["reachable"] == true)
    });
}

fn open_tasks(cluster: &Cluster) -> Option<usize> {
    let tasks: Value =
        serde_json::from_str(&cluster.run(&["task", "list", "shop", "--json"]).stdout).ok()?;
    Some(
        items(&tasks)
            .filter(|task| task["status"] != "awaiting_user" && task["status"] != "blocked")
            .count(),
    )
}

/// Injects one fault. The kinds take turns, so that even a short run has each.
fn inject_fault(cluster: &mut Cluster, rng: &mut StdRng, number: usize) {
    let replica = if rng.random_bool(0.7) {
        cluster.leader()
    } else {
        cluster.replicas().choose(rng).unwrap().clone()
    };
    let worker = WORKERS[..2].choose(rng).unwrap().to_string();
    let brief = Duration::from_millis(rng.random_range(200..2_500));
    let (signal, victims, time) = match number % 5 {
        0 => (Signal::KILL, vec![replica], brief),
        1 => (Signal::KILL, vec![worker], brief),
        2 => (Signal::STOP, vec![replica], brief),
        3 => (Signal::STOP, vec![worker], LONG_LEASE + brief),
        _ => (Signal::KILL, cluster.replicas(), brief),
    };
    println!("{signal:?} to {victims:?} for {time:?}");
    victims.iter().for_each(|name| cluster.processes[name].signal(signal));
    sleep(time);
    for name in &victims {
        if signal == Signal::STOP {
            cluster.processes[name].signal(Signal::CONT);
            continue;
        }
        cluster.kill(name);
        if WORKERS.contains(&name.as_str()) {
            cluster.start_worker(name, SLOTS)
        } else {
            cluster.start_replica(name)
        }
    }
}

/// Checks the promises on one task, and returns how often it was rescued.
fn check_task(cluster: &Cluster, number: usize, notes: &BTreeSet<String>) -> usize {
    let id = format!("t{number}");
    let task = cluster.task(&id);
    let mut expected = match number % 10 {
        0 => vec!["qa changes_requested"],
        5 => vec!["qa approved", "secops changes_requested"],
        _ => vec![],
    };
    expected.extend(["qa approved", "secops approved"]);
    assert!(task["status"] == "awaiting_user" && verdicts(&task) == expected, "P1 to P3: {task:#}");

    let accepted: Vec<_> =
        items(&task["attempts"]).filter(|attempt| attempt["outcome"] == "accepted").collect();
    let (gates, agents): (Vec<&Value>, Vec<_>) =
        accepted.iter().partition(|a| a["step"].as_str().unwrap().starts_with("run_"));
    assert_eq!(
        (gates.len(), agents.len()),
        (expected.len(), 1 + usize::from(expected.len() > 2)),
        "P4: {task:#}"
    );
    let verdicts = task["verdicts"].as_array().unwrap();
    for (gate, verdict) in gates.iter().zip(verdicts).skip(gates.len() - 2) {
        let may_have_run = |attempt: &&Value| match verdict["checks"][0]["reused"] == true {
            true => attempt["step"] == gate["step"],
            false => attempt == gate,
        };
        let note = |attempt: &Value| format!("{} {}", attempt["attempt"], text(&task["commit"]));
        let mut attempts = items(&task["attempts"]).filter(may_have_run);
        assert!(attempts.any(|it| notes.contains(&note(it))), "P6: no check has passed: {task:#}");
    }
    assert_eq!(task["commit"], cluster.repo.tip(&format!("gateraft/{id}")), "P6");

    let superseded: Vec<_> =
        items(&task["attempts"]).filter(|attempt| attempt["outcome"] == "superseded").collect();
    assert!(superseded.iter().all(|attempt| attempt["worker"] != STEADY_WORKER), "P5: {task:#}");
    let keeps_ceilings =
        task["task_budget_micros"] == 5_000_000 && task["max_gate_corrections"] == 3;
    assert!(
        keeps_ceilings && task["spent_micros"].as_u64() >= Some(10_000 * agents.len() as u64),
        "P7: {task:#}"
    );
    superseded.len()
}
