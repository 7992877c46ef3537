//! The benchmark's project, and the workers that take its steps.

use std::sync::Arc;

use anyhow::{Context, Result};
use gateraft_proto::credentials::hash;
use gateraft_proto::v1::*;
use gateraft_proto::{Client, RetryFor};
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use super::idle_host::IdleHost;
use super::{Connect, within_stall_limit};
use crate::api::tokens::new_token;
use crate::local_cluster::wait_for_status;

/// The most agents that a project can have.
const AGENTS: u32 = 10_000;

/// The start of the names of the benchmark's projects, workers and tokens.
pub const PREFIX: &str = "bench-";

/// The benchmark's workers, which run in this process, and their project.
pub struct WorkerPool<'a> {
    pub project: String,
    /// A client that retries without limit.
    pub client: Client,
    host: Arc<IdleHost>,
    connect: Connect<'a>,
    /// The names of the access tokens that were created for the workers.
    tokens: Vec<String>,
    workers: JoinSet<Result<()>>,
    stopping: CancellationToken,
}

impl<'a> WorkerPool<'a> {
    pub fn new(connect: Connect<'a>) -> Result<Self> {
        let project = format!("{PREFIX}{:08x}", rand::random::<u32>());
        Ok(Self {
            host: Arc::new(IdleHost { project: project.clone(), dispatched: Default::default() }),
            project,
            client: connect()?.retrying(RetryFor::Ever),
            connect,
            tokens: Vec::new(),
            workers: JoinSet::new(),
            stopping: CancellationToken::new(),
        })
    }

    /// Creates the project, starts the workers, and waits until all are connected.
    pub async fn start(&mut self, workers: u32, slots: u32) -> Result<()> {
        let project = Some(project(&self.project, AGENTS.min(workers * slots)));
        self.client.apply_project(ApplyProjectRequest { project, ..Default::default() }).await?;
        let needs_tokens = !self.client.list_tokens(Default::default()).await?.tokens.is_empty();
        for number in 1..=workers {
            let name = format!("{}-{number}", self.project);
            let client =
                if needs_tokens { self.client_for(&name).await? } else { (self.connect)()? };
            let config = gateraft_worker::Config {
                capabilities: gateraft_worker::catalog::capabilities(),
                name,
                slots,
                labels: vec![],
                incarnation: rand::random(),
            };
            let stopping = self.stopping.clone().cancelled_owned();
            self.workers.spawn(gateraft_worker::run(config, client, self.host.clone(), stopping));
        }
        let all_are_there = |status: &ClusterStatusResponse| {
            status.workers.iter().filter(|worker| worker.connected).count() >= workers as usize
        };
        let connected =
            within_stall_limit("take all workers", wait_for_status(&self.client, all_are_there));
        connected
            .await
            .map(drop)
            .context("each worker takes up to three open files; see `ulimit -n`")
    }

    pub async fn set_paused(&self, paused: bool) -> Result<()> {
        let project = self.project.clone();
        let request = SetProjectPausedRequest { project, paused, ..Default::default() };
        Ok(self.client.set_project_paused(request).await.map(drop)?)
    }

    /// Waits until a worker has got a step of `task`.
    pub async fn wait_for_dispatch(&self, task: Option<TaskRef>) -> Result<()> {
        self.host.dispatched.subscribe().wait_for(|last| *last == task).await?;
        Ok(())
    }

    pub fn new_task(number: u64) -> NewTask {
        NewTask { id: format!("t{number}"), title: "No work".into(), ..Default::default() }
    }

    pub fn submission(&self, number: u64) -> SubmitTaskRequest {
        let NewTask { id, title, .. } = Self::new_task(number);
        let task = Some(TaskRef { project: self.project.clone(), id });
        SubmitTaskRequest { task, title, ..Default::default() }
    }

    /// Pauses the project, stops the workers and revokes their tokens. The pause keeps a later
    /// worker from being given the benchmark's steps.
    pub async fn stop(mut self) -> Result<()> {
        self.client = self.client.retrying(RetryFor::Time(crate::api::connect::RETRY_TIME));
        let paused = self.set_paused(true).await;
        self.stopping.cancel();
        let stopped = self.workers.join_all().await;
        for name in self.tokens {
            self.client.revoke_token(RevokeTokenRequest { name, ..Default::default() }).await?;
        }
        stopped.into_iter().chain([paused]).collect()
    }

    async fn client_for(&mut self, worker: &str) -> Result<Client> {
        let token = new_token();
        let (name, role, sha256) = (worker.to_owned(), "worker".into(), hash(&token));
        let request = CreateTokenRequest { name, role, sha256, ..Default::default() };
        self.client.create_token(request).await?;
        self.tokens.push(worker.into());
        Ok((self.connect)()?.with_token(&token)?)
    }
}

/// The benchmark's project, with two gates and this many agents. Further tasks wait for an agent.
fn project(name: &str, agents: u32) -> Project {
    let kind = Some(check::Kind::Run("true".into()));
    let check = Check { name: "nothing".into(), kind, ..Default::default() };
    let gate = |name: &str| Gate { name: name.into(), checks: vec![check.clone()], labels: vec![] };
    let program = Some(agent_tool::Program::Run("true".into()));
    let tool = Some(AgentTool { program, ..Default::default() });
    Project {
        name: name.into(),
        repo: format!("/nonexistent/{name}.git"),
        agent: Some(Agent { tool, parallel: Some(agents), ..Default::default() }),
        gates: vec![gate("qa"), gate("secops")],
        assumed_cost_micros: Some(0),
        ..Default::default()
    }
}
