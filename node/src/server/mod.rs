//! Puts a replica together and runs it.

mod forward;
mod request_limits;
mod responses;
mod tokenless;

use std::io;
use std::path::Path;
use std::sync::{Arc, Mutex};

use futures::{Stream, StreamExt};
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
use gateraft_raft::{Disk, Group, Settings, SledDisk};
use rand::prelude::*;
use tonic::transport::server::Connected;

use self::forward::Router;
use self::tokenless::Tokenless;
use crate::leader::Leadership;
use crate::leader::webhooks::{Http, WebhookSender};
use crate::replica::Replica;
use crate::replica::config::{Clock, Config, system_clock};
use crate::replica::state_machine::SharedState;
use crate::services::Api;
use crate::{auth, leader, monitoring};

/// The size limit for a worker's message. It is the only check before a session's messages are
/// decoded. The largest of them holds a piece of an attempt's log.
const WORKER_MESSAGE_BYTES: usize = 2 * report_limits::READ_BYTES;

/// Everything that a replica uses of the outside world, so that the simulation can replace it.
pub struct Environment {
    pub disk: Arc<dyn Disk>,
    pub network: Arc<dyn Network>,
    pub clock: Clock,
    pub webhook_sender: Arc<dyn WebhookSender>,
    /// The server for metrics and health checks.
    pub http: Option<monitoring::HttpServer>,
    pub seed: u64,
    #[cfg(feature = "probes")]
    pub probe: Option<Arc<dyn crate::replica::probe::Probe>>,
}

impl Environment {
    /// The real disk, network and clock.
    pub fn open(data_dir: &Path) -> io::Result<Self> {
        Ok(Self {
            disk: Arc::new(SledDisk::open(data_dir)?),
            network: Arc::new(Tcp),
            clock: Arc::new(system_clock),
            webhook_sender: Arc::new(Http::default()),
            http: None,
            seed: rand::random(),
            #[cfg(feature = "probes")]
            probe: None,
        })
    }
}

/// Runs a replica: serves `incoming` until `shutdown` completes, and then hands leadership over. It
/// fails if the replica can no longer trust its disk or read the log, or has been removed.
pub async fn serve<C: Connection + Connected + 'static>(
    config: Config,
    mut environment: Environment,
    incoming: impl Stream<Item = C>,
    shutdown: impl Future<Output = ()>,
) -> io::Result<()> {
    let http = environment.http.take();
    let (network, webhook_sender) =
        (environment.network.clone(), environment.webhook_sender.clone());
    let (replica, leadership) = (open(config, environment).await?, Leadership::default());
    let api = Api::new(replica.clone(), leadership.clone());
    let router = Router::new(replica.clone(), leadership.clone(), network);
    let (health, health_service) = tonic_health::server::health_reporter();
    let reflection = || {
        tonic_reflection::server::Builder::configure()
            .register_encoded_file_descriptor_set(v1::DESCRIPTORS)
            .register_encoded_file_descriptor_set(tonic_health::pb::FILE_DESCRIPTOR_SET)
    };
    let called = replica.clone();
    let server = gateraft_proto::server()
        .add_service(PeerServiceServer::with_interceptor(
            replica.group.clone(),
            move |request: tonic::Request<()>| {
                auth::admit_replica(&called, request.extensions()).map(|()| request)
            },
        ))
        .add_service(router.around(ProjectServiceServer::new(api.clone())))
        .add_service(router.around(AgentServiceServer::new(api.clone())))
        .add_service(router.around(ApprovalServiceServer::new(api.clone())))
        .add_service(router.around(TaskServiceServer::new(api.clone())))
        .add_service(router.around(
            WorkerServiceServer::new(api.clone()).max_decoding_message_size(WORKER_MESSAGE_BYTES),
        ))
        .add_service(router.around(AccessServiceServer::new(api.clone())))
        .add_service(router.around(ClusterServiceServer::new(api.clone())))
        .add_service(router.around(EventServiceServer::new(api.clone())))
        .add_service(router.around(AdminServiceServer::new(api)))
        .add_service(Tokenless(health_service))
        .add_service(Tokenless(reflection().build_v1().map_err(io::Error::other)?))
        .add_service(Tokenless(reflection().build_v1alpha().map_err(io::Error::other)?))
        .serve_with_incoming(incoming.map(io::Result::Ok));

    let leave = async {
        shutdown.await;
        if replica.group.has_quorum(replica.group.term())
            && replica.group.progress().voters > 1
            && let Err(error) = replica.group.hand_over(None).await
        {
            tracing::warn!("stopping without a successor: {error}");
        }
    };
    let result = tokio::select! {
        biased;
        () = leave => Ok(()),
        error = replica.group.run() => Err(error),
        never = monitoring::report_role(&replica.group, health) => match never {},
        never = leader::lead_when_elected(&replica, &leadership, &*webhook_sender) => match never {},
        never = replica.reads.run(&replica.group) => match never {},
        never = keep_tokens_on_disk(&replica) => match never {},
        ended = monitoring::serve(replica.clone(), leadership.clone(), http) => ended,
        ended = server => ended.map_err(io::Error::other),
    };
    leadership.end();
    replica.group.shutdown().await;
    result
}

async fn open(config: Config, environment: Environment) -> io::Result<Arc<Replica>> {
    let mut rng = StdRng::seed_from_u64(environment.seed);
    let shared = SharedState {
        #[cfg(feature = "probes")]
        probe: environment.probe.clone(),
        ..SharedState::new(config.knows_format)
    };
    let state = shared.state.subscribe();
    let settings = Settings {
        own: config.own.clone(),
        join: config.join.clone(),
        format: config.knows_format.into(),
        initial_members: config.initial_members.clone(),
        election_timeout: config.election_timeout,
        entries_between_snapshots: config.entries_between_snapshots,
        seed: rng.random(),
    };
    let group =
        Group::open(settings, environment.disk, environment.network, Arc::new(shared)).await?;
    Ok(Arc::new(Replica {
        config,
        group,
        state,
        reads: Default::default(),
        clock: environment.clock,
        counters: Default::default(),
        rng: Mutex::new(rng),
        #[cfg(feature = "probes")]
        probe: environment.probe,
    }))
}

/// Takes a snapshot whenever an access token is created or revoked. A restarted replica applies its
/// log only once there is a quorum, and until then it checks access tokens against its snapshot.
async fn keep_tokens_on_disk(replica: &Replica) -> std::convert::Infallible {
    let mut commits = replica.state.clone();
    let mut known = commits.borrow().token_changes();
    loop {
        commits.wait_for(|state| state.token_changes() != known).await.ok();
        known = commits.borrow().token_changes();
        replica.group.request_snapshot();
    }
}
