//! The steps of an upgrade that `docs/operations.md` gives, and what an operator sees between them.

use std::collections::BTreeMap;
use std::fs;
use std::time::Duration;

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::harness::*;
use crate::{NEW_FORMAT, OLD_FORMAT, log};

pub const REPLICAS: [&str; 3] = ["n1", "n2", "n3"];
pub const WORKERS: [&str; 2] = ["w1", "w2"];
/// The default lease, so that a restart that would cost a worker its steps in real use does so here.
const LEASE: Duration = Duration::from_secs(30);
const SLOTS: u32 = 4;

/// Which binary a process runs: the release's, or the one that was built with the tests.
#[derive(Clone, Copy, Debug)]
pub enum Build {
    Old,
    New,
}

/// The cluster as its operator drives it. The operator's own commands use the new build.
pub struct Operator {
    pub cluster: Cluster,
    http: BTreeMap<&'static str, Port>,
}

impl Operator {
    /// Starts a cluster of the old build, with TLS and tokens.
    pub fn start() -> Self {
        let http = REPLICAS.map(|name| (name, Port::claim())).into();
        let mut operator = Self { cluster: Cluster::prepare(REPLICAS.len(), LEASE), http };
        operator.with(Build::Old, |cluster| {
            cluster.run(&["cluster", "credentials", "keys", "--worker", &WORKERS.join(",")]).ok();
        });
        REPLICAS.iter().for_each(|name| operator.spawn_replica(name, Build::Old));
        REPLICAS.iter().for_each(|name| operator.await_ready(name));
        WORKERS.iter().for_each(|name| operator.start_worker(name, Build::Old));
        operator
    }

    /// Runs `act` with every command and new process on this build.
    pub fn with<T>(&mut self, build: Build, act: impl FnOnce(&mut Cluster) -> T) -> T {
        if let Build::Old = build {
            self.cluster.use_release();
        }
        let result = act(&mut self.cluster);
        self.cluster.use_this_build();
        result
    }

    pub fn restart_replica(&mut self, name: &str, build: Build) {
        log(&format!("restarting {name} with the {build:?} build"));
        self.stop_replica(name);
        self.spawn_replica(name, build);
        self.await_ready(name);
    }

    pub fn stop_replica(&mut self, name: &str) {
        self.cluster.processes[name].signal(Signal::TERM);
        self.await_exit(name);
    }

    pub fn spawn_replica(&mut self, name: &str, build: Build) {
        let http = self.http[name].address.clone();
        self.with(build, |cluster| cluster.start_replica_with(name, &["--http", &http]));
    }

    #[track_caller]
    pub fn await_ready(&self, name: &str) {
        until("the replica to be ready", || {
            get(&self.http[name].address, "/readyz").is_some_and(|(status, _)| status == 200)
        });
    }

    pub fn start_worker(&mut self, name: &str, build: Build) {
        self.with(build, |cluster| cluster.start_worker(name, SLOTS));
    }

    #[track_caller]
    pub fn await_exit(&mut self, name: &str) {
        assert_eq!(self.cluster.processes.get_mut(name).unwrap().exit_code(), Some(0), "{name}");
        self.cluster.processes.remove(name);
    }

    #[track_caller]
    pub fn make_leader(&self, name: &str) {
        self.cluster.run(&["cluster", "transfer-leader", name]).ok();
    }

    /// Has the replica write a snapshot, which it does whenever a token changes.
    pub fn have_snapshot_written(&self, replica: &str, token: &str) {
        self.cluster.run(&["token", "create", token, "--role", "viewer"]).ok();
        until("the snapshot", || {
            let snapshot = fs::read(self.cluster.path(replica).join("snapshot")).unwrap();
            String::from_utf8_lossy(&snapshot).contains(token)
        });
    }

    pub fn status(&self) -> Value {
        self.cluster.json(&["cluster", "status"])
    }

    /// The rows in which `doctor` warns of an upgrade.
    pub fn upgrade_warnings(&self) -> Vec<Value> {
        let rows = self.cluster.run(&["doctor", "--json"]).stdout;
        let mut rows: Vec<Value> = serde_json::from_str(&rows).unwrap();
        rows.retain(|row| row["check"] == "upgrade" && row["result"] == "warning");
        rows
    }

    /// Runs `cluster verify` with this leader, and again if there was an election meanwhile.
    #[track_caller]
    pub fn assert_replicas_agree_under(&self, leader: &str) {
        until("a verification within one term", || {
            self.make_leader(leader);
            let before = self.status();
            let output = self.cluster.run(&["cluster", "verify", "--json"]);
            assert!(!output.stderr.contains("DIFFER"), "{output:?}");
            if before["leader"] != leader || before["term"] != self.status()["term"] {
                return false;
            }
            let answer: Value = serde_json::from_str(&output.ok()).unwrap();
            let members = answer["members"].as_array().unwrap();
            assert!(answer["agree"] == true && members.len() == REPLICAS.len(), "{answer:#}");
            true
        });
    }

    /// Checks that the old format is in force, and that these replicas are named as the cause.
    #[track_caller]
    pub fn assert_upgrade_waits_for(&self, names: &[&str]) {
        let expected = json!({"to": NEW_FORMAT, "waits_for": names});
        let status = eventually("the status to name who holds the upgrade up", || {
            Some(self.status()).filter(|status| status["upgrade"] == expected)
        });
        assert_eq!(status["format"], OLD_FORMAT);
        until("doctor to name the same replicas", || {
            let warning = Value::from(self.upgrade_warnings()).to_string();
            REPLICAS.iter().all(|name| warning.contains(name) == names.contains(name))
        });
        for member in status["members"].as_array().unwrap() {
            let (name, is_old) = (text(&member["name"]), names.contains(&text(&member["name"])));
            assert_eq!(member["format"], if is_old { OLD_FORMAT } else { NEW_FORMAT }, "{name}");
        }
    }
}
