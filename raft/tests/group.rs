//! Tests of real Raft groups, on sled and loopback TCP.

use std::collections::BTreeMap;
use std::io;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use bytes::Bytes;
use gateraft_proto::peer::peer_service_client::PeerServiceClient;
use gateraft_proto::peer::peer_service_server::PeerServiceServer;
use gateraft_proto::{Tcp, peer};
use gateraft_raft::{
    Batch, Contents, Disk, Group, Key, Member, Reply, Role, Settings, SledDisk, StateMachine,
};
use tempfile::TempDir;
use tokio::net::TcpListener;
use tonic::transport::server::TcpIncoming;

/// A state machine that keeps every payload, one after the other.
#[derive(Default)]
struct Tape {
    bytes: Mutex<Vec<u8>>,
    restored: Mutex<bool>,
}

impl StateMachine for Tape {
    fn apply(&self, _: u64, _: u64, payload: &[u8]) -> io::Result<Reply> {
        if payload == b"from the future" {
            return Err(io::Error::other("unknown version"));
        }
        self.bytes.lock().unwrap().extend(payload);
        Ok(Box::new(()))
    }
    fn freeze(&self) -> Contents {
        let bytes = self.bytes.lock().unwrap().clone();
        Box::new(move |out| out.write_all(&bytes))
    }
    fn restore(&self, snapshot: &[u8]) -> io::Result<()> {
        *self.restored.lock().unwrap() = true;
        *self.bytes.lock().unwrap() = snapshot.into();
        Ok(())
    }
    fn format(&self) -> u32 {
        if self.bytes.lock().unwrap().ends_with(b"barrier") { 2 } else { 1 }
    }
}

/// A real disk that records which keys have been deleted from it.
struct Watched {
    disk: SledDisk,
    deleted: Mutex<Vec<Key>>,
    /// Whether it refuses to write the files beside the log.
    is_full: Mutex<bool>,
}

impl Watched {
    fn ensure_room(&self) -> io::Result<()> {
        if *self.is_full.lock().unwrap() { Err(io::Error::other("disk full")) } else { Ok(()) }
    }
}

#[async_trait::async_trait]
impl Disk for Watched {
    async fn format(&self) -> io::Result<u32> {
        self.disk.format().await
    }
    async fn raise_format(&self, to: u32) -> io::Result<()> {
        self.ensure_room()?;
        self.disk.raise_format(to).await
    }
    async fn load(&self) -> io::Result<BTreeMap<Key, Bytes>> {
        self.disk.load().await
    }
    async fn commit(&self, batch: Batch) -> io::Result<()> {
        let deleted = batch.iter().filter(|(_, value)| value.is_none()).map(|(key, _)| *key);
        self.deleted.lock().unwrap().extend(deleted);
        self.disk.commit(batch).await
    }
    async fn load_snapshot(&self) -> io::Result<Option<Bytes>> {
        self.disk.load_snapshot().await
    }
    async fn save_snapshot(&self, file: Contents) -> io::Result<()> {
        self.ensure_room()?;
        self.disk.save_snapshot(file).await
    }
}

struct Replica {
    group: Group,
    tape: Arc<Tape>,
    disk: Arc<Watched>,
    address: String,
    stopped: tokio::task::JoinHandle<io::Error>,
    /// A lock that keeps the replica from answering any call while it is held.
    door: Arc<tokio::sync::RwLock<()>>,
    _folder: TempDir,
}

async fn start(count: usize) -> Vec<Replica> {
    let mut listeners = Vec::new();
    let mut members = Vec::new();
    for number in 0..count {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        members.push(Member {
            name: format!("n{number}"),
            address: listener.local_addr().unwrap().to_string(),
        });
        listeners.push(listener);
    }
    let mut replicas = Vec::new();
    for (seed, (member, listener)) in (0..).zip(members.iter().zip(listeners)) {
        let (folder, tape) = (TempDir::new().unwrap(), Arc::new(Tape::default()));
        let settings = Settings {
            own: member.clone(),
            join: Vec::new(),
            format: 1,
            initial_members: members.clone(),
            election_timeout: Duration::from_millis(600),
            entries_between_snapshots: 20,
            seed,
        };
        let disk = Arc::new(Watched {
            disk: SledDisk::open(folder.path()).unwrap(),
            deleted: Mutex::default(),
            is_full: Mutex::default(),
        });
        let group = Group::open(settings, disk.clone(), Arc::new(Tcp), tape.clone()).await.unwrap();
        let door = Arc::new(tokio::sync::RwLock::new(()));
        let shut = door.clone();
        let service = PeerServiceServer::with_interceptor(group.clone(), move |request| {
            shut.try_read().map(|_| request).map_err(|_| tonic::Status::unavailable("shut"))
        });
        let incoming = TcpIncoming::from(listener).with_nodelay(Some(true));
        tokio::spawn(gateraft_proto::server().serve_with_incoming(service, incoming));
        let running = group.clone();
        let stopped = tokio::spawn(async move { running.run().await });
        replicas.push(Replica {
            group,
            tape,
            disk,
            address: member.address.clone(),
            stopped,
            door,
            _folder: folder,
        });
    }
    replicas
}

