//! What a group of one refuses: half a data folder, calls that are meant for another, and proposals
//! of another term.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use gateraft_proto::Tcp;
use gateraft_proto::peer::announce_response::Standing;
use gateraft_proto::peer::peer_service_server::PeerService;
use gateraft_proto::peer::{AnnounceRequest, HoldOpenRequest, Route};
use tempfile::TempDir;
use tonic::Request;

use crate::storage::tests::{Stateless, new_disk};
use crate::{Disk, Group, Key, Member, Role, Settings, SledDisk, WriteError, offline};

const ID: u64 = 1;
const CLUSTER: u64 = 2;

fn own() -> Member {
    Member { name: "n1".into(), address: "127.0.0.1:0".into() }
}

/// The disk of a cluster's only member, which has a snapshot.
async fn founded() -> (TempDir, SledDisk) {
    let (folder, disk) = new_disk();
    offline::create_cluster(&disk, own(), [ID, CLUSTER], 1, b"state").await.unwrap();
    (folder, disk)
}

async fn open(disk: SledDisk) -> io::Result<Group> {
    let settings = Settings {
        own: own(),
        initial_members: vec![own()],
        join: Vec::new(),
        format: 1,
        election_timeout: Duration::from_millis(150),
        entries_between_snapshots: 100,
        seed: 1,
    };
    Group::open(settings, Arc::new(disk), Arc::new(Tcp), Arc::new(Stateless)).await
}

async fn leading() -> (TempDir, Group) {
    let (folder, disk) = founded().await;
    let group = open(disk).await.unwrap();
    let running = group.clone();
    tokio::spawn(async move { running.run().await });
    group.role().wait_for(|role| matches!(role, Role::Leader { .. })).await.unwrap();
    (folder, group)
}

#[tokio::test]
async fn a_log_without_its_snapshot_and_a_snapshot_without_its_log_are_refused() {
    let (folder, disk) = founded().await;
    std::fs::remove_file(folder.path().join("snapshot")).unwrap();
    assert!(open(disk).await.is_err_and(|it| it.to_string().contains("snapshot is missing")));

    let (_folder, disk) = founded().await;
    disk.commit([Key::Identity, Key::Vote, Key::Purged].map(|key| (key, None)).into())
        .await
        .unwrap();
    assert!(open(disk).await.is_err_and(|it| it.to_string().contains("a snapshot and no log")));
}

#[tokio::test]
async fn a_call_for_another_folder_or_another_cluster_is_refused() {
    let (_folder, group) = leading().await;
    let is_taken = async |target_id, cluster_id| {
        let route = Some(Route { cluster_id, target_id });
        group.hold_open(Request::new(HoldOpenRequest { route })).await.is_ok()
    };

    assert!(is_taken(ID, CLUSTER).await);
    assert!(!is_taken(ID + 1, CLUSTER).await);
    assert!(!is_taken(ID, CLUSTER + 1).await);
}

#[tokio::test]
async fn a_folder_that_was_once_a_member_is_turned_away() {
    let (_folder, group) = leading().await;
    let request = AnnounceRequest {
        name: "n2".into(),
        id: ID + 1,
        address: "127.0.0.1:0".into(),
        cluster_id: Some(CLUSTER),
        was_admitted: true,
        format: 1,
    };

    let standing = loop {
        match group.hear_announcement(request.clone()).await.standing() {
            Standing::Unspecified | Standing::Leaderless => tokio::task::yield_now().await,
            standing => break standing,
        }
    };

    assert_eq!(standing, Standing::Refused);
}

#[tokio::test]
async fn what_was_decided_in_an_earlier_term_is_not_proposed() {
    let (_folder, group) = leading().await;
    let propose = async |term| group.propose(term, "command".into()).await.await;

    assert!(propose(group.term()).await.is_ok());
    assert!(matches!(propose(group.term() - 1).await, Err(WriteError::NotLeader)));
}
