//! A test's replicas and workers: starting them, ending them, and running commands against them.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;
use std::time::Duration;

use gateraft_proto::local::LocalTokens;
use gateraft_proto::{Client, RetryFor};
use serde_json::Value;
use tempfile::TempDir;
use tonic::transport::Channel;

use super::process::{THIS_BUILD, isolated};
use super::{Output, Port, Process, Repo, eventually, install, items, until};

/// A short lease, for tests that wait for one to end. Other tests have a lease so long that no
/// stall of the machine can end it.
pub const LEASE: Duration = Duration::from_secs(2);
pub const ENDLESS_LEASE: Duration = Duration::from_secs(600);

pub struct Cluster {
    /// Replicas and workers by name. Declared first, so that they end before their folder goes.
    pub processes: BTreeMap<String, Process>,
    pub repo: Repo,
    /// The binary of each command and each process that starts from here on.
    pub binary: PathBuf,
    /// The `--sandbox` of each worker that starts from here on, or `None` for the default. It starts
    /// as `none`, since most tests' scripts write in the test's folder, and must run on any kernel.
    pub sandbox: Option<&'static str>,
    ports: BTreeMap<String, Port>,
    /// The ports of replicas that have moved. Other replicas may still call them, so no other test
    /// must get them.
    old_ports: Vec<Port>,
    /// The value of `--initial-cluster`. Replicas that it does not name get `--join`.
    initial_cluster: String,
    lease: Duration,
    folder: TempDir,
}

impl Cluster {
    /// Starts `n1` and on, and waits for a leader.
    pub fn start(replicas: usize) -> Self {
        Self::with_lease(replicas, ENDLESS_LEASE)
    }

    pub fn with_lease(replicas: usize, lease: Duration) -> Self {
        Self::prepare(replicas, lease).form()
    }

    /// Starts a cluster with TLS, and tokens for `w1` and `w2`. Each command gets the credentials
    /// that fit it.
    pub fn secured(replicas: usize) -> Self {
        let cluster = Self::prepare(replicas, ENDLESS_LEASE);
        cluster.run(&["cluster", "credentials", "keys", "--worker", "w1,w2"]).ok();
        cluster.form()
    }

    /// Makes the folder and claims the ports, but starts no process.
    pub fn prepare(replicas: usize, lease: Duration) -> Self {
        let folder = TempDir::with_prefix("gateraft test é ").unwrap();
        let ports: BTreeMap<_, _> =
            (1..=replicas).map(|number| (format!("n{number}"), Port::claim())).collect();
        let initial_cluster: Vec<_> =
            ports.iter().map(|(name, port)| format!("{name}={}", port.address)).collect();
        let (initial_cluster, repo) = (initial_cluster.join(","), Repo::create(folder.path()));
        Self {
            processes: BTreeMap::new(),
            repo,
            binary: THIS_BUILD.into(),
            sandbox: Some("none"),
            ports,
            old_ports: Vec::new(),
            initial_cluster,
            lease,
            folder,
        }
    }

    fn form(mut self) -> Self {
        self.replicas().iter().for_each(|name| self.start_replica(name));
        self.await_newest_format();
        self
    }

    pub fn await_newest_format(&self) {
        until("a leader, and the barrier to the newest format", || {
            let status = self.status_if_any();
            status["leader"].is_string() && status["upgrade"].is_null()
        });
    }

    /// What `cluster status` says, or null if it gets no answer.
    fn status_if_any(&self) -> Value {
        serde_json::from_str(&self.run(&["cluster", "status", "--json"]).stdout).unwrap_or_default()
    }

    /// Gives the replica a new address, at which it starts with `--join`.
    pub fn give_new_address(&mut self, name: &str) {
        self.old_ports.extend(self.ports.insert(name.into(), Port::claim()));
    }

    /// Waits until these are the members, and each votes and has caught up.
    #[track_caller]
    pub fn await_voters(&self, names: &[&str]) {
        until("the members to settle", || {
            let status = self.status_if_any();
            let members = || status["members"].as_array().into_iter().flatten();
            status["leader"].is_string()
                && members().map(|m| &m["name"]).eq(names)
                && members()
                    .all(|m| m["role"] != "learner" && m["reachable"] == true && m["lag"] == 0)
        });
    }

    /// Waits for the process to end by itself, with a failure, and returns its log's last line.
    #[track_caller]
    pub fn exit_error(&mut self, name: &str) -> String {
        assert_eq!(self.processes.get_mut(name).unwrap().exit_code(), Some(1));
        let log = self.processes.remove(name).unwrap().log();
        log.lines().rfind(|line| line.starts_with("error: ")).unwrap().into()
    }

    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn replicas(&self) -> Vec<String> {
        self.ports.keys().cloned().collect()
    }

    pub fn address(&self, replica: &str) -> String {
        self.ports[replica].address.clone()
    }

