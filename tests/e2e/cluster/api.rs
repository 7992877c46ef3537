//! The gRPC API, as another program would use it.

use gateraft_proto::Client;
use gateraft_proto::v1::*;
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;
use tonic::Code;
use tonic_health::pb::health_client::HealthClient;
use tonic_reflection::pb::v1 as reflection;

use crate::harness::*;

fn heartbeat(worker: &Option<WorkerId>) -> SessionRequest {
    let heartbeat = Heartbeat { worker: worker.clone(), ..Default::default() };
    SessionRequest { message: Some(session_request::Message::Heartbeat(heartbeat)) }
}

/// Registers as a new process under one name, and takes the step that it is given.
pub(super) async fn take_a_step(client: &Client, incarnation: u64) -> Option<AttemptRef> {
    let worker = Some(WorkerId { name: "by-hand".into(), incarnation });
    let register = RegisterWorkerRequest {
        worker: worker.clone(),
        slots: 1,
        replaces: Some(incarnation - 1),
        labels: vec![],
    };
    // The name is refused until the leader has seen the last session end.
    while client.register_worker(register.clone()).await.is_err() {}
    loop {
        let (up, requests) = mpsc::channel(1);
        up.send(heartbeat(&worker)).await.unwrap();
        let Ok(mut down) = client.session(0, ReceiverStream::new(requests)).await else { continue };
        while let Ok(Some(response)) = down.message().await {
            if let Some(session_response::Message::Assignment(assignment)) = response.message {
                return Some(AttemptRef { task: assignment.task, token: assignment.token });
            }
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_wrong_gate_and_a_stale_token_are_refused_and_a_repeat_gets_the_first_answer() {
    let cluster = Cluster::start(3);
    cluster.apply_shop("true", "true", "true");
    cluster.submit("t1", &["--branch", "main"]);
    let client = cluster.client_of(&cluster.follower());
    let commit = "c".repeat(40);
    let judge = async |attempt: &Option<AttemptRef>, gate: &str, decision: Decision| {
        let verdict = Verdict {
            gate: gate.into(),
            decision: decision.into(),
            commit: commit.clone(),
            ..Default::default()
        };
        let request = RecordGateVerdictRequest { attempt: attempt.clone(), verdict: Some(verdict) };
        client
            .record_gate_verdict(request)
            .await
            .map(|response| response.answer.unwrap())
            .map_err(|e| e.code())
    };
    let stale = take_a_step(&client, 1).await;
    let pin = PinRevisionRequest {
        attempt: stale.clone(),
        commit: commit.clone(),
        base_commit: commit.clone(),
    };
    client.pin_revision(pin).await.unwrap();
    let live = take_a_step(&client, 2).await;

    let is_confirmed = async |attempt: &Option<AttemptRef>| {
        client.confirm_attempt(ConfirmAttemptRequest { attempt: attempt.clone() }).await.is_ok()
    };
    assert!(is_confirmed(&live).await && !is_confirmed(&stale).await);
    let before = cluster.task("t1");
    assert_eq!(judge(&live, "secops", Decision::Approved).await, Err(Code::FailedPrecondition));
    assert_eq!(judge(&stale, "qa", Decision::Approved).await, Err(Code::FailedPrecondition));
    assert_eq!(judge(&live, "qa", Decision::Unspecified).await, Err(Code::InvalidArgument));
    assert_eq!(cluster.task("t1"), before);

    let first =
        Ok(Answer { status: "awaiting_secops".into(), next_action: Some("run_secops".into()) });
    assert_eq!(judge(&live, "qa", Decision::Approved).await, first);
    cluster.run(&["task", "cancel", "shop", "t1"]).ok();
    assert_eq!(judge(&live, "qa", Decision::Approved).await, first);
    assert_eq!(judge(&live, "qa", Decision::ChangesRequested).await, first);
    assert_eq!(verdicts(&cluster.task("t1")), ["qa approved"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_session_that_arrives_late_and_ends_leaves_the_live_one_in_work() {
    let cluster = Cluster::start(1);
    cluster.apply_shop("true", "true", "true");
    let client = cluster.client_of("n1");
    let worker = Some(WorkerId { name: "by-hand".into(), incarnation: 1 });
    client
        .register_worker(RegisterWorkerRequest {
            worker: worker.clone(),
            slots: 1,
            ..Default::default()
        })
        .await
        .unwrap();
    let (up, requests) = mpsc::channel(1);
    up.send(heartbeat(&worker)).await.unwrap();
    let mut live = client.session(0, ReceiverStream::new(requests)).await.unwrap();
    live.message().await.unwrap();
    let beat = heartbeat(&worker);
    tokio::spawn(async move {
        while up.send(beat.clone()).await.is_ok() {
            tokio::time::sleep(std::time::Duration::from_millis(500)).await;
        }
    });

    let mut late = client.session(0, tokio_stream::once(heartbeat(&worker))).await.unwrap();
    while let Ok(Some(_)) = late.message().await {}
    let task = Some(TaskRef { project: "shop".into(), id: "t1".into() });
    client
        .submit_task(SubmitTaskRequest { task, title: "A".into(), ..Default::default() })
        .await
        .unwrap();

    let assigned = async {
        loop {
            if let Some(session_response::Message::Assignment(_)) =
                live.message().await.unwrap().unwrap().message
            {
                break;
            }
        }
    };
    tokio::time::timeout(DEADLINE, assigned).await.unwrap();
}

#[tokio::test(flavor = "multi_thread")]
async fn lists_are_paged_and_bad_requests_get_their_codes() {
    let cluster = Cluster::start(3);
    cluster.apply_shop("true", "true", "true");
    let client = cluster.client_of(&cluster.follower());
    let submit = |project: &str, id: &str, title: &str| {
        let task = Some(TaskRef { project: project.into(), id: id.into() });
        let request = SubmitTaskRequest {
            task,
            title: title.into(),
            branch: Some("main".into()),
            ..Default::default()
        };
        let client = client.clone();
        async move { client.submit_task(request).await.map(drop).map_err(|error| error.code()) }
    };
    for batch in 0..11 {
        let submissions: tokio::task::JoinSet<_> =
            (0..100).map(|n| submit("shop", &format!("t{batch}-{n}"), "A")).collect();
        assert!(submissions.join_all().await.iter().all(Result::is_ok));
    }

    for list in
        [&["task", "list", "shop", "--status", "awaiting_qa"][..], &["gate", "list", "shop"]]
    {
        assert_eq!(items(&cluster.json(list)).len(), 1100);
    }
    assert_eq!(submit("shop", "t0-0", "A").await, Ok(()));
    assert_eq!(submit("shop", "t0-0", "B").await, Err(Code::AlreadyExists));
    assert_eq!(submit("nope", "t1", "A").await, Err(Code::NotFound));
    assert_eq!(submit("shop", "../t1", "A").await, Err(Code::InvalidArgument));
    assert_eq!(submit("shop", "t1", &"A".repeat(2000)).await, Err(Code::InvalidArgument));
    assert_eq!(submit("shop", "t1", &"A".repeat(5 << 20)).await, Err(Code::OutOfRange));
    cluster.run(&["task", "list", "shop", "--status", "blokced"]).refused_with("is none of");
}

#[tokio::test(flavor = "multi_thread")]
async fn agents_and_tokens_are_paged_too() {
    let cluster = Cluster::start(1);
    let gate = "gate = [{ name = 'qa', check = [{ name = 'x', run = 'true' }] }]";
    cluster.apply(
        "shop",
        &format!("agent = {{ run = 'true', modules = ['a', 'b'], parallel = 550 }}\n{gate}"),
    );
    let open = cluster.client_of("n1");
    let agents = ListAgentsRequest { project: "shop".into(), ..Default::default() };
    assert_eq!(open.list_agents(agents).await.unwrap().agents.len(), 1000);
    assert_eq!(items(&cluster.json(&["agent", "list", "shop"])).len(), 1100);

    let token = |name: String| CreateTokenRequest {
        sha256: gateraft_proto::credentials::hash(&name),
        name,
        role: "operator".into(),
        ..Default::default()
    };
    open.create_token(token("first".into())).await.unwrap();
    let client = open.with_token("first").unwrap();
    let more = (1..1100).map(|number| client.create_token(token(format!("t{number}"))));
    futures::future::try_join_all(more).await.unwrap();
    assert_eq!(client.list_tokens(Default::default()).await.unwrap().tokens.len(), 1000);
    let listed = Output::of(cluster.command(&["token", "list"]).env("GATERAFT_TOKEN", "first"));
    assert_eq!(listed.ok().lines().count(), 1 + 1100);
}

#[tokio::test(flavor = "multi_thread")]
async fn health_and_reflection_answer_as_grpcurl_expects() {
    let mut cluster = Cluster::start(3);
    let leader = cluster.leader();
    let (others, mut followers): (Vec<_>, Vec<_>) =
        cluster.replicas().into_iter().partition(|name| *name == leader);
    let channel = cluster.channel(&followers.remove(0));
    let await_health = async |expected: &str| {
        let mut watch = HealthClient::new(channel.clone())
            .watch(tonic_health::pb::HealthCheckRequest::default())
            .await
            .unwrap();
        let seen = async {
            while watch.get_mut().message().await.unwrap().unwrap().status().as_str_name()
                != expected
            {}
        };
        tokio::time::timeout(DEADLINE, seen).await.unwrap();
    };

    await_health("SERVING").await;
    others.iter().chain(&followers).for_each(|name| cluster.kill(name));
    await_health("NOT_SERVING").await;

    let list = reflection::server_reflection_request::MessageRequest::ListServices(String::new());
    let request =
        reflection::ServerReflectionRequest { host: String::new(), message_request: Some(list) };
    let mut stub = reflection::server_reflection_client::ServerReflectionClient::new(channel);
    let mut answers =
        stub.server_reflection_info(tokio_stream::once(request)).await.unwrap().into_inner();
    let services = format!("{:?}", answers.message().await.unwrap());
    for service in ["Admin", "Project", "Task", "Worker"] {
        assert!(services.contains(&format!("gateraft.v1.{service}Service")), "{services}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn parallelizing_without_a_base_agent_fails_its_precondition() {
    let cluster = Cluster::start(1);
    cluster.apply("shop", "gate = [{ name = 'qa', check = [{ name = 'x', run = 'true' }] }]");
    let client = cluster.client_of("n1");
    let request = ParallelizeAgentRequest {
        project: "shop".into(),
        module: "main".into(),
        ..Default::default()
    };

    assert_eq!(
        client.parallelize_agent(request).await.unwrap_err().code(),
        Code::FailedPrecondition
    );
    let list = client
        .list_agents(ListAgentsRequest { project: "shop".into(), ..Default::default() })
        .await
        .unwrap();
    assert!(list.agents.is_empty() && list.events.is_empty());
}

#[tokio::test(flavor = "multi_thread")]
async fn the_largest_backlog_reaches_every_replica_and_one_byte_more_is_refused() {
    let cluster = Cluster::start(3);
    cluster.apply_shop("true", "true", "true");
    let task = |number: usize| NewTask {
        id: format!("{number:04}"),
        title: "x".repeat(203 + usize::from(number < 7152)),
        ..Default::default()
    };
    let request = ImportTasksRequest {
        project: "shop".into(),
        tasks: (0..10_000).map(task).collect(),
        ..Default::default()
    };
    let mut too_large = request.clone();
    too_large.tasks[0].title.push('x');
    let client = cluster.client_of(&cluster.follower());

    assert_eq!(client.import_tasks(too_large).await.unwrap_err().code(), Code::InvalidArgument);
    assert_eq!(client.import_tasks(request).await.unwrap().added, 10_000);
    until("every replica to apply it", || {
        let members = cluster.json(&["cluster", "status"])["members"].take();
        items(&members).all(|member| member["lag"] == 0)
    });
}

#[tokio::test(flavor = "multi_thread")]
async fn a_watcher_gets_only_the_types_that_it_names() {
    let cluster = Cluster::start(1);
    cluster.apply_shop("true", "true", "true");
    cluster.submit("t1", &[]);
    cluster.run(&["task", "cancel", "shop", "t1"]).ok();
    let types = vec!["project.applied".into(), "task.cancelled".into()];
    let request = WatchRequest { cursor: "oldest".into(), types: types.clone(), project: None };

    let mut watch = cluster.client_of("n1").watch(request).await.unwrap();

    let events = watch.message().await.unwrap().unwrap().events;
    assert_eq!(Vec::from_iter(events.into_iter().map(|event| event.r#type)), types);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_call_on_a_session_has_the_effect_of_its_rpc_and_a_refused_one_has_none() {
    let cluster = Cluster::start(1);
    cluster.apply_shop("true", "true", "true");
    cluster.submit("t1", &[]);
    let client = cluster.client_of("n1");
    let (stale, live) = (take_a_step(&client, 1).await, take_a_step(&client, 2).await);
    let (up, requests) = mpsc::channel(4);
    up.send(heartbeat(&Some(WorkerId { name: "by-hand".into(), incarnation: 2 }))).await.unwrap();
    let mut down = client.session(0, ReceiverStream::new(requests)).await.unwrap();
    let mut record = async |attempt, commit: &str| {
        let (commit, base_commit) = (commit.repeat(40), "b".repeat(40));
        let request = RecordRevisionRequest { attempt, commit, base_commit, summary: None };
        let call = Call { id: 7, request: Some(call::Request::RecordRevision(request)) };
        let message = Some(session_request::Message::Call(call.into()));
        up.send(SessionRequest { message }).await.unwrap();
        loop {
            let message = down.message().await.unwrap().unwrap().message;
            if let Some(session_response::Message::CallResult(result)) = message {
                return (result.id, result.answer.map(|answer| answer.status));
            }
        }
    };

    assert_eq!(record(stale, "a").await, (7, None));
    assert_eq!(record(live, "c").await, (7, Some("awaiting_qa".into())));
    assert_eq!(cluster.task("t1")["commit"], "c".repeat(40));
}
