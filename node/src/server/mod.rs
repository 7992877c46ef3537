//! Puts a replica together and runs it.

use std::io;
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};

use futures::Stream;
use gateraft_proto::peer::peer_service_server::PeerServiceServer;
use gateraft_proto::v1::access_service_server::AccessServiceServer;
use gateraft_proto::v1::admin_service_server::AdminServiceServer;
use gateraft_proto::v1::agent_service_server::AgentServiceServer;
use gateraft_proto::v1::approval_service_server::ApprovalServiceServer;
use gateraft_proto::v1::cluster_service_server::ClusterServiceServer;
use gateraft_proto::v1::event_service_server::EventServiceServer;
use gateraft_proto::v1::project_service_server::ProjectServiceServer;
use gateraft_proto::v1::task_service_server::TaskServiceServer;
use gateraft_proto::v1::worker_service_server::WorkerServiceServer;
use gateraft_proto::{Connection, Network, Tcp, report_limits, v1};
use gateraft_raft::{Disk, Group, Member, Settings, SledDisk};
use gateraft_statemachine::{Grant, State, codec};
use rand::prelude::*;
use tokio::net::TcpListener;
use tokio::sync::{Semaphore, watch};
use tonic::transport::server::Connected;

use crate::forward::{Forwarding, Upstream};
use crate::node::{Node, WAITING_SUBMISSIONS};
use crate::services::Api;
use crate::store::Store;
use crate::webhooks::Http;
use crate::{Courier, access, intake, leader, monitoring};

/// A session's messages pass no other check before they are decoded. The largest holds a piece of a log.
const WORKER_MESSAGE_BYTES: usize = 2 * report_limits::READ_BYTES;

/// Milliseconds since 1970.
pub type Clock = Arc<dyn Fn() -> u64 + Send + Sync>;

#[derive(Clone, Debug)]
pub struct Config {
    /// This replica, at the address that others reach it by.
    pub own: Member,
    /// Those of a new cluster, this replica among them.
    pub initial_members: Vec<Member>,
    /// Addresses in a cluster that exists.
    pub join: Vec<String>,
    /// Whether connections come through an [`crate::Acceptor`]. Every call then needs a token.
    pub is_secured: bool,
    pub first_tokens: Vec<Grant>,
    pub election_timeout: Duration,
    pub entries_between_snapshots: u64,
    /// Whether an assignment may share an entry with the command that leads to it. Under load it
    /// never does, and the simulation turns this off to stop a leader between the two.
    pub assigns_ahead: bool,
    /// A worker's lease.
    pub rescue_stale_after: Duration,
    pub rescue_interval: Duration,
}

/// All that a replica takes from the world outside it.
pub struct Seams {
    pub disk: Arc<dyn Disk>,
    pub network: Arc<dyn Network>,
    pub clock: Clock,
    pub courier: Arc<dyn Courier>,
    /// For metrics and probes, and for the routes that come with it.
    pub http: Option<(TcpListener, axum::Router)>,
    pub seed: u64,
    #[cfg(feature = "probes")]
    pub probe: Option<Arc<dyn crate::probe::Probe>>,
}

impl Seams {
    /// The real disk, network and clock.
    pub fn open(data_dir: &Path) -> io::Result<Self> {
        Ok(Self {
            disk: Arc::new(SledDisk::open(data_dir)?),
            network: Arc::new(Tcp),
            clock: Arc::new(system_clock),
            courier: Arc::new(Http::default()),
            http: None,
            seed: rand::random(),
            #[cfg(feature = "probes")]
            probe: None,
        })
    }
}

pub(crate) fn system_clock() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as u64
}

