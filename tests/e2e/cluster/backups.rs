//! Backups, a lost quorum, expiry, and what a later version has stored.

use std::fs;
use std::process::Command;

use gateraft_proto::peer;
use gateraft_raft::{Disk, Key, SledDisk, seal};
use prost::Message;

use crate::harness::*;

/// Kills every replica, and moves each folder to `old-NAME`.
fn lose_all_replicas(cluster: &mut Cluster) {
    for name in cluster.replicas() {
        cluster.processes.remove(&name);
        fs::rename(cluster.path(&name), cluster.path(format!("old-{name}"))).unwrap();
    }
}

#[test]
fn a_restored_cluster_refuses_old_attempts_and_waits_for_resume() {
    let mut cluster = Cluster::secured(3);
    cluster.start_worker("w1", 1);
    cluster.apply_shop("touch a", "note $GATERAFT_ATTEMPT; hold qa", "true");
    cluster.submit("t1", &[]);
    cluster.await_notes(1);
    cluster.run(&["cluster", "backup", "backup"]).ok();
    cluster.submit("too-late", &[]);
    lose_all_replicas(&mut cluster);
    cluster.release("qa");

    cluster.create_from("restore", "backup").ok();
    cluster.replicas().iter().for_each(|name| cluster.start_replica(name));
    cluster.await_voters(&["n1", "n2", "n3"]);
    until("the old verdict to be refused", || {
        cluster.processes["w1"].log().contains("refused the result")
    });

    let task = cluster.task("t1");
    assert!(
        text(&task["waiting_for"]).contains("cluster resume") && verdicts(&task).is_empty(),
        "{task:#}"
    );
    assert_eq!(cluster.task_ids(), ["t1"]);
    cluster.run(&["cluster", "resume"]).ok();
    assert_eq!(verdicts(&cluster.merge_when_ready("t1")), ["qa approved", "secops approved"]);
    assert_eq!(cluster.notes(), ["2", "3"]);
}

impl Cluster {
    fn merge_when_ready(&self, id: &str) -> serde_json::Value {
        self.settles_at(id, "awaiting_user");
        self.merge(id, "done")
    }
}

#[test]
fn one_surviving_folder_brings_back_every_acknowledged_write() {
    let mut cluster = Cluster::start(3);
    cluster.apply_shop("touch a", "true", "true");
    cluster.await_voters(&["n1", "n2", "n3"]);
    // With only two replicas up, each acknowledged write is on both.
    cluster.kill("n3");
    cluster.run(&["cluster", "transfer-leader", "n1"]).ok();
    ["t1", "t2"].iter().for_each(|id| cluster.submit(id, &[]));
    cluster.create_from("recover", "n2").refused_with("another replica is using it");
    lose_all_replicas(&mut cluster);

    cluster.create_from("recover", "old-n2").ok();
    cluster.start_replica("n1");

    assert_eq!(cluster.task_ids(), ["t1", "t2"]);
    cluster.run(&["cluster", "resume"]).ok();
    cluster.start_worker("w1", 1);
    cluster.merge_when_ready("t1");
}

#[test]
fn a_bad_backup_or_a_wrong_path_is_refused_and_nothing_is_lost() {
    let mut cluster = Cluster::start(1);
    for _ in 0..2 {
        cluster.run(&["cluster", "backup", "backup"]).ok();
    }
    cluster.run(&["cluster", "backup", "checkout/README"]).refused_with("is no backup");
    cluster.create_from("restore", "backup").refused_with("is not empty");
    lose_all_replicas(&mut cluster);
    let whole = fs::read(cluster.path("backup")).unwrap();
    let changed = |at: usize, byte| [&whole[..at], &[byte], &whole[at + 1..]].concat();
    let resealed = |mut file: Vec<u8>| seal(file.drain(..whole.len() - 8).collect());
    let mark = "gateraft backup, format 1\n".len();

    for (file, cause) in [
        (whole[..whole.len() - 1].to_vec(), "cut off or damaged"),
        (changed(60, !whole[60]), "cut off or damaged"),
        (Vec::new(), "not a gateraft backup"),
        (resealed(changed(mark - 2, b'9')), "run a newer gateraft"),
        (resealed(changed(mark + 1, 9)), "run a newer gateraft"),
    ] {
        fs::write(cluster.path("bad"), file).unwrap();
        cluster.create_from("restore", "bad").refused_with(cause);
    }
    cluster.create_from("recover", "checkout").refused_with("no replica's data folder");
    assert!(!cluster.path("n1").exists());

    // An older version must refuse a restored folder before it opens the log.
    cluster.create_from("restore", "backup").ok();
    let mark = fs::read_to_string(cluster.path("n1/format")).unwrap();
    assert_eq!(mark, "gateraft data folder, format 2\n");
}

#[test]
fn a_full_quota_refuses_new_tasks_until_finished_ones_expire() {
    let cluster = Cluster::small();
    cluster.apply_shop("hold agent; touch a", "true", "true");
    cluster.submit("t1", &[]);
    cluster.run(&["cluster", "set", "--quota", "500B"]).ok();

    cluster.run(&["task", "submit", "shop", "--title", "More"]).refused_with("quota");
    cluster.release("agent");
    cluster.merge_when_ready("t1");
    cluster.run(&["cluster", "set", "--retention", "1s"]).ok();

    until("the task to expire", || cluster.task_ids().is_empty());
    cluster.submit("t2", &[]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_replica_stops_at_an_entry_of_a_later_version_and_again_at_each_start() {
    let mut cluster = Cluster::start(1);
    cluster.apply_shop("true", "true", "true");
    cluster.kill("n1");
    let disk = SledDisk::open(&cluster.path("n1")).unwrap();
    let mut entry = peer::Entry::decode(disk.load().await.unwrap().pop_last().unwrap().1).unwrap();
    let (Some(id), Some(peer::entry::Payload::Data(data))) = (&mut entry.id, &mut entry.payload)
    else {
        panic!()
    };
    assert_eq!(data[..2], [0, 2]);
    (id.index, *data) = (id.index + 1, [&[0, 99], &data[2..]].concat().into());
    disk.commit([(Key::Entry(id.index), Some(entry.encode_to_vec().into()))].into()).await.unwrap();
    // A copy, since a process that another test is starting may hold this one's lock for a moment.
    Output::of(
        Command::new("sh").args(["-c", "mv n1 old && cp -R old n1"]).current_dir(cluster.path("")),
    )
    .ok();

    for _ in 0..2 {
        cluster.start_replica("n1");
        assert!(cluster.exit_error("n1").contains("has format 99"));
    }
}
