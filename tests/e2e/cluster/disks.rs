//! A disk that is full, files that are damaged, and files that only look so.

use std::fs;
use std::process::Command;

use crate::harness::*;

#[test]
fn a_replica_that_can_write_no_more_stops_and_the_others_go_on_until_it_is_back() {
    let mut cluster = Cluster::start(3);
    cluster.apply_shop("true", "true", "true");
    cluster.await_voters(&["n1", "n2", "n3"]);
    cluster.kill("n1");
    // A limit on the size of its files stands in for the disk. `tests/external/tools` fills a real one.
    let (serve, mut limited) = (cluster.serve("n1"), Command::new("sh"));
    limited
        .args(["-c", r#"trap '' XFSZ; ulimit -f 2000; exec "$@""#, "sh"])
        .arg(serve.get_program());
    limited.args(serve.get_args()).current_dir(cluster.path("")).env_clear();
    limited.env("HOME", cluster.path(""));
    cluster.processes.insert("n1".into(), Process::spawn(&mut limited, cluster.path("n1.log")));

    cluster.fill_disk_of("n1", "File too large");

    cluster.start_replica("n1");
    cluster.assert_consistent_with(20);
}

#[test]
fn a_damaged_file_stops_its_replica_and_an_empty_folder_brings_it_back() {
    let mut cluster = Cluster::start(3);
    cluster.apply_shop("true", "true", "true");
    cluster.run(&["token", "create", "ada", "--role", "operator", "--out", "keys/operator"]).ok();
    let flip_title = |bytes: &mut Vec<u8>| {
        let places: Vec<_> =
            (0..bytes.len()).filter(|at| bytes[*at..].starts_with(b"Add a thing")).collect();
        places.into_iter().for_each(|at| bytes[at] ^= 1);
    };
    type Damage<'a> = &'a dyn Fn(&mut Vec<u8>);
    let harms: [(&str, Damage); 4] = [
        ("log/db", &flip_title),
        ("log/db", &|bytes| bytes.truncate(300)),
        ("snapshot", &|bytes| bytes[100] ^= 1),
        ("snapshot", &|bytes| bytes.truncate(bytes.len() / 2)),
    ];
    for (number, (file, harm)) in harms.into_iter().enumerate() {
        until("a snapshot", || cluster.path("n2/snapshot").exists());
        cluster.submit(&format!("before-{number}"), &[]);
        cluster.await_voters(&["n1", "n2", "n3"]);
        cluster.kill("n2");
        let mut bytes = fs::read(cluster.path("n2").join(file)).unwrap();
        harm(&mut bytes);
        fs::write(cluster.path("n2").join(file), bytes).unwrap();

        cluster.start_replica("n2");

        let error = cluster.exit_error("n2");
        assert!(error.contains("damaged") && error.contains("move the folder away"), "{error}");
        cluster.submit(&format!("during-{number}"), &[]);
        fs::remove_dir_all(cluster.path("n2")).unwrap();
        cluster.start_replica("n2");
        cluster.assert_consistent_with(2 * number + 2);
    }
}

#[test]
fn what_an_interrupted_start_leaves_stops_neither_a_start_nor_a_recovery() {
    let mut cluster = Cluster::start(1);
    cluster.apply_shop("true", "true", "true");
    cluster.submit("t1", &[]);
    cluster.kill("n1");
    // `tests/external/sync_trace/interruptions` gets this file, and all others, by really interrupting a start.
    let draft = cluster.path("n1/log/snap.0000000000001000.generating");
    fs::write(&draft, "").unwrap();
    let mut recover = cluster.command(&["cluster", "recover", "n1", "--data-dir", "new"]);
    recover.args(["--name", "n1", "--advertise", &cluster.address("n1")]);

    assert!(Output::of(&mut recover).ok().contains("with 1 tasks"));

    fs::write(&draft, "").unwrap();
    cluster.start_replica("n1");
    assert_eq!(cluster.task_ids(), ["t1"]);
}

#[test]
fn certificates_that_were_left_empty_are_made_again() {
    let mut cluster = Cluster::prepare(1, LEASE);
    cluster.run(&["cluster", "credentials", "keys"]).ok();
    for file in ["keys/replica/ca.crt", "keys/replica/tls.crt"] {
        fs::write(cluster.path(file), "").unwrap();
    }

    cluster.run(&["cluster", "credentials", "keys"]).ok();

    cluster.start_replica("n1");
    assert_eq!(cluster.leader(), "n1");
}
