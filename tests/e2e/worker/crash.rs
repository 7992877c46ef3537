//! A worker dies, stalls or stops.

use rustix::process::Signal;
use serde_json::Value;

use crate::harness::*;

fn event_kinds(task: &Value) -> Vec<&str> {
    items(&task["events"]).map(|event| event["kind"].as_str().unwrap()).collect()
}

/// Returns the cluster once `w1` is in the middle of qa.
fn during_qa(mut cluster: Cluster) -> Cluster {
    cluster.start_worker("w1", 1);
    cluster.apply_shop(
        "echo done > work",
        r#"note "$GATERAFT_WORKER $(cat work)"; hold qa"#,
        "true",
    );
    cluster.submit("t1", &[]);
    cluster.await_notes(1);
    cluster
}

#[test]
fn another_worker_with_its_own_folder_restarts_the_gate_of_a_killed_one() {
    let mut cluster = during_qa(Cluster::with_lease(3, LEASE));
    cluster.kill("w1");
    std::fs::rename(cluster.path("w1"), cluster.path("lost")).unwrap();
    cluster.start_worker("w2", 1);

    assert_eq!(cluster.await_notes(2), ["w1 done", "w2 done"]);
    cluster.release("qa");

    let task = cluster.settles_at("t1", "awaiting_user");
    assert_eq!(verdicts(&task), ["qa approved", "secops approved"]);
    let logs = cluster.run(&["task", "logs", "shop", "t1"]);
    assert!(logs.stderr.contains("worker w1, which is not connected"), "{logs:?}");
    assert!(logs.ok().contains("run_qa on w2"));
}

#[test]
fn a_restarted_worker_gets_its_step_again_and_its_old_worktree_is_cleared() {
    let mut cluster = during_qa(Cluster::start(3));
    cluster.kill("w1");
    cluster.start_worker("w1", 1);

    assert_eq!(cluster.await_notes(2), ["w1 done", "w1 done"]);
    cluster.release("qa");

    let task = cluster.settles_at("t1", "awaiting_user");
    assert!(task["events"].to_string().contains("run_qa rescued from w1, which restarted"));
    until("the worktrees to go", || {
        std::fs::read_dir(cluster.path("w1/steps")).unwrap().count() == 0
    });
}

#[test]
fn a_worker_that_is_stopped_hands_its_step_back_without_a_rescue() {
    let mut cluster = during_qa(Cluster::start(3));
    cluster.processes["w1"].signal(Signal::TERM);
    assert_eq!(cluster.processes.get_mut("w1").unwrap().exit_code(), Some(0));

    let task = cluster.task("t1");
    assert_eq!(
        event_kinds(&task),
        ["submitted", "claimed", "assigned", "revised", "assigned", "handed_back"]
    );
    assert_eq!(task["waiting_for"], "a worker with a free slot, for the gate qa");
}

#[test]
fn a_worker_paused_past_its_lease_has_its_result_refused_and_moves_no_branch() {
    let mut cluster = Cluster::with_lease(3, LEASE);
    cluster.start_worker("w1", 1);
    cluster.apply_shop(
        "touch work",
        "true",
        r#"note "start $GATERAFT_WORKER"; hold "$GATERAFT_WORKER"; note end"#,
    );
    cluster.submit("t1", &[]);
    cluster.await_notes(1);

    cluster.processes["w1"].signal(Signal::STOP);
    cluster.start_worker("w2", 1);
    cluster.await_notes(2);
    // The paused worker's check passes, so it wakes up to an approval of the last gate.
    cluster.release("w1");
    assert_eq!(cluster.await_notes(3), ["start w1", "start w2", "end"]);
    cluster.processes["w1"].signal(Signal::CONT);

    // Its call and its new session race, and either tells it that it is superseded.
    let is_told = |log: String| log.contains("refused the result") || log.contains("was revoked");
    until("the refusal", || is_told(cluster.processes["w1"].log()));
    assert_eq!(
        (cluster.repo.tip("gateraft/t1"), verdicts(&cluster.task("t1"))),
        (String::new(), vec!["qa approved".into()])
    );

    cluster.release("w2");
    let task = cluster.settles_at("t1", "awaiting_user");
    assert_eq!(verdicts(&task), ["qa approved", "secops approved"]);
    assert_eq!(task["commit"], cluster.repo.tip("gateraft/t1"));
}

#[test]
fn a_second_worker_can_take_neither_the_name_nor_the_folder_of_a_live_one() {
    // With one replica there is no election, during which the live worker would not be connected.
    let mut cluster = during_qa(Cluster::start(1));
    cluster.run(&["worker", "--name", "w2", "--work-dir", "w1"]).refused_with("another worker");
    cluster.spawn("namesake", &["worker", "--name", "w1", "--work-dir", "w2"]);
    let namesake = cluster.processes.get_mut("namesake").unwrap();
    assert!(namesake.exit_code() == Some(1) && namesake.log().contains("its own --name"));
    assert_eq!(cluster.notes(), ["w1 done"]);
}

#[test]
fn a_stopped_commands_children_get_the_time_to_remove_their_locks() {
    let mut cluster = Cluster::small();
    cluster.apply_check("", r#"run = """(trap 'sleep 0.1; note cleaned; exit' TERM; note locked; hold never) > /dev/null 2>&1 & wait""" "#);
    cluster.submit("t1", &["--branch", "main"]);
    cluster.await_notes(1);

    cluster.kill("w1");

    assert_eq!(cluster.await_notes(2), ["locked", "cleaned"]);
}
