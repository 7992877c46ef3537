use std::collections::BTreeMap;
use std::fs;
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
use super::{Output, Port, Process, Repo, eventually, install, until};

/// A short lease, for tests that wait for one to end. Other tests have a lease so long that no
/// stall of the machine can end it.
pub const LEASE: Duration = Duration::from_secs(2);
pub const ENDLESS_LEASE: Duration = Duration::from_secs(600);

/// Shell functions that every script can call. `note X` records a line, and `hold X` waits until
/// the test calls `release`.
const SCRIPT_TOOLS: [(&str, &str); 2] = [
    ("note", r#"echo "$*" >> "$TEST_FOLDER/notes""#),
    (
        "hold",
        r#"while [ -d "$TEST_FOLDER" ] && [ ! -e "$TEST_FOLDER/released-$1" ]; do sleep 0.05; done"#,
    ),
];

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

    pub fn task_ids(&self) -> Vec<String> {
        let tasks = self.json(&["task", "list", "shop"]);
        tasks.as_array().unwrap().iter().map(|task| task["id"].as_str().unwrap().into()).collect()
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

    pub fn command(&self, args: &[&str]) -> Command {
        let endpoints: Vec<_> = self.ports.values().map(|port| port.address.as_str()).collect();
        let mut command = isolated(&self.binary, self.folder.path());
        command
            .args(args)
            .env("GATERAFT_ENDPOINTS", endpoints.join(","))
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
        let all: Vec<_> = self.ports.values().map(|port| port.address.as_str()).collect();
        let peers = match self.initial_cluster.contains(&format!("{name}={listen}")) {
            true => ["--initial-cluster", &self.initial_cluster],
            false => ["--join", &all.join(",")],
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
            workers.as_array().unwrap().iter().any(|w| w["name"] == name && w["connected"] == true)
        });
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

    /// Applies a project, on the test's repository unless it names another. Each `run` and `setup`
    /// may use the script tools.
    pub fn apply(&self, project: &str, config: &str) {
        let mut config: toml::Table = config.parse().unwrap();
        config.insert("project".into(), project.into());
        config.entry("repo").or_insert("shop.git".into());
        let mut config = toml::Value::Table(config);
        add_tools(&mut config);
        fs::write(self.path("gateraft.toml"), toml::to_string(&config).unwrap()).unwrap();
        self.run(&["project", "apply", "gateraft.toml"]).ok();
    }

    /// Applies `shop` with the usual two gates, each with one check.
    pub fn apply_shop(&self, agent: &str, qa: &str, secops: &str) {
        let gate = |name, run| {
            format!(
                "[[gate]]\nname = '{name}'\ncheck = [{{ name = '{name}-check', run = '''{run}''' }}]\n"
            )
        };
        self.apply(
            "shop",
            &format!("agent.run = '''{agent}'''\n{}{}", gate("qa", qa), gate("secops", secops)),
        );
    }

    pub fn submit(&self, id: &str, flags: &[&str]) {
        let args =
            [&["task", "submit", "shop", "--id", id, "--title", "Add a thing"], flags].concat();
        assert_eq!(self.run(&args).ok(), format!("{id}\n"));
    }

    pub fn task(&self, id: &str) -> Value {
        self.json(&["task", "show", "shop", id])
    }

    /// Waits until the task needs a person, and checks its status and the exit code of `task wait`.
    #[track_caller]
    pub fn settles_at(&self, id: &str, status: &str) -> Value {
        let waited = self.run(&["task", "wait", "shop", id, "--timeout", "90s"]);
        let task = self.task(id);
        let code = if matches!(status, "awaiting_user" | "done") { 0 } else { 3 };
        assert!(
            task["status"] == status && waited.code == code,
            "{}{}",
            waited.stdout,
            waited.stderr
        );
        task
    }

    #[track_caller]
    pub fn merge(&self, id: &str, ends_at: &str) -> Value {
        self.run(&["task", "merge", "shop", id]).ok();
        self.settles_at(id, ends_at)
    }

    /// Installs an `ssh` that runs `script`, and then git's `$command` on this machine.
    pub fn install_ssh(&self, script: &str) {
        let find_command = "for command; do :; done\ncase $command in git-*) ;; *) exit 0 ;; esac";
        install(
            &self.path("bin/ssh"),
            &format!("{find_command}\n{script}\nexec sh -c \"$command\""),
        );
    }

    /// The lines that scripts have recorded with `note`.
    pub fn notes(&self) -> Vec<String> {
        fs::read_to_string(self.path("notes")).unwrap_or_default().lines().map(Into::into).collect()
    }

    #[track_caller]
    pub fn await_notes(&self, count: usize) -> Vec<String> {
        eventually("a script to get that far", || {
            Some(self.notes()).filter(|notes| notes.len() >= count)
        })
    }

    pub fn release(&self, name: &str) {
        fs::write(self.path(format!("released-{name}")), "").unwrap();
    }
}

fn add_tools(value: &mut toml::Value) {
    match value {
        toml::Value::Array(items) => items.iter_mut().for_each(add_tools),
        toml::Value::Table(table) => {
            for (key, value) in table {
                match value {
                    toml::Value::String(script) if key == "run" || key == "setup" => {
                        let tools =
                            SCRIPT_TOOLS.map(|(name, body)| format!("{name}() {{ {body}; }}\n"));
                        *script = tools.concat() + script;
                    }
                    other => add_tools(other),
                }
            }
        }
        _ => {}
    }
}

/// A task's verdicts, oldest first, as in `["qa approved"]`.
pub fn verdicts(task: &Value) -> Vec<String> {
    let words =
        |v: &Value| format!("{} {}", v["gate"].as_str().unwrap(), v["verdict"].as_str().unwrap());
    task["verdicts"].as_array().unwrap().iter().map(words).collect()
}
