//! A cluster of three replicas on loopback, as real processes, for the demo and the benchmark.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result};
use gateraft_proto::Client;
use gateraft_proto::v1::ClusterStatusResponse;
use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;
use tokio::time::sleep;

use crate::api::tokens::local_tokens;

pub const REPLICAS: [&str; 3] = ["n1", "n2", "n3"];

/// The processes and their folder. Dropping it ends the processes and removes the files.
pub struct LocalCluster {
    pub endpoints: Vec<String>,
    /// Each replica's `--http`.
    pub http_addresses: BTreeMap<&'static str, String>,
    processes: BTreeMap<String, Child>,
    folder: TempDir,
}

impl LocalCluster {
    /// Starts the replicas. Each keeps its data in a subfolder of `folder` that has its name.
    pub fn start(folder: TempDir) -> Result<Self> {
        let free = [REPLICAS; 2].concat().into_iter().map(|_| TcpListener::bind("127.0.0.1:0"));
        // All are held at once, so that no port is given out twice.
        let free = free.collect::<Result<Vec<_>, _>>()?;
        let addresses = free.into_iter().map(|free| Ok(free.local_addr()?.to_string()));
        let mut endpoints = addresses.collect::<Result<Vec<_>>>()?;
        let http_addresses =
            REPLICAS.into_iter().zip(endpoints.split_off(REPLICAS.len())).collect();
        let mut cluster = Self { endpoints, http_addresses, processes: BTreeMap::new(), folder };
        REPLICAS.into_iter().try_for_each(|name| cluster.start_replica(name))?;
        Ok(cluster)
    }

    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    /// The address that signs a visitor in to the page of a running replica.
    pub fn page_address(&self, name: &str) -> Result<String> {
        let address = self.http_addresses[name].parse()?;
        let token = local_tokens()?.find(address).with_context(|| format!("{name} has no page"))?;
        Ok(gateraft_web::sign_in_address(address, &token))
    }

    pub fn start_replica(&mut self, name: &str) -> Result<()> {
        let members: BTreeMap<_, _> = REPLICAS.into_iter().zip(self.endpoints.clone()).collect();
        let all: Vec<_> = members.iter().map(|(name, at)| format!("{name}={at}")).collect();
        let (listen, http, all) =
            (&members[name], &self.http_addresses[name].clone(), &all.join(","));
        let flags = ["--listen", listen, "--http", http, "--initial-cluster", all];
        self.spawn(name, &[&["serve", "--data-dir", name], &flags[..]].concat())
    }

    pub fn start_worker(&mut self, name: &str) -> Result<()> {
        // Its commands are gateraft's own scripts, so they may run where none can be confined.
        let sandbox =
            if gateraft_worker::Sandbox::landlock().is_ok() { "landlock" } else { "none" };
        let flags = ["--endpoints", &self.endpoints.join(","), "--sandbox", sandbox];
        self.spawn(name, &[&["worker", "--work-dir", name], &flags[..]].concat())
    }

    pub fn process_id(&mut self, name: &str) -> Result<u32> {
        Ok(self.process(name)?.id())
    }

    pub fn signal(&mut self, name: &str, signal: Signal) -> Result<()> {
        Ok(kill_process(Pid::from_child(self.process(name)?), signal)?)
    }

    /// Sends SIGKILL, and returns the process's id.
    pub fn kill(&mut self, name: &str) -> Result<u32> {
        let process = self.process(name)?;
        process.kill()?;
        process.wait()?;
        Ok(process.id())
    }

    /// The last lines of each process's log, to explain a run that went wrong.
    pub fn logs(&self) -> String {
        let log = |name| {
            let text = fs::read_to_string(self.log_of(name)).unwrap_or_default();
            let lines: Vec<_> = text.lines().collect();
            format!("--- {name}\n{}\n", lines[lines.len().saturating_sub(30)..].join("\n"))
        };
        self.processes.keys().map(|name| log(name)).collect()
    }

    fn process(&mut self, name: &str) -> Result<&mut Child> {
        self.processes.get_mut(name).with_context(|| format!("{name} is not ours"))
    }

    fn log_of(&self, name: &str) -> PathBuf {
        self.folder().join(format!("{name}.log"))
    }

    fn spawn(&mut self, name: &str, args: &[&str]) -> Result<()> {
        let mut command = Command::new(std::env::current_exe()?);
        command.args(args).args(["--name", name]).current_dir(self.folder());
        // The user's credentials are for another cluster.
        command.env_remove("GATERAFT_CREDENTIALS").env_remove("GATERAFT_TOKEN");
        command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(File::create(self.log_of(name))?);
        self.processes.insert(name.into(), command.spawn()?);
        Ok(())
    }
}

impl Drop for LocalCluster {
    fn drop(&mut self) {
        for process in self.processes.values_mut() {
            process.kill().and_then(|()| process.wait()).ok();
        }
        let Ok(tokens) = local_tokens() else { return };
        let addresses = self.endpoints.iter().chain(self.http_addresses.values());
        addresses.flat_map(|address| address.parse()).for_each(|address| tokens.remove(address));
    }
}

/// Polls the cluster's status, without a time limit, until it has a leader and `is_wanted` accepts
/// it.
pub async fn wait_for_status(
    client: &Client,
    is_wanted: impl Fn(&ClusterStatusResponse) -> bool,
) -> ClusterStatusResponse {
    loop {
        match client.cluster_status().await {
            Ok(status) if status.leader.is_some() && is_wanted(&status) => return status,
            _ => sleep(Duration::from_millis(20)).await,
        }
    }
}
