//! The workload: what simulated people do through the production client.

/// Makes a write that is given up and tried again, with one id, until it has an answer.
macro_rules! write_once {
    ($person:ident.$method:ident($request:ident { $($fields:tt)* })) => {{
        $person.requests += 1;
        let request_id = format!("{}-{}", $person.name, $person.requests);
        let request = $request { request_id: request_id.clone(), $($fields)* };
        let answer = call_until_answered(|| $person.client.$method(request.clone())).await;
        world().saw_write_answered(&request_id, answer.is_ok());
    }};
}

mod edits;
mod forge;
mod merges;
mod operator;
mod projects;
mod requests;

use std::time::Duration;

use gateraft_proto::v1::*;
use gateraft_proto::{Client, ClientError, RetryFor};
use gateraft_statemachine::{StepKind, TaskKey};
use tokio::time::{sleep, timeout};
use tonic::Code;

pub use self::forge::Story;
use crate::cluster::CLIENTS;
use crate::fakes::Mistake;
use crate::faults::disturbances::Disturbance;
use crate::scenarios::{BLOCKER_PROJECT, Scenario, Subject};
use crate::world::{World, world};

const PROJECTS: [&str; 2] = ["shop", "admin"];

const READING_AFTER_FAULTS_MS: u64 = 4_000;

pub fn task_ref(key: &TaskKey) -> TaskRef {
    TaskRef { project: key.project.to_string(), id: key.task.to_string() }
}

pub fn attempt_ref(
    key: &TaskKey,
    attempt_id: gateraft_statemachine::AttemptId,
) -> Option<AttemptRef> {
    let token = Token { cluster: attempt_id.cluster.0, sequence: attempt_id.sequence };
    Some(AttemptRef { task: Some(task_ref(key)), token: Some(token) })
}

pub async fn run(name: &str, client: Client) {
    let client = client.retrying(RetryFor::Time(Duration::from_secs(1)));
    let mut person = Person { name, client, requests: 0, tasks: Vec::new() };
    let scenario = world().scenario.clone();
    match scenario {
        _ if name == CLIENTS[2] => {
            tokio::join!(biased; person.keep_reading(), person.operate(), forge::people::act_at_random());
            while person.resume_if_restored().await {}
        }
        Some(scenario) if name == CLIENTS[0] => person.follow_scenario(&scenario).await,
        Some(scenario) if scenario.disturbance() == Some(Disturbance::SecondWorker) => {
            person.start_a_namesake().await
        }
        Some(_) => {}
        None => {
            person.act_at_random().await;
            person.lift_holds().await;
            person.await_healthy_status().await;
        }
    }
}

struct Person<'a> {
    name: &'a str,
    client: Client,
    requests: u64,
    tasks: Vec<TaskRef>,
}

