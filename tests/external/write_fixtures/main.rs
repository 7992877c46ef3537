//! Has the binary in `GATERAFT_RELEASE` write a fixture into the new folder `GATERAFT_FIXTURE`.
//! `tests/fixtures/README.md` says what is in one.

#[allow(dead_code, unused_imports)]
#[path = "../../harness/mod.rs"]
mod harness;
mod operations;
mod stories;
#[path = "../../e2e/upgrade/testbed.rs"]
mod testbed;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use serde_json::{Value, json};

use crate::harness::*;
use crate::testbed::Testbed;

/// A short lease, since a worker is forgotten only after ten of them.
const LEASE: Duration = Duration::from_secs(5);

#[test]
fn the_release_writes_a_fixture() {
    let fixture = std::env::var("GATERAFT_FIXTURE");
    let fixture = PathBuf::from(fixture.expect("GATERAFT_FIXTURE must name a new folder"));
    assert!(!fixture.exists(), "{} exists, and a fixture never changes", fixture.display());
    let mut cluster = Cluster::prepare(1, LEASE);
    cluster.use_release();
    cluster.run(&["cluster", "credentials", "keys", "--worker", "w1,w2"]).ok();
    let mut testbed = Testbed::new(cluster, stories::TROUBLE);
    let mut projects = vec![operations::start_with_an_old_task(&mut testbed)];
    testbed.start_worker("w1", "32", &[]);

    operations::add_webhooks(&testbed);
    projects.extend(stories::run_all(&testbed, 1));
    operations::take_last_snapshot(&testbed);
    operations::expire_the_old_task(&testbed);
    operations::add_and_remove_a_replica(&mut testbed);
    operations::change_tokens_and_settings(&mut testbed);
    projects.push(operations::pass_midnight_and_lose_a_worker(&mut testbed));
    testbed.receiver.is_down.store(true, SeqCst);
    projects.extend(stories::run_all(&testbed, 2));
    until("w2 to be forgotten", || {
        testbed.cluster.json(&["cluster", "status"])["workers"][1].is_null()
    });
    stories::stop_worker_during_rate_limits(&mut testbed);

    testbed.cluster.run(&["cluster", "backup", "backup"]).ok();
    let (shown, journal) = (shown(&testbed.cluster, &projects), testbed.journal());
    testbed.cluster.kill("n1");
    fs::remove_file(testbed.cluster.path("n1/snapshot.new")).unwrap();

    save(&testbed, &fixture, &shown, &journal);
}

/// Each command that reads the state, with its output.
fn shown(cluster: &Cluster, projects: &[String]) -> Vec<Value> {
    let mut commands = Vec::from(["token list", "webhook list", "approval list"].map(String::from));
    for project in projects {
        commands.push(format!("project apply projects/{project}.toml"));
        commands.extend(["task", "gate", "agent"].map(|noun| format!("{noun} list {project}")));
        commands.push(format!("agent list {project} --events"));
        let tasks = cluster.json(&["task", "list", project]);
        let ids = items(&tasks).map(|task| text(&task["id"]));
        commands.extend(ids.map(|id| format!("task show {project} {id}")));
    }
    let run = |command: &String| {
        let output = cluster.json(&Vec::from_iter(command.split(' ')));
        json!({"command": command, "output": output})
    };
    let mut status = cluster.json(&["cluster", "status"]);
    let stored = ["paused", "retention_ms", "quota_bytes", "workers"];
    status.as_object_mut().unwrap().retain(|field, _| stored.contains(&&**field));
    commands
        .iter()
        .map(run)
        .chain([json!({"command": "cluster status", "output": status})])
        .collect()
}

fn save(testbed: &Testbed, fixture: &Path, shown: &[Value], journal: &[Value]) {
    let copy = |from: &str, to: &str| {
        fs::create_dir_all(fixture.join(to).parent().unwrap()).unwrap();
        Output::of(
            Command::new("cp").arg("-R").arg(testbed.cluster.path(from)).arg(fixture.join(to)),
        )
        .ok();
    };
    copy("n1", "data");
    for name in ["backup", "projects", "keys/webhook-secret"] {
        copy(name, name);
    }
    for holder in ["operator", "workers/w1", "viewer", "revoked"] {
        let token = format!("keys/{holder}/token");
        copy(&token, &token);
    }
    let bundle = fixture.canonicalize().unwrap().join("remote.bundle");
    testbed.cluster.repo.git(&["bundle", "create", bundle.to_str().unwrap(), "--all"]);
    let github = testbed.github.save();
    for (name, values) in [
        ("shown", shown),
        ("journal", journal),
        ("pull-requests", &github.pulls),
        ("commit-statuses", &github.statuses),
    ] {
        let lines: String = values.iter().map(|value| format!("{value}\n")).collect();
        fs::write(fixture.join(format!("{name}.jsonl")), lines).unwrap();
    }
}
