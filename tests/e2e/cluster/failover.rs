//! What ends a leader's term, and what does not. With a time-out of 10 s, a follower waits 30 s or
//! more for a silent leader, so the logs show which way an election came about.

use rustix::process::Signal;

use crate::harness::*;

const STANDING: &str = "a quorum has lost the leader";

fn start() -> Cluster {
    let mut cluster = Cluster::prepare(3, ENDLESS_LEASE);
    for name in cluster.replicas() {
        cluster.start_replica_with(&name, &["--election-timeout", "10s"]);
    }
    cluster.await_voters(&["n1", "n2", "n3"]);
    cluster
}

#[test]
fn the_followers_act_on_a_killed_leaders_closed_connections_but_not_on_a_followers() {
    let mut cluster = start();
    let (leader, follower) = (cluster.leader(), cluster.follower());
    let term = cluster.json(&["cluster", "status"])["term"].as_u64().unwrap();
    cluster.kill(&follower);
    cluster.start_replica_with(&follower, &["--election-timeout", "10s"]);
    cluster.await_voters(&["n1", "n2", "n3"]);
    cluster.apply_shop("true", "true", "true");
    assert_eq!(cluster.json(&["cluster", "status"])["term"], term);

    cluster.kill(&leader);

    let successor = cluster.leader();
    assert!(cluster.processes[&successor].log().contains(STANDING));
    assert_eq!(cluster.json(&["cluster", "status"])["term"], term + 1);
}

#[test]
fn a_worker_and_a_watcher_leave_a_frozen_leader_and_no_step_runs_again() {
    let mut cluster = Cluster::start(3);
    cluster.start_worker("w1", 1);
    cluster.apply_shop("date > new", "hold qa", "true");
    cluster.submit("t1", &[]);
    cluster.spawn("wait", &["task", "wait", "shop", "t1"]);
    let leader = cluster.leader();

    cluster.processes[&leader].signal(Signal::STOP);
    cluster.release("qa");

    assert_eq!(cluster.processes.get_mut("wait").unwrap().exit_code(), Some(0));
    assert_eq!(items(&cluster.task("t1")["attempts"]).len(), 3);
}
