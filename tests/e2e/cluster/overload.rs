//! More requests, larger ones and slower readers than a cluster can serve.

use std::time::{Duration, Instant};

use gateraft_proto::metadata;
use gateraft_proto::v1::task_service_client::TaskServiceClient;
use gateraft_proto::v1::*;
use tokio::task::{JoinSet, block_in_place};
use tokio::time::{sleep, timeout};
use tonic::Code;

use crate::harness::*;

/// A project whose label no worker has, so its tasks stay where they are.
const IDLE: &str = "labels = ['none']\nagent.run = 'true'\n\
                    gate = [{ name = 'qa', check = [{ name = 'x', run = 'true' }] }]";

fn backlog(prefix: &str, count: usize) -> ImportTasksRequest {
    let task = |number| NewTask {
        id: format!("{prefix}{number}"),
        title: "A".into(),
        ..Default::default()
    };
    let tasks = (0..count).map(task).collect();
    ImportTasksRequest { project: "idle".into(), tasks, ..Default::default() }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_flood_of_submissions_is_refused_with_a_hint_while_running_work_goes_on_unrescued() {
    let mut cluster = Cluster::with_lease(1, 2 * LEASE);
    cluster.apply("idle", IDLE);
    cluster.apply_shop("note agent; hold agent; echo 1 > a", "true", "true");
    ["w1", "w2"].into_iter().for_each(|name| cluster.start_worker(name, 1));
    cluster.submit("live", &[]);
    cluster.await_notes(1);

    // Each of these takes half of the room for submissions.
    let (refusals, mut refused) = tokio::sync::mpsc::unbounded_channel();
    let mut flood = JoinSet::new();
    for sender in 0..6 {
        let (mut stub, refusals) =
            (TaskServiceClient::new(cluster.channel("n1")), refusals.clone());
        flood.spawn(async move {
            for round in 0.. {
                if let Err(status) =
                    stub.import_tasks(backlog(&format!("t{sender}-{round}-"), 512)).await
                {
                    refusals.send(status).unwrap();
                    sleep(Duration::from_millis(100)).await;
                }
            }
        });
    }
    let (began, mut hints) = (Instant::now(), 0);
    while began.elapsed() < 3 * LEASE || hints < 10 {
        let status = timeout(DEADLINE, refused.recv()).await.unwrap().unwrap();
        if status.code() != Code::ResourceExhausted {
            continue;
        }
        let hint = status.metadata().get(metadata::RETRY_AFTER_MS).unwrap().to_str().unwrap();
        assert!((100..300).contains(&hint.parse::<u64>().unwrap()), "{status}");
        hints += 1;
    }
    cluster.release("agent");
    let task = block_in_place(|| cluster.settles_at("live", "awaiting_user"));
    flood.shutdown().await;

    assert_eq!(items(&task["attempts"]).len(), 3, "{task}");
    assert_eq!(cluster.notes(), ["agent"]);

    // Our own client follows the hints until there is room.
    let client = cluster.client_of("n1");
    let imports = (0..6).map(|number| client.import_tasks(backlog(&format!("u{number}-"), 512)));
    let answers = futures::future::try_join_all(imports).await.unwrap();
    assert!(answers.iter().all(|answer| answer.added == 512));
}

#[tokio::test(flavor = "multi_thread")]
async fn watchers_that_never_read_hold_up_no_other_call_through_their_follower() {
    let cluster = Cluster::start(3);
    cluster.apply("idle", IDLE);
    let follower = cluster.follower();
    let client = cluster.client_of(&follower);
    // About 1 MB of events, which is more than the buffers on a watcher's way hold.
    for part in 0..5 {
        client.import_tasks(backlog(&format!("{}{part}-", "t".repeat(55)), 1_200)).await.unwrap();
    }
    let from_the_start = WatchRequest { cursor: "oldest".into(), ..Default::default() };
    let mut stalled = Vec::new();
    for _ in 0..30 {
        stalled.push(cluster.client_of(&follower).watch(from_the_start.clone()).await.unwrap());
    }

    let read_all = async {
        let (mut request, mut submitted) = (from_the_start, 0);
        let mut watcher = client.watch(request.clone()).await.unwrap();
        while submitted < 6_000 {
            match watcher.message().await {
                Ok(Some(WatchResponse { events, cursor })) => {
                    submitted += events.iter().filter(|e| e.r#type == "task.submitted").count();
                    request.cursor = cursor;
                }
                // An election ends the stream.
                _ => watcher = client.watch(request.clone()).await.unwrap(),
            }
        }
    };
    timeout(DEADLINE, read_all).await.expect("a reader is held up");
    assert_eq!(client.import_tasks(backlog("late", 1)).await.unwrap().added, 1);
}

#[tokio::test(flavor = "multi_thread")]
async fn requests_of_too_many_bytes_or_entries_are_refused_before_they_fill_memory() {
    let cluster = Cluster::start(1);
    cluster.apply("idle", IDLE);
    let peak_kib = || cluster.processes["n1"].memory_kib("VmHWM");
    let (before, stub) = (peak_kib(), TaskServiceClient::new(cluster.channel("n1")));
    let refusal = async |request| stub.clone().import_tasks(request).await.unwrap_err();
    let with_title = |bytes: usize| ImportTasksRequest {
        tasks: vec![NewTask { id: "t".into(), title: "x".repeat(bytes), ..Default::default() }],
        ..backlog("t", 0)
    };

    let too_long = refusal(with_title(5 << 20)).await;
    // A debug build would miss a keepalive while it encoded many more.
    let tasks = vec![NewTask::default(); 30_000];
    let too_many = refusal(ImportTasksRequest { tasks, ..backlog("t", 0) }).await;
    let at_once = futures::future::join_all((0..50).map(|_| refusal(with_title(4_000_000)))).await;

    assert_eq!(
        [too_long.code(), too_many.code()],
        [Code::OutOfRange; 2],
        "{too_long:?}, {too_many:?}"
    );
    assert!(too_many.message().contains("21000 entries"), "{too_many}");
    let codes: Vec<_> = at_once.iter().map(tonic::Status::code).collect();
    assert!(codes.contains(&Code::ResourceExhausted), "{codes:?}");
    // The 50 requests are 200 MB together.
    assert!(peak_kib() - before < 150_000, "{before} kB, and then {}", peak_kib());
}
