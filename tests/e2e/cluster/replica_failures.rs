//! Replicas die together, lose their quorum, or lose their disks.

use std::fs;
use std::time::Duration;

use serde_json::{Value, json};

use crate::harness::*;

fn members(cluster: &Cluster, field: &str) -> Vec<Value> {
    items(&cluster.json(&["cluster", "status"])["members"]).map(|m| m[field].clone()).collect()
}

#[test]
fn nothing_acknowledged_is_lost_when_every_replica_is_killed() {
    let mut cluster = Cluster::start(3);
    cluster.apply_shop("true", "true", "true");
    let prompt = "A long prompt. ".repeat(15_000);
    fs::write(cluster.path("prompt"), &prompt).unwrap();
    let mut acknowledged = Vec::new();

    for round in 0..3 {
        for number in 0..5 {
            acknowledged.push(format!("t{round}{number}"));
            cluster.submit(acknowledged.last().unwrap(), &["--prompt-file", "prompt"]);
        }
        cluster.replicas().iter().for_each(|name| cluster.kill(name));
        cluster.replicas().iter().for_each(|name| cluster.start_replica(name));
        cluster.leader();
        assert_eq!(cluster.task_ids(), acknowledged);
    }

    assert_eq!(cluster.task("t24")["prompt"], prompt);
    until("every replica to catch up", || members(&cluster, "lag") == [0, 0, 0]);
}

#[test]
fn without_a_quorum_a_write_says_so_and_status_still_answers() {
    // The replica that is left may be the leader or a follower, and they fail in different ways.
    for keep_leader in [true, false] {
        let mut cluster = Cluster::start(3);
        cluster.apply_shop("true", "true", "true");
        let leader = cluster.leader();
        let kept =
            cluster.replicas().into_iter().find(|name| (*name == leader) == keep_leader).unwrap();
        cluster.replicas().iter().filter(|name| **name != kept).for_each(|name| cluster.kill(name));

        let refused = cluster.run(&["task", "submit", "shop", "--title", "No luck"]);

        assert!(refused.stderr.contains("--id no-luck-"), "{refused:?}");
        refused.refused_with("no quorum");
        assert_eq!(cluster.json(&["cluster", "status"])["leader"], json!(null));
        assert_eq!(
            members(&cluster, "reachable"),
            cluster.replicas().iter().map(|name| *name == kept).collect::<Vec<_>>()
        );
    }
}

#[test]
fn a_wiped_replica_cannot_help_elect_a_leader_that_lacks_a_write_and_rejoins_by_itself() {
    let mut cluster = Cluster::start(3);
    cluster.apply_shop("true", "true", "true");
    until("n3 to be in the cluster", || members(&cluster, "lag") == [0, 0, 0]);
    cluster.kill("n3");
    cluster.leader();
    cluster.submit("only-on-n1-and-n2", &[]);

    // n1 is the one that forms clusters, so it is the more dangerous to wipe.
    cluster.kill("n1");
    cluster.kill("n2");
    fs::remove_dir_all(cluster.path("n1")).unwrap();
    cluster.start_replica("n1");
    cluster.start_replica("n3");

    until("the advice", || cluster.processes["n1"].log().contains("`gateraft cluster recover`"));
    for _ in 0..20 {
        assert_eq!(cluster.json(&["cluster", "status"])["leader"], json!(null));
        std::thread::sleep(Duration::from_millis(200));
    }

    cluster.start_replica("n2");
    cluster.leader();
    assert_eq!(cluster.task_ids(), ["only-on-n1-and-n2"]);
    cluster.await_voters(&["n1", "n2", "n3"]);
    cluster.run(&["cluster", "verify"]).ok();
}

#[test]
fn wrong_flags_are_refused_with_their_cause() {
    let mut cluster = Cluster::start(1);
    let serve = |cluster: &Cluster, flags: &[&str]| {
        cluster.run(&[&["serve", "--data-dir", "n1"], flags].concat())
    };
    let any_port = ["--listen", "127.0.0.1:0"];

    serve(&cluster, &[&["--name", "n1"], &any_port[..]].concat())
        .refused_with("another replica is using it");
    cluster.kill("n1");
    serve(&cluster, &[&["--name", "n2"], &any_port[..]].concat())
        .refused_with("belongs to the replica \"n1\"");
    serve(
        &cluster,
        &[&["--name", "n1", "--initial-cluster", "n2=localhost:1"], &any_port[..]].concat(),
    )
    .refused_with("does not name this replica");
    serve(&cluster, &["--name", "n1", "--listen", "0.0.0.0:0"]).refused_with("--insecure");
    assert_eq!(serve(&cluster, &["--name", "n1", "--listen", "nowhere"]).code, 2);
    cluster.run(&["task", "list", "shop"]).refused_with("no replica answers");
}

#[test]
fn an_empty_replica_holds_little_memory_of_its_own() {
    let cluster = Cluster::start(1);
    assert!(cluster.processes["n1"].memory_kib("RssAnon") < 20_000);
}
