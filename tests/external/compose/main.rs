//! deploy/compose.yaml under a steady flow of tasks. It needs Docker and root, so `.ci/run` runs it and
//! `cargo test` does not: `cargo build && tests/external/compose/build-image.sh && cargo test --test compose`.

#[allow(dead_code, unused_imports)]
#[path = "../../harness/mod.rs"]
mod harness;

use std::collections::BTreeSet;
use std::fs;
use std::process::Command;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use harness::*;

const REPLICAS: [&str; 3] = ["n1", "n2", "n3"];
const COMPOSE_FILE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../deploy/compose.yaml");
const MOST_TASKS: usize = 2_000;

/// A task whose id ends in 0 fails qa once.
const CONFIG: &str = r#"
project = "shop"
repo = "/git/shop.git"
agent = { run = "echo try >> work", parallel = 8 }
[[gate]]
name = "qa"
check = [{ name = "qa", run = 'sleep 1; case $GATERAFT_TASK$(grep -c . work) in *01) exit 1; esac' }]
[[gate]]
name = "secops"
check = [{ name = "secrets", builtin = "secrets" }]
"#;

/// The Compose cluster. `Cluster` gives it a client, a folder and ports, and its replicas are the
/// containers.
struct Stack {
    cluster: Cluster,
    name: String,
}

impl Stack {
    fn up() -> Self {
        let stack = Self {
            cluster: Cluster::prepare(3, LEASE),
            name: format!("gateraft{}", rand::random::<u32>()),
        };
        let remote = &stack.cluster.repo.remote;
        Output::of(Command::new("chown").args(["-R", "10001:10001"]).arg(remote)).ok();
        let worker =
            serde_json::json!({"volumes": [format!("{}:/git/shop.git", remote.display())]});
        let with_remote = serde_json::json!({"services": {"w1": worker, "w2": worker}});
        fs::write(stack.cluster.path("remote.json"), with_remote.to_string()).unwrap();
        stack.compose(&["up", "--detach"]).ok();
        fs::create_dir(stack.cluster.path("keys")).unwrap();
        let (from, to) = (
            format!("{}:/keys/operator", stack.container("credentials")),
            stack.cluster.path("keys/operator"),
        );
        docker(&["cp", &from, to.to_str().unwrap()]);
        stack.await_health();
        stack
    }

    fn compose(&self, args: &[&str]) -> Output {
        let mut command = Command::new("docker-compose");
        command.args(["--project-name", &self.name, "--file", COMPOSE_FILE, "--file"]);
        command.arg(self.cluster.path("remote.json")).args(args);
        command.envs([
            ("GATERAFT_IMAGE", "gateraft-test"),
            ("GATERAFT_WORKER_IMAGE", "gateraft-test"),
        ]);
        command.env_remove("ANTHROPIC_API_KEY").env_remove("OPENAI_API_KEY");
        for (number, replica) in (1..).zip(REPLICAS) {
            command.env(
                format!("GATERAFT_PORT_{number}"),
                self.cluster.address(replica).split_once(':').unwrap().1,
            );
        }
        Output::of(&mut command)
    }

    fn container(&self, service: &str) -> String {
        let [project, service] = [("project", &*self.name), ("service", service)]
            .map(|(key, value)| format!("--filter=label=com.docker.compose.{key}={value}"));
        docker(&["ps", "--all", "--quiet", &project, &service])
    }

    fn await_health(&self) {
        for container in REPLICAS.map(|name| self.container(name)) {
            until("a replica to be healthy", || {
                docker(&["inspect", "--format={{.State.Health.Status}}", &container]) == "healthy"
            });
        }
        until("the leader to reach every voter", || {
            let status = self.query(&["cluster", "status"]);
            let members = status["members"].as_array().into_iter().flatten();
            status["leader"].is_string()
                && members.filter(|m| m["reachable"] == true && m["role"] != "learner").count() == 3
        });
    }

    /// A command's JSON output, or null if the cluster does not answer.
    fn query(&self, args: &[&str]) -> serde_json::Value {
        serde_json::from_str(&self.cluster.run(&[args, &["--json"]].concat()).stdout)
            .unwrap_or_default()
    }

