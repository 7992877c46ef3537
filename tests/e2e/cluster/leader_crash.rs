//! The leader dies, and no step is lost or repeated.

use std::thread::sleep;

use serde_json::json;

use crate::harness::*;

/// Kills the leader while qa's verdict is committed and its next step is not assigned.
///
/// That state lasts because the only slot goes to another project, whose turn it is.
fn kill_between_verdict_and_dispatch(qa: &str, next_action: &str) -> Cluster {
    let mut cluster = Cluster::start(3);
    cluster.start_worker("w1", 1);
    cluster.apply_shop(
        "note agent; echo try >> work",
        &format!("test ! -e work && exit; note qa; hold qa; {qa}"),
        "note secops",
    );
    cluster.apply(
        "other",
        "gate = [{ name = 'qa', check = [{ name = 'slow', run = 'note other; hold other' }] }]",
    );
    cluster.submit("t1", &[]);
    cluster.await_notes(2);
    cluster.run(&["task", "submit", "other", "--title", "Take the slot", "--branch", "main"]).ok();
    cluster.release("qa");
    until("the other project's turn", || cluster.notes().contains(&"other".into()));
    let pending = |cluster: &Cluster| {
        let rows = cluster.json(&["gate", "list", "shop"]);
        json!(["task", "gate", "step", "next_action"].map(|field| &rows[0][field]))
    };
    assert_eq!(pending(&cluster), json!(["t1", "qa", "dispatch_pending", next_action]));

    cluster.kill_leader();

    assert_eq!(pending(&cluster), json!(["t1", "qa", "dispatch_pending", next_action]));
    assert_eq!(cluster.json(&["cluster", "status"])["gate_states"]["dispatch_pending"]["count"], 1);
    cluster.release("other");
    cluster
}

#[test]
fn run_secops_runs_once_after_a_crash_before_its_dispatch() {
    let cluster = kill_between_verdict_and_dispatch("true", "run_secops");
    assert_eq!(
        verdicts(&cluster.settles_at("t1", "awaiting_user")),
        ["qa approved", "secops approved"]
    );
    assert_eq!(cluster.notes(), ["agent", "qa", "other", "secops"]);
}

#[test]
fn correct_runs_once_after_a_crash_before_its_dispatch() {
    let cluster = kill_between_verdict_and_dispatch("test $(wc -l < work) = 2", "correct");
    let task = cluster.settles_at("t1", "awaiting_user");
    assert_eq!(verdicts(&task), ["qa changes_requested", "qa approved", "secops approved"]);
    assert_eq!(cluster.notes(), ["agent", "qa", "qa", "other", "agent", "qa", "secops"]);
}

#[test]
fn a_check_that_outlasts_the_leader_and_many_leases_is_not_restarted() {
    let mut cluster = Cluster::with_lease(3, LEASE);
    // The second worker is idle, so a wrongful rescue would have somewhere to go.
    cluster.start_worker("w1", 1);
    cluster.start_worker("w2", 1);
    cluster.apply_shop("touch work", "note qa; hold qa", "true");
    cluster.submit("t1", &[]);
    cluster.await_notes(1);
    until("the check's name to show", || {
        cluster.json(&["gate", "list", "shop"])[0]["subagent"] == "qa-check"
    });

    sleep(LEASE * 2);
    cluster.kill_leader();
    sleep(LEASE * 4);
    cluster.release("qa");

    let task = cluster.settles_at("t1", "awaiting_user");
    assert_eq!((cluster.notes().len(), items(&task["attempts"]).len()), (1, 3));
}

#[test]
fn a_result_is_held_while_the_whole_cluster_is_down() {
    let mut cluster = Cluster::with_lease(3, LEASE);
    cluster.start_worker("w1", 1);
    cluster.start_worker("w2", 1);
    cluster.apply_shop("touch work", "note started; hold qa; note finished", "true");
    cluster.submit("t1", &[]);
    cluster.await_notes(1);

    cluster.replicas().iter().for_each(|name| cluster.kill(name));
    cluster.release("qa");
    cluster.await_notes(2);
    sleep(LEASE * 2);
    cluster.replicas().iter().for_each(|name| cluster.start_replica(name));
    cluster.leader();

    assert_eq!(
        verdicts(&cluster.settles_at("t1", "awaiting_user")),
        ["qa approved", "secops approved"]
    );
    assert_eq!(cluster.notes(), ["started", "finished"]);
}
