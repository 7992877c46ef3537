//! What an operator, the calendar and a failing worker put in a fixture.

use std::fs;
use std::process::Command;
use std::time::UNIX_EPOCH;

use crate::harness::*;
use crate::stories::{apply, run};
use crate::testbed::Testbed;

const DAY_SECONDS: u64 = 24 * 60 * 60;

fn start_with_clock_offset(testbed: &mut Testbed, seconds: i64) {
    testbed.start_replica(&[
        ("LD_PRELOAD", "/usr/$LIB/faketime/libfaketimeMT.so.1"),
        ("FAKETIME", &format!("{seconds:+}")),
        ("FAKETIME_DONT_FAKE_MONOTONIC", "1"),
    ]);
}

/// Founds the cluster an hour ago, with a task that is cancelled then. Returns its project.
pub fn start_with_an_old_task(testbed: &mut Testbed) -> String {
    start_with_clock_offset(testbed, -3600);
    let project = apply(testbed, "old", "agent.run = 'shop-agent'");
    run(testbed, "task submit old --id expired --title Expired");
    run(testbed, "task cancel old expired");
    testbed.cluster.kill("n1");
    testbed.start_replica(&[]);
    project
}

pub fn expire_the_old_task(testbed: &Testbed) {
    run(testbed, "cluster set --retention 45m");
    until("the old task to expire, which needs libfaketime", || {
        testbed.cluster.json(&["task", "list", "old"])[0].is_null()
    });
    run(testbed, "cluster set --retention 120d");
}

pub fn add_webhooks(testbed: &Testbed) {
    let tracker =
        testbed.cluster.json(&["webhook", "set", "tracker", "http://hooks.invalid/tracker"]);
    fs::write(testbed.cluster.path("keys/webhook-secret"), text(&tracker["secret"])).unwrap();
    run(testbed, "webhook set chat http://hooks.invalid/chat --format slack");
}

/// Has the replica write a snapshot, and keeps it from finishing another.
pub fn take_last_snapshot(testbed: &Testbed) {
    // A replica writes a snapshot whenever a token changes.
    run(testbed, "token create last-in-snapshot --role viewer --out keys/viewer");
    until("the snapshot", || {
        let snapshot = fs::read(testbed.cluster.path("n1/snapshot")).unwrap();
        String::from_utf8_lossy(&snapshot).contains("last-in-snapshot")
    });
    // The next one starts in this file, and a pipe that nobody reads never opens.
    Output::of(Command::new("mkfifo").arg(testbed.cluster.path("n1/snapshot.new"))).ok();
}

pub fn add_and_remove_a_replica(testbed: &mut Testbed) {
    testbed.cluster.give_new_address("n2");
    testbed.spawn_replica("n2", &[]);
    testbed.cluster.await_voters(&["n1", "n2"]);
    run(testbed, "cluster transfer-leader n2");
    run(testbed, "cluster transfer-leader n1");
    run(testbed, "cluster remove n2");
    testbed.cluster.kill("n2");
}

pub fn change_tokens_and_settings(testbed: &mut Testbed) {
    for command in [
        "token create revoked --role operator --out keys/revoked",
        "token revoke revoked",
        "webhook set brief http://hooks.invalid/brief --project shop-1",
        "webhook remove brief",
        "cluster set --quota 2GiB",
        "cluster pause",
        "cluster resume",
        "cluster credentials keys --worker w3",
    ] {
        run(testbed, command);
    }
    // It reads its file of first tokens, which has the one of w3, when it starts.
    testbed.cluster.kill("n1");
    testbed.start_replica(&[]);
    until("the token of w3", || run(testbed, "token list").contains("w3"));
}

/// A task waits for the next day's budget, and then its worker restarts. Returns its project.
pub fn pass_midnight_and_lose_a_worker(testbed: &mut Testbed) -> String {
    let config = "daily_budget_usd = 0.1\nlabels = ['spare']\nagent.run = 'shop-agent'";
    let project = apply(testbed, "daily", config);
    let start_w2 = |testbed: &mut Testbed| testbed.start_worker("w2", "1", &["spare"]);
    start_w2(testbed);
    run(testbed, "task submit daily --id today --title Today");
    run(testbed, "task wait daily today --timeout 90s");
    run(testbed, "task submit daily --id rescued --title Tomorrow");

    let seconds_left = DAY_SECONDS - UNIX_EPOCH.elapsed().unwrap().as_secs() % DAY_SECONDS;
    testbed.cluster.kill("n1");
    // It starts before midnight, so that it notes the new day with a command of its own.
    start_with_clock_offset(testbed, seconds_left.cast_signed() - 8);
    until("the next day", || testbed.cluster.notes().contains(&"rescued".into()));

    testbed.cluster.kill("w2");
    start_w2(testbed);
    run(testbed, "task wait daily rescued --timeout 90s");
    run(testbed, "worker drain w2");
    assert_eq!(testbed.cluster.processes.remove("w2").unwrap().exit_code(), Some(0));
    start_w2(testbed);
    until("w2 to register", || {
        testbed.cluster.json(&["cluster", "status"])["workers"][1].is_object()
    });
    testbed.cluster.kill("w2");
    project
}
