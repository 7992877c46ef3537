//! A cluster on loopback is its account's alone: its ports, its page and its folders.

use std::fs::{self, Permissions};
use std::io::{Read, Write};
use std::net::TcpStream;
use std::os::unix::fs::PermissionsExt;
use std::sync::Arc;

use gateraft_proto::local::LINE_START;
use gateraft_proto::peer::IdentifyRequest;
use gateraft_proto::peer::peer_service_client::PeerServiceClient;
use gateraft_proto::v1::ListProjectsRequest;
use gateraft_proto::v1::project_service_client::ProjectServiceClient;
use gateraft_proto::{Tcp, metadata};
use tonic::Code;

use crate::harness::*;

/// Runs a command as an account that cannot read this one's files.
fn as_stranger(cluster: &Cluster, args: &[&str]) -> Output {
    Output::of(cluster.command(args).env("HOME", cluster.path("elsewhere")))
}

#[tokio::test(flavor = "multi_thread")]
async fn only_the_account_reaches_the_api_and_the_raft_service_on_any_replica() {
    let cluster = Cluster::start(3);
    for name in [cluster.leader(), cluster.follower()] {
        let address = cluster.address(&name);
        let list = ["token", "list", "--endpoints", &address];
        cluster.run(&list).ok();
        as_stranger(&cluster, &list).refused_with("needs a token");

        let plain = gateraft_proto::channel(Arc::new(Tcp), &address).unwrap();
        let identify =
            async |channel| PeerServiceClient::new(channel).identify(IdentifyRequest {}).await;
        assert!(identify(cluster.channel(&name)).await.is_ok());
        assert_eq!(identify(plain.clone()).await.unwrap_err().code(), Code::Unauthenticated);

        // What replicas tell each other of a caller counts for nothing from the caller.
        for claims in
            [&[metadata::FROM_ACCOUNT][..], &[metadata::FROM_ACCOUNT, metadata::FORWARDED]]
        {
            let mut request = tonic::Request::new(ListProjectsRequest::default());
            for claim in claims {
                request.metadata_mut().insert(*claim, "true".parse().unwrap());
            }
            assert!(ProjectServiceClient::new(plain.clone()).list_projects(request).await.is_err());
        }
    }
}

#[test]
fn a_new_replica_stays_closed_when_it_restarts_before_its_cluster_has_formed() {
    let mut cluster = Cluster::prepare(3, ENDLESS_LEASE);
    for _ in 0..2 {
        cluster.start_replica("n1");
        until("n1 to answer", || cluster.run(&["cluster", "status"]).stdout.contains("n1"));

        as_stranger(&cluster, &["cluster", "status"]).refused_with("needs a token");
        cluster.kill("n1");
    }
}

#[test]
fn the_account_gives_others_access_tokens_of_any_role_and_stays_in_itself() {
    let cluster = Cluster::start(1);
    for (name, role) in [("eve", "viewer"), ("ada", "operator")] {
        cluster.run(&["token", "create", name, "--role", role, "--out", name]).ok();
    }

    as_stranger(&cluster, &["cluster", "status", "--credentials", "eve"]).ok();
    cluster.run(&["cluster", "pause", "--credentials", "eve"]).refused_with("has the role viewer");
    cluster.run(&["token", "revoke", "ada"]).ok();
    cluster.run(&["cluster", "pause"]).ok();
}

#[test]
fn the_tokens_of_a_port_and_of_its_page_end_with_their_replica() {
    let (mut cluster, http) = (Cluster::prepare(1, ENDLESS_LEASE), Port::claim());
    let (address, tokens) = (cluster.address("n1"), cluster.local_tokens());
    let start = |cluster: &mut Cluster| {
        cluster.start_replica_with("n1", &["--http", &http.address]);
        cluster.leader();
        [&address, &http.address].map(|address| tokens.find(address.parse().unwrap()).unwrap())
    };
    let [old, of_old_page] = start(&mut cluster);
    cluster.kill("n1");
    assert_eq!(tokens.find(address.parse().unwrap()), None);
    let [new, of_page] = start(&mut cluster);

    let is_answered = |token: &str| {
        let mut stream = TcpStream::connect(&address).unwrap();
        stream.write_all(format!("{LINE_START}{token}\n").as_bytes()).unwrap();
        stream.read(&mut [0]).is_ok_and(|count| count == 1)
    };
    assert_eq!([&new, &old, &of_page].map(|token| is_answered(token)), [true, false, false]);
    let signs_in = |url: &str| {
        let path = url.strip_prefix(&format!("http://{}", http.address)).unwrap();
        exchange(&http.address, path, "").unwrap().contains("set-cookie")
    };
    let stale = gateraft_web::sign_in_address(http.address.parse().unwrap(), &of_old_page);
    assert!(get(&http.address, "/").unwrap().0 == 401 && !signs_in(&stale));
    let new_address = || cluster.run(&["page", "--http", &http.address]).ok().trim().to_owned();
    let printed = new_address();
    let log = cluster.processes["n1"].log();
    assert!(!log.contains(&of_page) && log.contains(&format!("tokens/{}", http.address)), "{log}");
    let cookie = cookie_from(&printed);
    let status_with = |line: String| get_with(&http.address, "/", &(line + "\r\n")).unwrap().0;
    assert_eq!(status_with(format!("Cookie: {cookie}")), 200);
    // The cookie's value is no token.
    let value = cookie.split_once('=').unwrap().1;
    assert_eq!(status_with(format!("Authorization: Bearer {value}")), 401);
    until("the opened address to expire", || !signs_in(&printed));
    // Another salt does not bring it back.
    assert!(!signs_in(&printed.replace("code=", "code=0")));
    assert!(signs_in(&new_address()));
}

#[test]
fn folders_that_were_made_beforehand_become_private_and_other_files_there_stay_as_they_are() {
    let mut cluster = Cluster::prepare(1, ENDLESS_LEASE);
    for folder in ["n1", "w1", "w1/logs", "w2", "w2/other"] {
        fs::create_dir(cluster.path(folder)).unwrap();
        fs::set_permissions(cluster.path(folder), Permissions::from_mode(0o755)).unwrap();
    }

    cluster.start_replica("n1");
    cluster.leader();
    ["w1", "w2"].iter().for_each(|name| cluster.start_worker(name, 1));

    let of_others = |path: &str| cluster.path(path).metadata().unwrap().permissions().mode() & 0o77;
    let tokens = ".local/state/gateraft/tokens";
    for path in ["n1", "n1/log", "n1/format", "w1", "w1/logs", "w2/clones", "w2/logs", tokens] {
        assert_eq!(of_others(path), 0, "{path}");
    }
    assert_eq!([of_others("w2"), of_others("w2/other")], [0o55; 2]);
}