impl Person<'_> {
    async fn follow_scenario(&mut self, scenario: &Scenario) {
        if let Subject::Forge(_, story) = scenario.subject {
            return self.tell(story).await;
        }
        self.apply(PROJECTS[0]).await;
        self.submit(PROJECTS[0], false, Vec::new()).await;
        if scenario.has_blocker() {
            self.apply(BLOCKER_PROJECT).await;
            // Submitted during qa, it has the next turn.
            while self.read(self.tasks[0].clone()).await.attempts.len() < 2 {}
            self.submit(BLOCKER_PROJECT, true, Vec::new()).await;
        }
        if let Subject::Answer { .. } = scenario.subject {
            while self.read(self.tasks[0].clone()).await.status != "awaiting_user" {
                self.allow_slowly().await;
            }
        }
        match scenario.subject {
            Subject::Merge => self.merge_one_task().await,
            Subject::Queue => self.merge_a_batch_with_a_clash().await,
            Subject::Stack => self.merge_a_stack_after_a_refusal().await,
            Subject::LatePush { is_cancelled } => self.give_up_a_push(is_cancelled).await,
            Subject::RunSecops | Subject::Correct | Subject::Answer { .. } | Subject::Forge(..) => {
            }
        }
    }

    /// Keeps registering another process under the name of the worker that runs qa.
    async fn start_a_namesake(&self) {
        while !world().observed.qa_has_started() {
            sleep(Duration::from_millis(100)).await;
        }
        let owner = world().history.attempts.values().last().expect("qa runs").worker.clone();
        let request = RegisterWorkerRequest {
            worker: Some(WorkerId { name: owner.name.to_string(), incarnation: 1 }),
            slots: 1,
            replaces: Some(owner.incarnation.0),
            labels: Vec::new(),
        };
        while world().holds_qa {
            self.client.register_worker(request.clone()).await.ok();
            sleep(Duration::from_millis(50)).await;
        }
    }

    async fn act_at_random(&mut self) {
        if self.name == CLIENTS[0] && world().params.has_webhook {
            let (name, url, secret) =
                ("tracker".into(), "http://tracker".into(), vec![0; 32].into());
            write_once!(self.set_webhook(SetWebhookRequest {
                name,
                url,
                secret,
                format: "json".into(),
                project: None
            }));
        }
        if self.name == CLIENTS[0] {
            let retention_ms = world().params.retention;
            write_once!(
                self.configure_cluster(ConfigureClusterRequest { retention_ms, quota_bytes: None })
            );
            requests::push_by_hand();
        }
        // A new cluster takes the newer keys of a config only after its first moments.
        let waits = |world: &World| {
            world.has_forge() || world.params.upgrade.is_none() && !world.faults_have_ended
        };
        while !has_newest_format() && waits(&world()) {
            sleep(Duration::from_millis(100)).await;
        }
        for project in PROJECTS {
            self.apply(project).await;
        }
        let (tasks, time) = {
            let params = &world().params;
            // For a long line, the tasks must be approved well before the faults end.
            (
                params.tasks,
                params.faults_for
                    / if params.has_long_lines || params.forge.is_some() { 3 } else { 1 },
            )
        };
        while !world().faults_have_ended {
            let is_due = world().now >= time * self.tasks.len() as u64 / (tasks as u64 + 1);
            if is_due && self.tasks.len() < tasks {
                self.submit_at_random().await;
            } else if world().chance(0.1) && self.resume_if_restored().await {
                continue;
            } else {
                self.request_at_random().await;
            }
            let pause = world().between(10..=400);
            sleep(Duration::from_millis(pause)).await;
        }
        if world().params.has_long_lines || world().has_forge() {
            self.merge_many(PROJECTS[0].into()).await;
        }
    }

    /// Reads the task that changed last from any replica, which is how a stale read would show.
    async fn keep_reading(&self) {
        let mut until = u64::MAX;
        while world().now < until {
            let (pause, hops) = {
                let mut world = world();
                (world.between(50..=400), world.between(0..=4))
            };
            sleep(Duration::from_millis(pause)).await;
            (0..hops).for_each(|_| self.client.move_on_from(self.client.preferred()));
            let newest = world()
                .history
                .attempts
                .last_key_value()
                .map(|(_, attempt)| task_ref(&attempt.task));
            if let Some(task) = newest {
                timeout(Duration::from_millis(300), self.read_with_diff(task)).await.ok();
            }
            let world = world();
            if world.faults_have_ended {
                until = until.min(world.now + READING_AFTER_FAULTS_MS);
            }
        }
    }

    /// Reads a task and its diff. Simulated commits have no content, so the checker looks only at
    /// which workers are asked.
    async fn read_with_diff(&self, name: TaskRef) {
        let commit = self.read(name.clone()).await.commit;
        if let Some(commit) = commit.filter(|_| world().params.is_labelled(&name.project)) {
            let request = ReadDiffRequest { task: Some(name), commit, ..Default::default() };
            self.client.read_diff(request).await.ok();
        }
    }

    /// Waits until the cluster's status shows a leader, all replicas voting and all workers connected.
    async fn await_healthy_status(&self) {
        loop {
            let status = self.client.cluster_status().await.unwrap_or_default();
            let (replicas, workers) = {
                let world = world();
                (world.disks.len(), world.params.workers)
            };
            let connected = status.workers.iter().filter(|worker| worker.connected).count();
            if status.leader.is_some()
                && connected == workers
                && status.members.iter().filter(|m| m.reachable && m.role != "learner").count()
                    == replicas
            {
                return;
            }
            world().log(format_args!(
                "status: leader {:?}, {connected} of {workers} workers",
                status.leader
            ));
            sleep(Duration::from_secs(1)).await;
        }
    }

    async fn submit_at_random(&mut self) {
        let has_long_lines = world().params.has_long_lines;
        let project = if has_long_lines { PROJECTS[0] } else { world().pick(&PROJECTS) };
        if world().chance(0.15) {
            return self.import(project).await;
        }
        let from_branch = world().chance(0.3);
        let share = if world().params.stacks { 0.35 } else { 0.1 };
        let earlier =
            self.tasks.iter().filter(|task| task.project == project && world().chance(share));
        let after = earlier.map(|task| task.id.clone()).collect();
        self.submit(project, from_branch, after).await;
    }

    fn name_a_task(&mut self, project: &str) -> TaskRef {
        let id = format!("{}t{}", self.name, self.tasks.len());
        let task = TaskRef { project: project.into(), id };
        self.tasks.push(task.clone());
        task
    }

    /// Imports two tasks, of which the first depends on the second.
    async fn import(&mut self, project: &str) {
        let [first, second] = [(); 2].map(|()| self.name_a_task(project).id);
        let new = |id, after| NewTask { id, title: "A task".into(), after, ..Default::default() };
        let tasks = vec![new(first, vec![second.clone()]), new(second, Vec::new())];
        write_once!(self.import_tasks(ImportTasksRequest {
            project: project.into(),
            tasks,
            mode: 0
        }));
    }

    async fn submit(&mut self, project: &str, from_branch: bool, after: Vec<String>) {
        let task = self.name_a_task(project);
        let merge = has_newest_format() && world().scenario.is_none() && world().chance(0.15);
        let is_special = has_newest_format() && world().scenario.is_none() && world().chance(0.3);
        let priority = if is_special { world().between(0..=4) as i32 - 2 } else { 0 };
        write_once!(self.submit_task(SubmitTaskRequest {
            merge,
            priority,
            budget: is_special.then(edits::some_budget),
            task: Some(task),
            title: "A task".into(),
            branch: from_branch.then(|| "change".into()),
            after,
            ..Default::default()
        }));
    }

    async fn read(&self, name: TaskRef) -> Task {
        let read = async || {
            let floor = world().events_so_far(&name);
            let request = GetTaskRequest { task: Some(name.clone()), wait_after_event: None };
            let answer =
                self.client.get_task(request).await.map(|answer| answer.task.unwrap_or_default());
            if !matches!(answer, Err(ClientError::Unavailable { .. })) {
                world().saw_read(&name, floor, answer.as_ref().ok());
            }
            answer
        };
        call_until_answered(read).await.unwrap_or_default()
    }

    /// Sends a verdict for another gate, or from an attempt that has ended.
    async fn send_stray_verdict(&self) {
        let request = {
            let mut world = world();
            let attempts: Vec<_> =
                world.history.attempts.iter().map(|(t, a)| (*t, a.clone())).collect();
            if attempts.is_empty() {
                return;
            }
            let (attempt_id, attempt) = world.pick(&attempts);
            let state = world.history.state();
            let gate = match &attempt.step {
                StepKind::Gate(gate) if state.running(attempt_id).is_none() => gate.to_string(),
                _ => "other".into(),
            };
            let is_live = state.running(attempt_id).is_some();
            let revision = state.task(&attempt.task).ok().and_then(|task| task.revision.clone());
            let commit = revision.map_or("0".repeat(40), |revision| revision.commit.to_string());
            if is_live {
                world.saw_mistake(attempt_id, Mistake::WrongStep);
            }
            RecordGateVerdictRequest {
                attempt: attempt_ref(&attempt.task, attempt_id),
                verdict: Some(Verdict {
                    gate,
                    decision: Decision::Approved.into(),
                    commit,
                    ..Default::default()
                }),
            }
        };
        // The history checks what this did. Here only the code of a refusal matters.
        if let Err(error) =
            call_until_answered(|| self.client.record_gate_verdict(request.clone())).await
            && !matches!(error.code(), Code::FailedPrecondition | Code::NotFound)
        {
            world().fail(format!("a stray verdict got {:?}: {error}", error.code()));
        }
    }
}

fn has_newest_format() -> bool {
    world().history.barrier.is_some()
}

/// Calls until the cluster answers. A try that is given up early can put a request in the log twice.
async fn call_until_answered<T, F: Future<Output = Result<T, ClientError>>>(
    call: impl Fn() -> F,
) -> Result<T, ClientError> {
    loop {
        let limit_ms = world().pick(&[15, 40, 500, 8_000]);
        match timeout(Duration::from_millis(limit_ms), call()).await {
            Ok(Err(ClientError::Unavailable { reason, .. })) if reason.contains("no quorum") => {
                world().coverage.count("refusal: no quorum");
            }
            Ok(Err(ClientError::Unavailable { .. })) | Err(_) => {}
            Ok(answer) => return answer,
        }
    }
}
