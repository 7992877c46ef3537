//! Adding, moving, replacing and removing replicas.

use std::fs;
use std::process::Command;

use rustix::process::Signal;

use crate::harness::*;

fn join(cluster: &mut Cluster, name: &str) {
    cluster.give_new_address(name);
    cluster.start_replica(name);
}

#[test]
fn three_become_five_and_three_others_under_a_running_step() {
    let mut cluster = Cluster::secured(3);
    cluster.start_worker("w1", 1);
    cluster.apply_shop("touch a", "note qa; hold qa", "true");
    cluster.submit("t1", &[]);
    cluster.await_notes(1);

    ["n4", "n5"].iter().for_each(|name| join(&mut cluster, name));
    cluster.await_voters(&["n1", "n2", "n3", "n4", "n5"]);
    cluster.run(&["cluster", "transfer-leader", "n1"]).ok();
    for name in ["n1", "n2"] {
        cluster.run(&["cluster", "remove", name]).ok();
        assert!(cluster.exit_error(name).contains("was removed"));
    }
    cluster.start_replica("n2");
    assert!(cluster.exit_error("n2").contains("was removed"));
    cluster.await_voters(&["n3", "n4", "n5"]);
    cluster.run(&["cluster", "transfer-leader", "n5"]).ok();
    cluster.release("qa");

    // The worker knows only the first three addresses, so n3 passes its calls on.
    assert_eq!(
        verdicts(&cluster.settles_at("t1", "awaiting_user")),
        ["qa approved", "secops approved"]
    );
    assert_eq!(cluster.notes(), ["qa"]);
    assert_eq!(cluster.json(&["cluster", "verify"])["agree"], true);
}

#[test]
fn a_replica_joins_by_a_snapshot_of_over_20_mb() {
    let mut cluster = Cluster::start(1);
    cluster.apply_shop("true", "true", "true");
    fs::write(cluster.path("prompt"), "x".repeat(250_000)).unwrap();
    (0..90).for_each(|number| cluster.submit(&format!("t{number}"), &["--prompt-file", "prompt"]));
    // A restored replica has a snapshot and no log.
    cluster.run(&["cluster", "backup", "backup"]).ok();
    cluster.kill("n1");
    fs::remove_dir_all(cluster.path("n1")).unwrap();
    cluster.create_from("restore", "backup").ok();
    cluster.start_replica("n1");

    join(&mut cluster, "n2");

    cluster.await_voters(&["n1", "n2"]);
    assert!(fs::metadata(cluster.path("n2/snapshot")).unwrap().len() > 20_000_000);
    cluster.run(&["cluster", "verify"]).ok();
}

#[test]
fn a_change_that_would_lose_the_quorum_is_refused() {
    let mut cluster = Cluster::start(3);
    cluster.await_voters(&["n1", "n2", "n3"]);
    cluster.kill("n3");
    cluster.leader();

    for name in ["n1", "n2"] {
        cluster.run(&["cluster", "remove", name]).refused_with("would lose the quorum");
    }
    cluster.run(&["cluster", "transfer-leader", "n3"]).refused_with("can be reached");
    cluster.run(&["cluster", "remove", "n9"]).refused_with("no replica \"n9\"");
    cluster.run(&["cluster", "verify"]).stderr.find("not compared: n3").unwrap();
    ["n3", "n2"].iter().for_each(|name| drop(cluster.run(&["cluster", "remove", name]).ok()));
    cluster.run(&["cluster", "remove", "n1"]).refused_with("would lose the quorum");
}

#[test]
fn a_replica_moves_by_starting_at_its_new_address_even_if_the_quorum_needs_it() {
    let mut cluster = Cluster::start(3);
    cluster.await_voters(&["n1", "n2", "n3"]);
    ["n2", "n3"].iter().for_each(|name| cluster.kill(name));

    join(&mut cluster, "n2");

    let address =
        |cluster: &Cluster| cluster.json(&["cluster", "status"])["members"][1]["address"].clone();
    until("the cluster to know the address", || address(&cluster) == cluster.address("n2"));
    cluster.apply_shop("true", "true", "true");
    cluster.start_replica("n3");
    cluster.await_voters(&["n1", "n2", "n3"]);
}

