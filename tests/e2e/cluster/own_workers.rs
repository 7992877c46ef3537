//! A worker that a user has written: one that can do little, and one that gets its reports wrong.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use gateraft_proto::v1::session_response::Message as Down;
use gateraft_proto::v1::*;
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;
use tonic::Code;

use crate::harness::*;

/// A worker with one slot, which keeps a session open and does only what the test tells it to.
struct OwnWorker {
    /// What its heartbeats list.
    held: Arc<Mutex<Vec<HeldAttempt>>>,
    assignments: mpsc::UnboundedReceiver<Box<Assignment>>,
}

impl OwnWorker {
    async fn connect(cluster: &Cluster, capabilities: &[&str]) -> Self {
        let (client, held) = (cluster.client_of("n1"), Arc::<Mutex<Vec<_>>>::default());
        let worker = Some(WorkerId { name: "own".into(), incarnation: 1 });
        let register =
            RegisterWorkerRequest { worker: worker.clone(), slots: 1, ..Default::default() };
        client.register_worker(register).await.unwrap();
        let capabilities: Vec<_> = capabilities.iter().map(ToString::to_string).collect();
        let (listed, (assigned, assignments)) = (held.clone(), mpsc::unbounded_channel());
        let heartbeat = move || {
            let (worker, capabilities) = (worker.clone(), capabilities.clone());
            let held = listed.lock().unwrap().clone();
            let heartbeat = Heartbeat { worker, held, capabilities, sequence: 0 };
            SessionRequest { message: Some(session_request::Message::Heartbeat(heartbeat)) }
        };
        tokio::spawn(async move {
            let mut newest = 0;
            // A session ends when this machine is too busy for the heartbeats.
            loop {
                let (up, requests) = mpsc::channel(64);
                up.send(heartbeat()).await.unwrap();
                let Ok(mut down) = client.session(0, ReceiverStream::new(requests)).await else {
                    continue;
                };
                while let Ok(Some(SessionResponse { message })) = down.message().await {
                    match message {
                        Some(Down::Assignment(it)) if it.token.unwrap().sequence > newest => {
                            newest = it.token.unwrap().sequence;
                            assigned.send(it).ok();
                        }
                        Some(Down::HeartbeatAck(_)) => {
                            tokio::time::sleep(Duration::from_millis(20)).await;
                            up.send(heartbeat()).await.ok();
                        }
                        _ => {}
                    }
                }
            }
        });
        Self { held, assignments }
    }

    async fn take_step(&mut self) -> Option<AttemptRef> {
        let next = tokio::time::timeout(DEADLINE, self.assignments.recv());
        let Assignment { task, token, .. } = *next.await.unwrap().unwrap();
        *self.held.lock().unwrap() = vec![HeldAttempt { token, check: None }];
        Some(AttemptRef { task, token })
    }