    /// The addresses of all replicas, with commas between them.
    fn all_addresses(&self) -> String {
        Vec::from_iter(self.ports.values().map(|port| port.address.as_str())).join(",")
    }

    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = isolated(&self.binary, self.folder.path());
        command
            .args(args)
            .env("GATERAFT_ENDPOINTS", self.all_addresses())
            .env("TEST_FOLDER", self.folder.path());
        if args.starts_with(&["worker", "--name"]) {
            command.args(["--pass-env", "TEST_FOLDER"]);
        }
        // A release has no `none`, and confines nothing unless it is asked to.
        if matches!(args, ["worker", "--name", ..] | ["dev", ..])
            && self.binary == Path::new(THIS_BUILD)
        {
            command.args(self.sandbox.iter().flat_map(|kind| ["--sandbox", kind]));
        }
        let keys = match args {
            ["serve", ..] => "keys/replica".into(),
            ["worker", "--name", name, ..] => format!("keys/workers/{name}"),
            _ => "keys/operator".into(),
        };
        if self.path(&keys).exists() {
            command.env("GATERAFT_CREDENTIALS", keys);
        }
        command
    }

    pub fn spawn(&mut self, name: &str, args: &[&str]) {
        self.spawn_command(name, &mut self.command(args));
    }

    pub fn spawn_command(&mut self, name: &str, command: &mut Command) {
        let process = Process::spawn(command, self.path(format!("{name}.log")));
        assert!(self.processes.insert(name.into(), process).is_none(), "{name} runs already");
    }

    pub fn start_replica(&mut self, name: &str) {
        self.start_replica_with(name, &[]);
    }

    pub fn start_replica_with(&mut self, name: &str, more: &[&str]) {
        self.spawn_command(name, self.serve(name).args(more));
    }

    pub fn serve(&self, name: &str) -> Command {
        let (listen, lease) = (self.address(name), format!("{}ms", self.lease.as_millis()));
        let all = self.all_addresses();
        let peers = match self.initial_cluster.contains(&format!("{name}={listen}")) {
            true => ["--initial-cluster", &self.initial_cluster],
            false => ["--join", &all],
        };
        let flags = [
            ["--name", name],
            ["--data-dir", name],
            ["--listen", &listen],
            peers,
            ["--rescue-stale-after", &lease],
        ];
        self.command(&[&["serve"], flags.as_flattened()].concat())
    }

    /// Starts a worker, and waits until it is connected.
    pub fn start_worker(&mut self, name: &str, slots: u32) {
        self.spawn(
            name,
            &["worker", "--name", name, "--work-dir", name, "--slots", &slots.to_string()],
        );
        until("the worker to connect", || {
            let workers = self.json(&["cluster", "status"])["workers"].take();
            items(&workers).any(|w| w["name"] == name && w["connected"] == true)
        });
    }

    /// Starts a worker whose account has these variables. It may not yet be connected.
    pub fn spawn_worker_with(&mut self, name: &str, variables: &[(&str, &OsStr)]) {
        self.spawn_worker(name, &[], variables);
    }

    pub fn spawn_worker(&mut self, name: &str, flags: &[&str], variables: &[(&str, &OsStr)]) {
        let mut command = self.command(&["worker", "--name", name, "--work-dir", name]);
        command.args(["--slots", "4"]).args(flags).envs(variables.iter().copied());
        self.spawn_command(name, &mut command);
    }

    /// Ends the process with SIGKILL.
    pub fn kill(&mut self, name: &str) {
        self.processes.remove(name).unwrap();
    }

    pub fn leader(&self) -> String {
        eventually("a leader", || self.status_if_any()["leader"].as_str().map(Into::into))
    }

    pub fn follower(&self) -> String {
        let leader = self.leader();
        self.replicas().into_iter().find(|name| *name != leader).unwrap()
    }

    /// The local tokens of the account that runs the cluster.
    pub fn local_tokens(&self) -> LocalTokens {
        LocalTokens(self.path(".local/state/gateraft/tokens"))
    }

    /// A client that knows only this replica, and retries without limit.
    pub fn client_of(&self, replica: &str) -> Client {
        let endpoints = [self.address(replica)];
        Client::new(Arc::new(self.local_tokens()), &endpoints, rand::random(), RetryFor::Ever)
            .unwrap()
    }

    pub fn channel(&self, replica: &str) -> Channel {
        gateraft_proto::channel(Arc::new(self.local_tokens()), &self.address(replica)).unwrap()
    }

    /// Kills the leader, waits for another, and returns the old one's name.
    pub fn kill_leader(&mut self) -> String {
        let old = self.leader();
        self.kill(&old);
        assert_ne!(self.leader(), old);
        old
    }

    pub fn run(&self, args: &[&str]) -> Output {
        Output::of(&mut self.command(args))
    }

    #[track_caller]
    pub fn json(&self, args: &[&str]) -> Value {
        serde_json::from_str(&self.run(&[args, &["--json"]].concat()).ok()).unwrap()
    }

    /// Makes the data folder of `n1` with `cluster restore` or `cluster recover`.
    pub fn create_from(&self, verb: &str, source: &str) -> Output {
        let flags = ["--name", "n1", "--data-dir", "n1", "--advertise", &self.address("n1")];
        self.run(&[&["cluster", verb, source], &flags[..]].concat())
    }

    /// Installs an `ssh` that runs `script`, and then git's `$command` on this machine.
    pub fn install_ssh(&self, script: &str) {
        let find_command = "for command; do :; done\ncase $command in git-*) ;; *) exit 0 ;; esac";
        install(
            &self.path("bin/ssh"),
            &format!("{find_command}\n{script}\nexec sh -c \"$command\""),
        );
    }
}