/// Serves `incoming` until `shutdown` completes, and then hands leadership over. It fails if the
/// replica can no longer trust its disk or read the log, or has been removed.
pub async fn serve<C: Connection + Connected + 'static>(
    config: Config,
    mut seams: Seams,
    incoming: impl Stream<Item = io::Result<C>>,
    shutdown: impl Future<Output = ()>,
) -> io::Result<()> {
    let (http, is_secured) = (seams.http.take(), config.is_secured);
    let node = open(config, seams).await?;
    let api = Api(node.clone());
    let (health, health_service) = tonic_health::server::health_reporter();
    let reflection = || {
        tonic_reflection::server::Builder::configure()
            .register_encoded_file_descriptor_set(v1::DESCRIPTORS)
            .register_encoded_file_descriptor_set(tonic_health::pb::FILE_DESCRIPTOR_SET)
    };
    let server = gateraft_proto::server()
        .add_service(PeerServiceServer::with_interceptor(node.group.clone(), move |request| {
            access::admit_replica(is_secured, request)
        }))
        .add_service(Forwarding::new(&node, ProjectServiceServer::new(api.clone())))
        .add_service(Forwarding::new(&node, AgentServiceServer::new(api.clone())))
        .add_service(Forwarding::new(&node, ApprovalServiceServer::new(api.clone())))
        .add_service(Forwarding::new(&node, TaskServiceServer::new(api.clone())))
        .add_service(Forwarding::new(
            &node,
            WorkerServiceServer::new(api.clone()).max_decoding_message_size(WORKER_MESSAGE_BYTES),
        ))
        .add_service(Forwarding::new(&node, AccessServiceServer::new(api.clone())))
        .add_service(Forwarding::new(&node, ClusterServiceServer::new(api.clone())))
        .add_service(Forwarding::new(&node, EventServiceServer::new(api.clone())))
        .add_service(Forwarding::new(&node, AdminServiceServer::new(api)))
        .add_service(health_service)
        .add_service(reflection().build_v1().map_err(io::Error::other)?)
        .add_service(reflection().build_v1alpha().map_err(io::Error::other)?)
        .serve_with_incoming(incoming);

    let leave = async {
        shutdown.await;
        if node.group.has_quorum(node.group.term())
            && node.group.progress().voters > 1
            && let Err(error) = node.group.hand_over(None).await
        {
            tracing::warn!("stopping without a successor: {error}");
        }
    };
    let result = tokio::select! {
        biased;
        () = leave => Ok(()),
        error = node.group.run() => Err(error),
        never = monitoring::report_role(&node.group, health) => match never {},
        never = leader::lead_when_elected(&node) => match never {},
        never = node.reads.run(&node.group) => match never {},
        never = keep_tokens_on_disk(&node) => match never {},
        ended = monitoring::serve(node.clone(), http) => ended,
        ended = server => ended.map_err(io::Error::other),
    };
    node.leader.send_replace(None);
    node.group.shutdown().await;
    result
}

async fn open(config: Config, seams: Seams) -> io::Result<Arc<Node>> {
    let mut rng = StdRng::seed_from_u64(seams.seed);
    let (sender, state) = watch::channel(State::default());
    let store = Store {
        state: sender,
        #[cfg(feature = "probes")]
        probe: seams.probe.clone(),
    };
    let settings = Settings {
        own: config.own.clone(),
        join: config.join.clone(),
        format: codec::VERSION.into(),
        initial_members: config.initial_members.clone(),
        election_timeout: config.election_timeout,
        entries_between_snapshots: config.entries_between_snapshots,
        seed: rng.random(),
    };
    let group = Group::open(settings, seams.disk, seams.network.clone(), Arc::new(store)).await?;
    Ok(Arc::new(Node {
        config,
        group,
        state,
        leader: watch::Sender::new(None),
        upstream: Upstream::new(seams.network),
        reads: Default::default(),
        clock: seams.clock,
        courier: seams.courier,
        meters: Default::default(),
        rng: Mutex::new(rng),
        room_for_requests: Semaphore::new(intake::ROOM_BYTES),
        room_for_submissions: Semaphore::new(WAITING_SUBMISSIONS),
        #[cfg(feature = "probes")]
        probe: seams.probe,
    }))
}

/// A restarted replica applies its log only once there is a quorum. Until then it checks tokens
/// against its snapshot.
async fn keep_tokens_on_disk(node: &Node) -> std::convert::Infallible {
    let mut commits = node.state.clone();
    let mut known = commits.borrow().token_changes();
    loop {
        commits.wait_for(|state| state.token_changes() != known).await.ok();
        known = commits.borrow().token_changes();
        node.group.request_snapshot();
    }
}