    fn drop_step(&self) {
        self.held.lock().unwrap().clear();
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_step_is_tried_again_after_a_refused_or_missing_result_and_in_the_end_its_task_blocks() {
    let cluster = Cluster::with_lease(1, Duration::from_secs(4));
    cluster.apply_shop("true", "true", "true");
    cluster.submit("t1", &["--branch", "main"]);
    let (client, mut worker) = (cluster.client_of("n1"), OwnWorker::connect(&cluster, &[]).await);
    let approve = async |attempt, gate: &str| {
        let (decision, commit) = (Decision::Approved.into(), "c".repeat(40));
        let verdict = Some(Verdict { gate: gate.into(), decision, commit, ..Default::default() });
        let refusal =
            client.record_gate_verdict(RecordGateVerdictRequest { attempt, verdict }).await;
        assert_eq!(refusal.unwrap_err().code(), Code::FailedPrecondition);
    };

    // A verdict for another gate, after which the worker lets the step go.
    approve(worker.take_step().await, "secops").await;
    worker.drop_step();
    // No result at all.
    worker.take_step().await;
    worker.drop_step();
    // A verdict for another commit, after which the worker goes on listing the step.
    approve(worker.take_step().await, "qa").await;

    let task = cluster.settles_at("t1", "blocked");
    let events = items(&task["events"]);
    let failures: Vec<_> = events.filter(|event| event["kind"] == "failed").collect();
    let said = |text: &serde_json::Value, words| text.as_str().unwrap().contains(words);
    assert!(said(&failures[0]["message"], "this report is for another"), "{task}");
    assert!(said(&failures[1]["message"], "dropped the step without a result"), "{task}");
    assert!(
        said(&task["blocked"]["reason"], "was refused: task shop/t1 is not at commit"),
        "{task}"
    );
    assert_eq!((failures.len(), &task["blocked"]["origin"]), (2, &"infra".into()));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_delayed_copy_of_a_report_that_was_corrected_does_not_fail_its_step() {
    let cluster = Cluster::with_lease(1, Duration::from_secs(4));
    cluster.apply_shop("true", "true", "true");
    cluster.submit("t1", &["--branch", "main"]);
    let (client, mut worker) = (cluster.client_of("n1"), OwnWorker::connect(&cluster, &[]).await);
    let attempt = worker.take_step().await;
    let pin = async |commit: String| {
        let (attempt, base_commit) = (attempt.clone(), commit.clone());
        client.pin_revision(PinRevisionRequest { attempt, commit, base_commit }).await.is_ok()
    };

    assert!(!pin("bad".into()).await && pin("c".repeat(40)).await && !pin("bad".into()).await);
    // A refusal that counted would be named as the reason for the failure.
    worker.drop_step();
    worker.take_step().await;

    let events = cluster.task("t1")["events"].to_string();
    assert!(events.contains("dropped the step") && !events.contains("was refused"), "{events}");
}

#[tokio::test(flavor = "multi_thread")]
async fn only_one_attempt_runs_a_check_on_the_base_unless_its_worker_is_gone() {
    let cluster = Cluster::with_lease(1, DEADLINE * 2);
    cluster.apply_shop("true", "true", "true");
    let client = cluster.client_of("n1");
    let must_wait = async |attempt: &Option<AttemptRef>| {
        let (attempt, check, key) = (attempt.clone(), "qa".into(), "a".repeat(64));
        let request = FindCheckRunRequest { attempt, check, key, on_base: true };
        client.find_check_run(request).await.unwrap().is_under_way
    };
    cluster.submit("t1", &["--branch", "main"]);
    let gone = super::api::take_a_step(&client, 1).await;
    until("its session to end", || {
        cluster.json(&["cluster", "status"])["workers"][0]["connected"] == false
    });
    assert!(!must_wait(&gone).await);
    cluster.submit("t2", &["--branch", "main"]);
    let mut worker = OwnWorker::connect(&cluster, &[]).await;
    let live = worker.take_step().await;

    assert!(!must_wait(&live).await && must_wait(&gone).await);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_worker_gets_only_the_steps_that_it_says_it_can_do() {
    let mut cluster = Cluster::start(1);
    cluster.apply("plain", "[[gate]]\nname = 'qa'\n[[gate.check]]\nname = 't'\nrun = 'true'\n");
    cluster
        .apply("shop", "[[gate]]\nname = 'qa'\n[[gate.check]]\nname = 's'\nbuiltin = 'secrets'\n");
    cluster.repo.push("fix", &[("a.txt", "a")]);
    let mut worker = OwnWorker::connect(&cluster, &["step.gate", "check.run"]).await;

    cluster.submit("t1", &["--branch", "fix"]);
    let plain = ["task", "submit", "plain", "--id", "t2", "--title", "B", "--branch", "fix"];
    cluster.run(&plain).ok();

    assert_eq!(worker.take_step().await.unwrap().task.unwrap().id, "t2");
    let task = cluster.task("t1");
    assert!(task["waiting_for"].as_str().unwrap().contains("builtin.secrets"), "{task}");
    let status = cluster.json(&["cluster", "status"]);
    assert_eq!(status["workers"][0]["capabilities"], serde_json::json!(["check.run", "step.gate"]));

    cluster.start_worker("w1", 1);
    assert_eq!(cluster.settles_at("t1", "awaiting_user")["attempts"][0]["worker"], "w1");
}