#[test]
fn an_empty_folder_at_a_new_address_waits_and_prints_the_command_that_lets_it_in() {
    let mut cluster = Cluster::start(3);
    cluster.await_voters(&["n1", "n2", "n3"]);
    cluster.kill("n3");
    fs::remove_dir_all(cluster.path("n3")).unwrap();

    join(&mut cluster, "n3");

    until("the advice", || cluster.processes["n3"].log().contains("`gateraft cluster remove n3`"));
    cluster.run(&["cluster", "remove", "n3"]).ok();
    cluster.await_voters(&["n1", "n2", "n3"]);
}

#[test]
fn a_replica_of_another_cluster_is_turned_away() {
    let (mut cluster, mut other) = (Cluster::start(1), Cluster::start(2));
    other.await_voters(&["n1", "n2"]);
    other.kill("n2");
    fs::rename(other.path("n2"), cluster.path("n2")).unwrap();

    join(&mut cluster, "n2");

    assert!(cluster.exit_error("n2").contains("of another cluster"));
    cluster.await_voters(&["n1"]);
}

#[test]
fn sigterm_hands_leadership_over_before_the_process_ends() {
    let mut cluster = Cluster::prepare(3, LEASE);
    // Without a hand-over, no follower would start an election for twice this long.
    cluster
        .replicas()
        .iter()
        .for_each(|name| cluster.start_replica_with(name, &["--election-timeout", "5s"]));
    cluster.await_voters(&["n1", "n2", "n3"]);
    let old = cluster.leader();

    cluster.processes[&old].signal(Signal::TERM);

    assert_eq!(cluster.processes.get_mut(&old).unwrap().exit_code(), Some(0));
    let log = cluster.processes[&old].log();
    assert!(
        log.contains("handing leadership over") && !log.contains("without a successor"),
        "{log}"
    );
    assert_ne!(cluster.leader(), old);
}

#[test]
fn a_wiped_first_member_whose_flags_name_nobody_else_rejoins_and_forms_no_second_cluster() {
    let mut cluster = Cluster::start(1);
    cluster.apply_shop("true", "true", "true");
    ["n2", "n3"].iter().for_each(|name| join(&mut cluster, name));
    cluster.await_voters(&["n1", "n2", "n3"]);
    cluster.kill("n1");
    fs::remove_dir_all(cluster.path("n1")).unwrap();

    // It listens for a leader for three election time-outs, which must be enough on a loaded
    // machine.
    cluster.start_replica_with("n1", &["--election-timeout", "10s"]);

    cluster.await_voters(&["n1", "n2", "n3"]);
    cluster.run(&["task", "list", "shop", "--endpoints", &cluster.address("n1")]).ok();
}

#[test]
fn a_copy_of_a_running_replicas_folder_is_refused() {
    let mut cluster = Cluster::start(3);
    cluster.await_voters(&["n1", "n2", "n3"]);
    cluster.kill("n3");
    Output::of(Command::new("cp").args(["-R", "n3", "copy"]).current_dir(cluster.path(""))).ok();
    cluster.start_replica("n3");
    cluster.await_voters(&["n1", "n2", "n3"]);
    let (port, join) = (Port::claim(), cluster.address("n1"));

    cluster.spawn(
        "copy",
        &[
            "serve",
            "--name",
            "n3",
            "--data-dir",
            "copy",
            "--listen",
            &port.address,
            "--join",
            &join,
        ],
    );

    assert!(cluster.exit_error("copy").contains("a copy of its data folder runs"));
    assert_eq!(
        cluster.json(&["cluster", "status"])["members"][2]["address"],
        cluster.address("n3")
    );
}

#[test]
fn a_mistyped_address_is_not_taken() {
    let mut cluster = Cluster::start(3);
    cluster.await_voters(&["n1", "n2", "n3"]);
    cluster.kill("n3");
    cluster.leader();
    let (wrong, right) = (Port::claim(), cluster.address("n3"));

    cluster.spawn(
        "n3",
        &[
            "serve",
            "--name",
            "n3",
            "--data-dir",
            "n3",
            "--listen",
            &right,
            "--advertise",
            &wrong.address,
        ],
    );

    until("the advice", || cluster.processes["n3"].log().contains("check --advertise"));
    cluster.await_voters(&["n1", "n2", "n3"]);
    assert_eq!(cluster.json(&["cluster", "status"])["members"][2]["address"], right);
}
