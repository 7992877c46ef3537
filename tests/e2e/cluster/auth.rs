//! TLS, tokens and roles.

use std::fs;
use std::sync::Arc;

use gateraft_proto::credentials::{Tls, identity};
use gateraft_proto::v1::*;
use gateraft_proto::{Client, RetryFor};
use prost::Message;
use tonic::Code;

use crate::harness::*;

const READS: [&str; 15] = [
    "ClusterStatus",
    "GetMergeLine",
    "GetProjectReport",
    "GetReviewQueue",
    "GetTask",
    "ListAgents",
    "ListApprovals",
    "ListGateStates",
    "ListProjects",
    "ListTasks",
    "ReadDiff",
    "ReadLog",
    "SearchTasks",
    "Watch",
    "WhoAmI",
];

fn token(cluster: &Cluster, holder: &str) -> String {
    fs::read_to_string(cluster.path(format!("keys/{holder}/token"))).unwrap().trim().into()
}

/// Makes the call with an empty message, and returns its code unless the cluster is between leaders.
async fn call_empty(network: &Arc<Tls>, address: &str, path: &str, token: Option<&str>) -> Code {
    let mut grpc =
        tonic::client::Grpc::new(gateraft_proto::channel(network.clone(), address).unwrap());
    loop {
        let mut request = tonic::Request::new(tokio_stream::once(()));
        token.map(|token| {
            request
                .metadata_mut()
                .insert("authorization", format!("Bearer {token}").parse().unwrap())
        });
        grpc.ready().await.unwrap();
        let codec = tonic_prost::ProstCodec::<(), ()>::default();
        match grpc.streaming(request, path.parse().unwrap(), codec).await {
            Err(status)
                if ["no quorum", "passed the request on"]
                    .iter()
                    .any(|words| status.message().contains(words)) => {}
            answer => return answer.map_or_else(|status| status.code(), |_| Code::Ok),
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn every_rpc_is_open_to_just_its_roles_on_the_leader_and_through_a_follower() {
    let cluster = Cluster::secured(3);
    let tokens = [
        ("viewer", cluster.run(&["token", "create", "eve", "--role", "viewer"]).ok().trim().into()),
        ("worker", token(&cluster, "workers/w1")),
        ("operator", token(&cluster, "operator")),
    ];
    let network = Arc::new(Tls::new(&cluster.path("keys/operator"), None).unwrap());
    let files = prost_types::FileDescriptorSet::decode(DESCRIPTORS).unwrap().file;
    let mut calls = 0;
    for address in [cluster.leader(), cluster.follower()].map(|name| cluster.address(&name)) {
        for service in files.iter().flat_map(|file| &file.service) {
            for method in service.method.iter().map(|method| method.name()) {
                let path = format!("/gateraft.v1.{}/{method}", service.name());
                let is_workers = service.name() == "WorkerService" && method != "DrainWorker";
                for stranger in [None, Some("grt_guess")] {
                    assert_eq!(
                        call_empty(&network, &address, &path, stranger).await,
                        Code::Unauthenticated,
                        "{path}"
                    );
                }
                for (role, token) in &tokens {
                    let may = match *role {
                        _ if method == "AwaitLeader" => true,
                        "viewer" => READS.contains(&method),
                        "worker" => is_workers,
                        _ => !is_workers,
                    };
                    let code = call_empty(&network, &address, &path, Some(token)).await;
                    assert!(
                        code != Code::Unauthenticated && may == (code != Code::PermissionDenied),
                        "{role}, {path}: {code}"
                    );
                }
                calls += 1;
            }
        }
    }
    assert!(calls >= 2 * 55, "{calls}");
}

#[tokio::test(flavor = "multi_thread")]
async fn only_a_replicas_certificate_reaches_the_raft_service() {
    let cluster = Cluster::secured(1);
    let (keys, address) = (cluster.path("keys/replica"), cluster.address("n1"));
    let mut authority = rcgen::CertificateParams::default();
    authority.distinguished_name.push(rcgen::DnType::CommonName, "gateraft authority");
    let authority_key = fs::read_to_string(cluster.path("keys/authority/ca.key")).unwrap();
    let issuer = rcgen::Issuer::new(authority, rcgen::KeyPair::from_pem(&authority_key).unwrap());
    let (laptop, key) = (
        rcgen::CertificateParams::new(["laptop".into()]).unwrap(),
        rcgen::KeyPair::generate().unwrap(),
    );
    let laptop = (vec![laptop.signed_by(&key, &issuer).unwrap().into()], key.into());
    cluster.run(&["cluster", "credentials", "foreign"]).ok();
    let showing = |own| Arc::new(Tls::new(&keys, own).unwrap());
    let operator = token(&cluster, "operator");

    for network in [showing(None), showing(Some(laptop))] {
        for method in [
            "Identify",
            "Append",
            "RequestVote",
            "InstallSnapshot",
            "TransferLeader",
            "Announce",
            "Digest",
        ] {
            let path = format!("/gateraft.peer.v1.PeerService/{method}");
            assert_eq!(
                call_empty(&network, &address, &path, Some(&operator)).await,
                Code::Unauthenticated
            );
        }
    }
    let identify = async |folder| {
        let channel =
            gateraft_proto::channel(showing(Some(identity(folder).unwrap())), &address).unwrap();
        let mut stub = gateraft_proto::peer::peer_service_client::PeerServiceClient::new(channel);
        stub.identify(gateraft_proto::peer::IdentifyRequest {}).await.is_ok()
    };
    let foreign = cluster.path("foreign/replica");
    assert_eq!([identify(&keys).await, identify(&foreign).await], [true, false]);
    cluster
        .run(&["cluster", "status", "--credentials", "foreign/operator"])
        .refused_with("TLS failed");
    Output::of(cluster.command(&["cluster", "status"]).env_remove("GATERAFT_CREDENTIALS"))
        .refused_with("check --credentials");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_worker_reports_only_on_its_own_attempts_and_events_name_who_acted() {
    let mut cluster = Cluster::secured(3);
    cluster.start_worker("w1", 1);
    cluster.apply_shop("touch a", "note $(env | grep -c -e grt_ -e CREDENTIALS); hold qa", "true");
    cluster.run(&["token", "create", "ada", "--role", "operator", "--out", "ada"]).ok();
    cluster.submit("t1", &["--credentials", "ada"]);
    assert_eq!(cluster.await_notes(1), ["0"]);
    let network = Arc::new(Tls::new(&cluster.path("ada"), None).unwrap());
    let client =
        Client::new(network, &[cluster.address(&cluster.follower())], 1, RetryFor::Ever).unwrap();
    let [operator, other] = ["operator", "workers/w2"]
        .map(|holder| client.with_token(&token(&cluster, holder)).unwrap());
    let name = Some(TaskRef { project: "shop".into(), id: "t1".into() });
    let task = operator
        .get_task(GetTaskRequest { task: name.clone(), wait_after_event: None })
        .await
        .unwrap()
        .task
        .unwrap();
    let attempt = Some(AttemptRef { task: name, token: task.attempts[1].token });
    let verdict = Verdict {
        gate: "qa".into(),
        decision: Decision::Approved.into(),
        commit: task.commit().into(),
        ..Default::default()
    };
    let (wait, worker) = (
        Some(WaitRef { attempt: attempt.clone(), number: 1, check: None }),
        Some(WorkerId { name: "w1".into(), incarnation: 1 }),
    );

    let refusals = [
        other
            .record_gate_verdict(RecordGateVerdictRequest {
                attempt: attempt.clone(),
                verdict: Some(verdict),
            })
            .await
            .err(),
        other
            .record_spend(RecordSpendRequest { attempt, total_micros: 9, partial: false })
            .await
            .err(),
        other.ask_permission(AskPermissionRequest { wait, request: "x".into() }).await.err(),
        other
            .register_worker(RegisterWorkerRequest {
                worker: worker.clone(),
                slots: 1,
                ..Default::default()
            })
            .await
            .err(),
        other.sign_off(SignOffRequest { worker }).await.err(),
    ];
    cluster.release("qa");
    let task = cluster.settles_at("t1", "awaiting_user");

    assert_eq!(refusals.map(|error| error.unwrap().code()), [Code::PermissionDenied; 5]);
    let by = |kind: &str| items(&task["events"]).find(|e| e["kind"] == kind).unwrap()["by"].clone();
    assert_eq!([by("submitted"), by("approved")], ["ada", "w1"]);
}

#[test]
fn a_revoked_token_ends_its_worker_and_its_watch_and_no_restart_brings_it_back() {
    let mut cluster = Cluster::secured(1);
    cluster.start_worker("w1", 1);
    cluster.run(&["token", "create", "eve", "--role", "viewer", "--out", "eve"]).ok();
    cluster.spawn("watch", &["watch", "--cursor", "oldest", "--credentials", "eve"]);
    until("the watch to start", || cluster.processes["watch"].log().contains("token eve created"));

    ["w1", "eve"].iter().for_each(|name| drop(cluster.run(&["token", "revoke", name]).ok()));

    assert!(["w1", "watch"].iter().all(|name| cluster.exit_error(name).contains("was revoked")));
    cluster.kill("n1");
    cluster.start_replica("n1");
    cluster.leader();
    cluster
        .run(&["cluster", "status", "--credentials", "keys/workers/w1"])
        .refused_with("was revoked");
    let stored = [fs::read(cluster.path("n1/log/db")), fs::read(cluster.path("n1/snapshot"))]
        .map(Result::unwrap)
        .concat();
    assert!(!String::from_utf8_lossy(&stored).contains("grt_"));
}

#[test]
fn an_operator_who_has_lost_every_token_gets_back_in_through_a_replica() {
    let mut cluster = Cluster::secured(1);
    fs::rename(cluster.path("keys/operator"), cluster.path("lost")).unwrap();

    assert!(cluster.run(&["cluster", "credentials", "keys"]).ok().starts_with("Made: nothing new"));
    cluster.run(&["cluster", "credentials", "keys", "--reset-operator"]).ok();
    cluster.kill("n1");
    cluster.start_replica("n1");

    assert_eq!(items(&cluster.json(&["token", "list"])).len(), 3);
    cluster.run(&["token", "list", "--credentials", "lost"]).refused_with("was revoked");
}

#[test]
fn an_insecure_cluster_is_open_until_its_first_token_even_after_a_restart_without_a_quorum() {
    let mut cluster = Cluster::prepare(3, ENDLESS_LEASE);
    cluster.replicas().iter().for_each(|name| cluster.start_replica_with(name, &["--insecure"]));
    cluster.leader();
    cluster.run(&["token", "create", "eve", "--role", "viewer"]).refused_with("operator");
    cluster.run(&["token", "create", "ada", "--role", "operator", "--out", "ada"]).ok();
    cluster.run(&["token", "list"]).refused_with("needs a token");
    until("n1 to store its tokens", || cluster.path("n1/snapshot").exists());

    cluster.replicas().iter().for_each(|name| cluster.kill(name));
    cluster.start_replica_with("n1", &["--insecure"]);

    until("n1 to answer", || cluster.run(&["cluster", "status", "--credentials", "ada"]).code == 0);
    cluster.run(&["cluster", "status"]).refused_with("needs a token");
}
