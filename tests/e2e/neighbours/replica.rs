//! Connections and requests that would use up a replica.

use std::fs;
use std::net::TcpStream;

use gateraft_proto::v1::task_service_client::TaskServiceClient;
use gateraft_proto::v1::{ReadLogRequest, WatchRequest};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tonic::Code;

use crate::harness::*;

/// Starts replicas that may have so many open files, each with the page. Returns the pages' ports.
fn start_with_files(replicas: usize, files: u32) -> (Cluster, Vec<Port>) {
    let own = getrlimit(Resource::Nofile);
    setrlimit(Resource::Nofile, Rlimit { current: own.maximum, ..own }).unwrap();
    let mut cluster = Cluster::prepare(replicas, ENDLESS_LEASE);
    let limited = cluster.path("bin/limited");
    install(&limited, &format!("ulimit -n {files}; exec '{}' \"$@\"", cluster.binary.display()));
    let unlimited = std::mem::replace(&mut cluster.binary, limited);
    let pages = Vec::from_iter((0..replicas).map(|_| Port::claim()));
    for (name, page) in cluster.replicas().iter().zip(&pages) {
        cluster.start_replica_with(name, &["--http", &page.address]);
    }
    cluster.binary = unlimited;
    cluster.apply_shop("true", "true", "true");
    (cluster, pages)
}

#[test]
fn idle_connections_on_both_ports_keep_no_caller_out_and_leave_files_for_a_snapshot() {
    let (cluster, pages) = start_with_files(1, 1_024);
    let flood =
        |address: &str| Vec::from_iter((0..1_060).map(|_| TcpStream::connect(address).unwrap()));

    let _idle = [flood(&pages[0].address), flood(&cluster.address("n1"))];

    cluster.submit("t1", &[]);
    assert_eq!(get(&pages[0].address, "/readyz").unwrap().0, 200);
    let snapshot = || fs::read(cluster.path("n1/snapshot")).ok();
    let before = snapshot();
    // A new access token is written to a snapshot at once.
    cluster.run(&["token", "create", "reader", "--role", "viewer"]).ok();
    until("a snapshot", || snapshot() != before);
    cluster.submit("t2", &[]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_leader_whose_connections_are_all_in_use_says_so_and_still_takes_its_replicas() {
    let (mut cluster, _pages) = start_with_files(3, 256);
    cluster.await_voters(&["n1", "n2", "n3"]);
    let (follower, mut watches) = (cluster.follower(), Vec::new());
    let leader = cluster.leader();
    let refusal = loop {
        let client = cluster.client_of(&leader).retrying(gateraft_proto::RetryFor::Time(LEASE));
        match client.watch(WatchRequest::default()).await {
            Ok(watch) => watches.push((client, watch)),
            Err(refusal) => break refusal.to_string(),
        }
        assert!(watches.len() < 256);
    };
    assert!(refusal.contains("its limit on open files") && watches.len() > 50, "{refusal}");
    let _idle = Vec::from_iter((0..300).map(|_| TcpStream::connect(cluster.address(&leader))));

    cluster.kill(&follower);
    cluster.start_replica(&follower);

    let flags = ["--id", "t1", "--title", "T", "--endpoints", &cluster.address(&follower)];
    until("a write through the restarted follower", || {
        cluster.run(&[&["task", "submit", "shop"], &flags[..]].concat());
        cluster.task_ids() == ["t1"]
    });
}

#[tokio::test]
async fn a_long_refusal_arrives_as_what_it_is_through_any_replica() {
    let cluster = Cluster::start(3);
    cluster.apply_shop("true", "true", "true");
    let id = |number: usize| format!("{:x<60}{}", "task", number % 400);
    let task = |n| format!("[[task]]\nid = '{}'\ntitle = 'T'\nafter = ['{}']\n", id(n), id(n + 1));
    fs::write(cluster.path("backlog.toml"), String::from_iter((0..400).map(task))).unwrap();

    for replica in [cluster.leader(), cluster.follower()] {
        let import = ["task", "import", "shop", "backlog.toml", "--endpoints"];
        let refused = cluster.run(&[&import[..], &[&cluster.address(&replica)]].concat());
        assert!(refused.stderr.contains("(391 more)"), "{refused:?}");
        refused.refused_with("would wait for each other for ever");

        let task = gateraft_proto::v1::TaskRef { project: "shop".into(), id: "é".repeat(30_000) };
        let request = ReadLogRequest { task: Some(task), ..Default::default() };
        let refusal = TaskServiceClient::new(cluster.channel(&replica)).read_log(request).await;
        let refusal = refusal.unwrap_err();
        assert!(refusal.code() == Code::InvalidArgument && refusal.message().len() <= 2_000);
    }
}