    /// Waits until some more tasks have passed their gates.
    fn await_progress(&self, after: &str) {
        let passed = || {
            Some(
                self.query(&["task", "list", "shop", "--status", "awaiting_user"])
                    .as_array()?
                    .len(),
            )
        };
        let before = eventually("an answer", passed);
        until(&format!("progress after {after}"), || passed() >= Some(before + 3));
        println!("{after}: tasks go on passing, from {before}");
    }

    fn inject_faults(&self) {
        let (leader, network) = (self.cluster.leader(), format!("{}_default", self.name));
        docker(&["network", "disconnect", &network, &self.container(&leader)]);
        until("another leader", || self.cluster.leader() != leader);
        self.await_progress("the leader was cut off");
        docker(&["network", "connect", "--alias", &leader, &network, &self.container(&leader)]);
        self.await_health();

        docker(&["kill", &self.container("w1")]);
        self.await_progress("a worker was killed");
        docker(&["start", &self.container("w1")]);

        for replica in REPLICAS {
            docker(&["restart", &self.container(replica)]);
            self.await_health();
        }
        self.await_progress("every replica was restarted");

        let leader = self.cluster.leader();
        docker(&["rm", "--force", &self.container(&leader)]);
        docker(&["volume", "rm", &format!("{}_{leader}", self.name)]);
        self.compose(&["up", "--detach", "--no-deps", &leader]).ok();
        self.await_health();
        self.await_progress("the leader's volume was replaced");
    }
}

impl Drop for Stack {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("{}", self.compose(&["logs", "--no-color", "--tail", "60"]).stdout);
        }
        self.compose(&["down", "--volumes", "--timeout", "1"]);
    }
}

#[track_caller]
fn docker(args: &[&str]) -> String {
    Output::of(Command::new("docker").args(args)).ok().trim().into()
}

#[test]
fn no_task_is_lost_and_no_verdict_doubled_through_a_partition_a_kill_restarts_and_an_empty_volume()
{
    let stack = Stack::up();
    let cluster = &stack.cluster;
    assert_eq!(docker(&["exec", &stack.container("w1"), "id", "-u"]), "10001");
    Output::of(cluster.command(&["cluster", "status"]).env("GATERAFT_TOKEN", "guess"))
        .refused_with("does not know this token");
    fs::write(cluster.path("gateraft.toml"), CONFIG).unwrap();
    cluster.run(&["project", "apply", "gateraft.toml"]).ok();
    let (submitted, is_over) = (AtomicUsize::new(0), AtomicBool::new(false));

    std::thread::scope(|scope| {
        scope.spawn(|| {
            while !is_over.load(SeqCst) && submitted.load(SeqCst) < MOST_TASKS {
                let id = format!("t{}", submitted.load(SeqCst));
                until("a submission", || {
                    cluster.run(&["task", "submit", "shop", "--id", &id, "--title", "Work"]).code
                        == 0
                });
                submitted.fetch_add(1, SeqCst);
                std::thread::sleep(Duration::from_millis(400));
            }
        });
        let faults = scope.spawn(|| {
            stack.await_progress("the start");
            stack.inject_faults();
        });
        let ended = faults.join();
        is_over.store(true, SeqCst);
        ended.unwrap();
    });

    // The tasks pass in about this order, so no wait is for the whole backlog.
    let ids = Vec::from_iter((0..submitted.into_inner()).map(|number| format!("t{number}")));
    let mut rescued = 0;
    for id in &ids {
        let task = cluster.settles_at(id, "awaiting_user");
        let expected = ["qa changes_requested", "qa approved", "secops approved"];
        assert_eq!(verdicts(&task), expected[usize::from(!id.ends_with('0'))..], "{task:#}");
        let branch = ["-c", "safe.directory=*", "rev-parse", &format!("gateraft/{id}")];
        assert_eq!(task["commit"], cluster.repo.git(&branch));
        for attempt in items(&task["attempts"]).filter(|a| a["outcome"] == "superseded") {
            assert_eq!(attempt["worker"], "w1", "{task:#}");
            rescued += 1;
        }
    }
    assert_eq!(BTreeSet::from_iter(cluster.task_ids()), BTreeSet::from_iter(ids.clone()));
    cluster.run(&["cluster", "verify"]).ok();
    println!("{} tasks passed; {rescued} steps were rescued", ids.len());
}
