//! Upgrades three replicas and two workers from the binary in `GATERAFT_RELEASE` to this build, one
//! at a time and under load. `.ci/upgrade` builds that binary and runs this.

#[allow(dead_code, unused_imports)]
#[path = "../../harness/mod.rs"]
mod harness;
mod load;
mod operator;

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::time::Instant;

use serde_json::Value;
use walkdir::WalkDir;

use crate::harness::*;
use crate::load::Load;
use crate::operator::{Build, Operator, REPLICAS, WORKERS};

const OLD_FORMAT: u32 = 1;
const NEW_FORMAT: u32 = 2;

/// Tasks with a step that runs from before the first restart until its worker is drained: the
/// agent's for `long-agent-*`, and qa's for `long-gate-*`.
const LONG_TASKS: [&str; 4] = ["long-agent-a", "long-agent-b", "long-gate-a", "long-gate-b"];

/// The project. Each run notes its task, its step and its attempt, but for a check's run on
/// the base. A task whose id ends in 0 or 5 fails qa once.
const CONFIG: &str = r#"
    agent.parallel = 8
    agent.run = '''
        note $GATERAFT_TASK agent $GATERAFT_ATTEMPT
        case $GATERAFT_TASK in long-agent-*) hold $GATERAFT_TASK; esac
        echo draft >> $GATERAFT_TASK
        echo '{"cost_usd": 0.01}' > "$GATERAFT_REPORT"'''
    [[gate]]
    name = "qa"
    [[gate.check]]
    name = "tests"
    run = '''
        test $GATERAFT_COMMIT != $GATERAFT_BASE_COMMIT || exit 0
        note $GATERAFT_TASK run_qa $GATERAFT_ATTEMPT
        case $GATERAFT_TASK in long-gate-*) hold $GATERAFT_TASK; esac
        sleep 0.2
        case $GATERAFT_TASK$(grep -c . $GATERAFT_TASK) in *[05]1) exit 1; esac'''
    [[gate]]
    name = "secops"
    [[gate.check]]
    name = "scan"
    run = '''
        test $GATERAFT_COMMIT != $GATERAFT_BASE_COMMIT || exit 0
        note $GATERAFT_TASK run_secops $GATERAFT_ATTEMPT'''
"#;

#[test]
fn a_cluster_under_load_is_upgraded_with_nothing_lost_and_no_step_restarted() {
    let mut operator = Operator::start();
    let base = operator.cluster.repo.tip("main");
    let load = operator.with(Build::Old, |cluster| {
        cluster.apply("shop", CONFIG);
        start_long_steps(cluster);
        Load::start(cluster)
    });
    load.await_progress();
    operator.with(Build::Old, |cluster| cluster.run(&["cluster", "backup", "backup"]).ok());

    upgrade_one_replica_and_roll_it_back(&mut operator, &load);
    upgrade_the_replicas(&mut operator, &load);
    assert_old_binary_leaves_the_folder_alone(&mut operator);
    assert_old_replica_cannot_join(&mut operator);
    load.await_progress();
    upgrade_the_workers(&mut operator, &load);

    let mut ids = load.stop();
    for id in LONG_TASKS {
        operator.cluster.settles_at(id, "awaiting_user");
        operator.cluster.merge(id, "done");
        ids.push(id.into());
    }
    operator.assert_replicas_agree_under("n1");
    assert_each_ran_and_landed_once(&operator.cluster, ids, &base);
    operator.with(Build::Old, assert_backup_restores);
}

/// Prints a line with the time since the first one.
fn log(line: &str) {
    static START: LazyLock<Instant> = LazyLock::new(Instant::now);
    println!("{:6.1} s  {line}", START.elapsed().as_secs_f32());
}

fn start_long_steps(cluster: &Cluster) {
    for id in LONG_TASKS {
        cluster.submit(id, &[]);
        let step = format!("{id} {}", if id.contains("agent") { "agent" } else { "run_qa" });
        until("the long step to start", || cluster.notes().iter().any(|it| it.starts_with(&step)));
    }
}

/// The old build must also read the log and a snapshot that the new one wrote as the leader.
fn upgrade_one_replica_and_roll_it_back(operator: &mut Operator, load: &Load) {
    operator.make_leader("n1");
    operator.restart_replica("n1", Build::New);
    for leader in ["n2", "n1"] {
        assert_mixed_cluster_works(operator, load, leader, &["n2", "n3"]);
    }
    operator.have_snapshot_written("n1", "by-the-new-build");
    load.await_progress();

    operator.restart_replica("n1", Build::Old);

    operator.make_leader("n1");
    load.await_progress();
    operator.assert_replicas_agree_under("n1");
    let status = operator.status();
    assert!(status["format"] == OLD_FORMAT && status["upgrade"].is_null(), "{status:#}");
}

fn upgrade_the_replicas(operator: &mut Operator, load: &Load) {
    for name in ["n1", "n2"] {
        operator.restart_replica(name, Build::New);
        load.await_progress();
    }
    for leader in ["n2", "n3"] {
        assert_mixed_cluster_works(operator, load, leader, &["n3"]);
    }

    operator.restart_replica("n3", Build::New);

    until("the new format to come into force", || operator.status()["format"] == NEW_FORMAT);
    log("the barrier is committed");
    assert_eq!(operator.status()["upgrade"], Value::Null);
    assert_eq!(operator.upgrade_warnings(), Vec::<Value>::new());
    load.await_progress();
    operator.assert_replicas_agree_under("n3");
}

fn assert_mixed_cluster_works(operator: &Operator, load: &Load, leader: &str, old: &[&str]) {
    operator.make_leader(leader);
    load.await_progress();
    operator.assert_replicas_agree_under(leader);
    operator.assert_upgrade_waits_for(old);
    log(&format!("{leader} leads, the replicas agree, and the upgrade waits for {old:?}"));
}

