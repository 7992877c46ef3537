//! A group of one, given half a data folder, calls that are meant for another, proposals of another
//! term, and a snapshot at odds with its log.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use gateraft_proto::Tcp;
use gateraft_proto::peer::announce_response::Standing;
use gateraft_proto::peer::peer_service_server::PeerService;
use gateraft_proto::peer::{AnnounceRequest, AppendRequest, HoldOpenRequest, Route};
use openraft::EntryPayload;
use tempfile::TempDir;
use tonic::Request;

use crate::storage::tests::{Stateless, new_disk};
use crate::types::{
    Entry, LeaderId, LogId, Membership, Snapshot, SnapshotMeta, StoredMembership, Vote,
};
use crate::{Disk, Group, Key, Member, Role, Settings, SledDisk, WriteError, offline, wire};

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

/// A replica that has restarted does not know how much of its log is committed.
#[tokio::test]
async fn a_snapshot_replaces_a_conflicting_entry_after_two_changes_of_members() {
    const LEADER: u64 = 9;
    let (_folder, disk) = founded().await;
    let group = open(disk).await.unwrap();
    let founding = group.raft.with_raft_state(|state| state.log_ids.last().copied()).await;
    let founding = founding.unwrap().unwrap();
    let leader_id = |term| LeaderId { term, node_id: LEADER };
    let vote = |term| Vote { leader_id: leader_id(term), committed: true };
    let id = |term, step| LogId::new(leader_id(term), founding.index + step);
    let nodes = BTreeMap::from([(ID, own()), (LEADER, own())]);
    let members = Membership::new(vec![[ID, LEADER].into()], nodes).unwrap();
    let change = || EntryPayload::Membership(members.clone());
    let entries = [(1, change()), (2, change()), (3, EntryPayload::Blank)]
        .map(|(step, payload)| wire::entry_out(&Entry { log_id: id(50, step), payload }));
    let request = AppendRequest {
        route: Some(Route { cluster_id: CLUSTER, target_id: ID }),
        vote: Some(wire::vote_out(&vote(50))),
        previous: Some(wire::log_id_out(founding)),
        entries: entries.into(),
        ..AppendRequest::default()
    };
    assert_eq!(group.append(Request::new(request)).await.unwrap().into_inner().refusal, None);

    let meta = SnapshotMeta {
        last_log_id: Some(id(51, 3)),
        last_membership: StoredMembership::new(Some(id(50, 2)), members),
    };
    let answer = group.install(vote(51), Snapshot { meta, snapshot: "state".into() }).await;

    assert_eq!(answer.unwrap(), vote(51));
    let last = group.raft.with_raft_state(|state| state.log_ids.last().copied()).await;
    assert_eq!(last.unwrap(), Some(id(51, 3)));
}