async fn eventually(mut holds: impl AsyncFnMut() -> bool) {
    let wait = async {
        while !holds().await {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(60), wait).await.expect("it never came to pass");
}

async fn try_write(replicas: &[Replica], payload: &[u8]) -> bool {
    for Replica { group, .. } in replicas {
        let role = group.role().borrow().clone();
        if let Role::Leader { term } = role
            && group.propose(term, payload.to_vec().into()).await.await.is_ok()
        {
            return true;
        }
    }
    false
}

#[tokio::test(flavor = "multi_thread")]
async fn a_replica_that_missed_compacted_entries_catches_up_from_a_chunked_snapshot() {
    let replicas = start(3).await;
    eventually(async || try_write(&replicas, b"first").await).await;
    let is_follower =
        |replica: &&Replica| !matches!(*replica.group.role().borrow(), Role::Leader { .. });
    // Cut off a follower. If it was elected just before that, it would lead the writes, so try
    // again until it has missed a write and cannot be elected.
    let (laggard, shut) = loop {
        let laggard = replicas.iter().rfind(is_follower).unwrap();
        let shut = laggard.door.write().await;
        eventually(async || try_write(&replicas, b"second").await).await;
        if is_follower(&laggard) {
            break (laggard, shut);
        }
    };
    // 6 MiB in all, which is more than one gRPC message holds.
    for number in 0..60 {
        eventually(async || try_write(&replicas, &vec![number; 100 << 10]).await).await;
    }
    // Wait for compaction, which comes some time after the writes. Until then, the follower could
    // catch up from the log.
    for other in replicas.iter().filter(|other| other.address != laggard.address) {
        eventually(async || other.disk.deleted.lock().unwrap().contains(&Key::Entry(15))).await;
    }
    drop(shut);

    let tapes = || replicas.iter().map(|replica| replica.tape.bytes.lock().unwrap().clone());
    eventually(async || tapes().min() == tapes().max()).await;
    assert!(laggard.tape.bytes.lock().unwrap().len() > 6_000_000);
    assert!(*laggard.tape.restored.lock().unwrap());
}

#[tokio::test(flavor = "multi_thread")]
async fn a_call_for_another_cluster_or_data_folder_is_turned_away() {
    let replicas = start(1).await;
    eventually(async || try_write(&replicas, b"first").await).await;
    let mut stub = PeerServiceClient::new(
        gateraft_proto::channel(Arc::new(Tcp), &replicas[0].address).unwrap(),
    );
    let who = stub.identify(peer::IdentifyRequest {}).await.unwrap().into_inner();
    let right = peer::Route { cluster_id: who.cluster_id.unwrap(), target_id: who.id };
    let mut ask = async |route| {
        let vote = Some(peer::Vote { term: 99, node_id: 5, committed: false });
        let request = peer::RequestVoteRequest {
            route: Some(route),
            vote,
            pre_vote: true,
            ..Default::default()
        };
        stub.request_vote(request)
            .await
            .map(|answer| answer.into_inner().granted)
            .map_err(|status| status.code())
    };

    let refused = Err(tonic::Code::FailedPrecondition);
    assert_eq!(ask(peer::Route { cluster_id: 1, ..right }).await, refused);
    assert_eq!(ask(peer::Route { target_id: 1, ..right }).await, refused);
    // A pre-vote from a replica with an empty log is answered with no, and changes no term.
    assert_eq!(ask(right).await, Ok(false));
    assert!(replicas[0].group.term() < 99);
}

#[tokio::test(flavor = "multi_thread")]
async fn an_entry_that_the_machine_cannot_read_stops_the_replica_with_its_message() {
    let mut replicas = start(1).await;
    eventually(async || try_write(&replicas, b"first").await).await;

    assert!(!try_write(&replicas, b"from the future").await);

    let error = replicas.remove(0).stopped.await.unwrap().to_string();
    assert_eq!(error, "unknown version");
}

/// A cluster of one that has begun to serve, and whose disk then takes nothing but the log.
async fn start_and_fill_the_disk() -> Vec<Replica> {
    let replicas = start(1).await;
    eventually(async || try_write(&replicas, b"first").await).await;
    *replicas[0].disk.is_full.lock().unwrap() = true;
    replicas
}

#[tokio::test(flavor = "multi_thread")]
async fn a_format_that_cannot_be_marked_stops_the_replica_with_the_disks_message() {
    let mut replicas = start_and_fill_the_disk().await;

    eventually(async || {
        try_write(&replicas, b"barrier").await || replicas[0].stopped.is_finished()
    })
    .await;

    assert_eq!(replicas.remove(0).stopped.await.unwrap().to_string(), "disk full");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_snapshot_that_cannot_be_saved_stops_the_replica_with_the_disks_message() {
    let mut replicas = start_and_fill_the_disk().await;

    replicas[0].group.request_snapshot();

    assert_eq!(replicas.remove(0).stopped.await.unwrap().to_string(), "disk full");
}

#[tokio::test(flavor = "multi_thread")]
async fn digests_tell_the_replica_whose_machine_has_gone_astray() {
    let replicas = start(3).await;
    eventually(async || try_write(&replicas, b"first").await).await;
    let differing = async || loop {
        for Replica { group, .. } in &replicas {
            let Ok((_, digests)) = group.digests(group.term()).await else { continue };
            let by_name: BTreeMap<_, _> =
                digests.into_iter().map(|(m, d)| (m.name, d.unwrap())).collect();
            return ["n1", "n2"].map(|name| by_name[name] != by_name["n0"]);
        }
    };

    assert_eq!(differing().await, [false, false]);
    replicas[2].tape.bytes.lock().unwrap().push(0);
    assert_eq!(differing().await, [false, true]);
}