fn assert_old_binary_leaves_the_folder_alone(operator: &mut Operator) {
    for name in REPLICAS {
        operator.stop_replica(name);
        let before = files_in(&operator.cluster.path(name));

        operator.spawn_replica(name, Build::Old);

        let message = operator.cluster.exit_error(name);
        let is_clear = message.contains(&format!("format {NEW_FORMAT}"))
            && message.contains("run a newer gateraft");
        assert!(is_clear, "{message}");
        assert!(before == files_in(&operator.cluster.path(name)), "the folder of {name} changed");
        log(&format!("the old build changed no byte of {name}, and said: {message}"));
        operator.spawn_replica(name, Build::New);
        operator.await_ready(name);
    }
}

fn files_in(folder: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let entries = WalkDir::new(folder).into_iter().map(Result::unwrap);
    let files = entries.filter(|entry| entry.file_type().is_file());
    files.map(|file| (file.path().into(), fs::read(file.path()).unwrap())).collect()
}

fn assert_old_replica_cannot_join(operator: &mut Operator) {
    operator.cluster.give_new_address("n4");

    operator.with(Build::Old, |cluster| cluster.start_replica("n4"));

    until("the old replica to be told why it cannot join", || {
        operator.cluster.processes["n4"].log().contains(&format!("format {NEW_FORMAT}"))
    });
    let status = operator.status();
    assert!(items(&status["members"]).map(|member| &member["name"]).eq(REPLICAS), "{status:#}");
    operator.cluster.kill("n4");
}

/// The long steps are still the ones that the old leader assigned, so each drain must wait for some.
fn upgrade_the_workers(operator: &mut Operator, load: &Load) {
    let owners = LONG_TASKS.map(|id| {
        let task = operator.cluster.task(id);
        let attempt = items(&task["attempts"]).last().unwrap();
        assert_eq!(attempt["outcome"], "running", "{task:#}");
        (id, text(&attempt["worker"]).to_owned())
    });
    for name in WORKERS {
        log(&format!("draining {name}"));
        let held: Vec<_> = owners.iter().filter(|(_, owner)| owner == name).collect();
        let running = operator.cluster.json(&["worker", "drain", name])["running"].as_u64();
        assert!(!held.is_empty() && running >= Some(held.len() as u64), "{owners:?}");
        load.await_progress();
        held.iter().for_each(|(id, _)| operator.cluster.release(id));
        operator.await_exit(name);
        operator.start_worker(name, Build::New);
        load.await_progress();
    }
}

fn assert_each_ran_and_landed_once(cluster: &Cluster, mut ids: Vec<String>, base: &str) {
    ids.sort();
    assert_eq!(cluster.task_ids(), ids, "P1");
    let (mut runs, mut accepted, mut landed) = (cluster.notes(), Vec::new(), BTreeSet::new());
    for id in &ids {
        let task = cluster.task(id);
        let attempts =
            || items(&task["attempts"]).filter(|it| !text(&it["step"]).contains("candidate"));
        assert_eq!(task["status"], "done", "P2: {task:#}");
        // A candidate is dropped once a longer one has passed, so its check runs once or not at all.
        for attempt in items(&task["attempts"]) {
            assert_ne!(attempt["outcome"], "failed", "P5: {task:#}");
            if let Some(gate) = text(&attempt["step"]).strip_prefix("gate_candidate_") {
                let run = format!("{id} run_{gate} {}", attempt["attempt"]);
                accepted.extend(runs.contains(&run).then_some(run));
            }
        }
        assert!(attempts().all(|attempt| attempt["outcome"] == "accepted"), "P5: {task:#}");
        for attempt in attempts().filter(|attempt| attempt["step"] != "merge") {
            let step = text(&attempt["step"]);
            let step = if step.starts_with("run_") { step } else { "agent" };
            accepted.push(format!("{id} {step} {}", attempt["attempt"]));
        }
        let drafts = if id.ends_with(['0', '5']) { 2 } else { 1 };
        // A worker of this build runs a failed command once more. One of the release does not, and
        // its verdict lists no checks.
        if drafts == 2 && items(&task["verdicts"][0]["checks"]).next().is_some() {
            let failed = attempts().find(|attempt| attempt["step"] == "run_qa").unwrap();
            accepted.push(format!("{id} run_qa {}", failed["attempt"]));
        }
        let file = cluster.repo.git(&["show", &format!("main:{id}")]);
        assert_eq!(file.lines().count(), drafts, "P3: {task:#}");
        assert_eq!(task["spent_micros"], 10_000 * drafts, "P7: {task:#}");
        landed.insert(text(&task["merged_as"]).to_owned());
    }

    runs.sort();
    accepted.sort();
    assert_eq!(runs, accepted, "P5: the runs of agents and checks are not the accepted attempts");
    let commits = cluster.repo.git(&["rev-list", &format!("{base}..main")]);
    assert_eq!(BTreeSet::from_iter(commits.lines().map(String::from)), landed, "P8");
    assert_eq!(landed.len(), ids.len(), "two tasks name one commit");
    log(&format!("{} tasks landed once each, after {} runs", ids.len(), runs.len()));
}

/// The only way back after the barrier is the backup from before the upgrade.
fn assert_backup_restores(cluster: &mut Cluster) {
    cluster.processes.clear();
    fs::remove_dir_all(cluster.path("n1")).unwrap();

    cluster.create_from("restore", "backup").ok();
    cluster.start_replica("n1");

    let ids = cluster.task_ids();
    assert!(LONG_TASKS.iter().all(|id| ids.contains(&(*id).into())), "{ids:?}");
}
