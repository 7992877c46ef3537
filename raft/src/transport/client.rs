//! Calls to other replicas.

use std::collections::BTreeMap;
use std::io;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use bytes::Bytes;
use futures::Stream;
use futures::future::BoxFuture;
use futures::stream::BoxStream;
use gateraft_guards::guard;
use gateraft_proto::Network;
use gateraft_proto::peer as pb;
use gateraft_proto::peer::append_response::Refusal;
use gateraft_proto::peer::peer_service_client::PeerServiceClient;
use openraft::errors::{RPCError, ReplicationClosed, StreamingError, Unreachable};
use openraft::network::{RPCOption, stream_append_sequential};
use openraft::raft::{
    AppendEntriesRequest, AppendError, AppendResult, SnapshotResponse, TransferLeaderRequest,
    TransferLeaderResponse, VoteRequest, VoteResponse,
};
use openraft::{RaftNetworkFactory, RaftNetworkV2};
use tokio::time::timeout;
use tonic::transport::Channel;
use tonic::{Response, Status, Streaming};

use super::commit_notices;
use crate::Member;
use crate::election::backoff::Backoff;
use crate::membership::identity::Identity;
use crate::state_machine::run_blocking;
use crate::storage::snapshot_file;
use crate::types::{Snapshot, Types, Vote};
use crate::wire;

/// How long a call may take that waits for the other replica's disk. openraft's own deadlines follow
/// its timers, and are too short for a slow sync.
const CALL_TIMEOUT: Duration = Duration::from_secs(5);
const IDENTIFY_TIMEOUT: Duration = Duration::from_millis(700);
const DIGEST_TIMEOUT: Duration = Duration::from_secs(10 * 60);
const CHUNK_BYTES: usize = 256 * 1024;

/// Which of the two connections to a replica a call uses. Bulk data has its own, so that it never
/// delays a heartbeat or a vote.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Lane {
    Control,
    Bulk,
}

/// The connections to all other replicas.
#[derive(Clone)]
pub(crate) struct Peers {
    identity: Arc<Identity>,
    own_address: Arc<str>,
    network: Arc<dyn Network>,
    channels: Arc<Mutex<BTreeMap<(String, Lane), Channel>>>,
    /// The newest address of each member that has moved. A wrong one does no harm, since each call
    /// names the Raft id that it is meant for.
    moved: Arc<Mutex<BTreeMap<u64, String>>>,
    backoff: Backoff,
}

impl Peers {
    pub fn new(
        identity: Arc<Identity>,
        own_address: &str,
        network: Arc<dyn Network>,
        backoff: Backoff,
    ) -> Self {
        Self {
            identity,
            own_address: own_address.into(),
            network,
            channels: Arc::default(),
            moved: Arc::default(),
            backoff,
        }
    }

    pub async fn identify(&self, address: &str) -> io::Result<pb::IdentifyResponse> {
        let mut stub = self.stub(address, Lane::Control)?;
        answer(IDENTIFY_TIMEOUT, stub.identify(pb::IdentifyRequest {})).await
    }

    pub async fn announce(
        &self,
        address: &str,
        request: pb::AnnounceRequest,
    ) -> io::Result<pb::AnnounceResponse> {
        answer(CALL_TIMEOUT, self.stub(address, Lane::Control)?.announce(request)).await
    }

    /// Sends later calls for this member to a new address.
    pub fn note_address(&self, id: u64, address: &str) {
        self.moved.lock().expect("no holder of the addresses panics").insert(id, address.into());
    }

    /// A member's newest known address, which the membership may not have yet.
    pub fn address_of(&self, id: u64, member: &Member) -> String {
        let moved = self.moved.lock().expect("no holder of the addresses panics");
        moved.get(&id).unwrap_or(&member.address).clone()
    }

    pub fn peer(&self, id: u64, member: &Member) -> Peer {
        Peer { peers: self.clone(), id, member: member.clone() }
    }

    fn stub(&self, address: &str, lane: Lane) -> io::Result<PeerServiceClient<Channel>> {
        let mut channels = self.channels.lock().expect("no holder of the channels panics");
        let key = (address.to_owned(), lane);
        if !channels.contains_key(&key) {
            channels.insert(key.clone(), gateraft_proto::channel(self.network.clone(), address)?);
        }
        Ok(PeerServiceClient::new(channels[&key].clone()))
    }
}

/// Waits for a call's response, for at most `limit`.
async fn answer<T>(
    limit: Duration,
    call: impl Future<Output = Result<Response<T>, Status>>,
) -> io::Result<T> {
    let answer = timeout(limit, call).await.map_err(|_| io::Error::other("no answer in time"))?;
    answer.map(Response::into_inner).map_err(|status| {
        io::Error::other(gateraft_proto::root_cause(&status).unwrap_or(status.message().into()))
    })
}

impl RaftNetworkFactory<Types> for Peers {
    type Network = Peer;

    async fn new_client(&mut self, id: u64, member: &Member) -> Peer {
        self.peer(id, member)
    }
}

/// The client for one other replica.
pub(crate) struct Peer {
    peers: Peers,
    id: u64,
    member: Member,
}

impl Peer {
    pub async fn digest(&self, index: u64) -> io::Result<u64> {
        let request = pb::DigestRequest { route: self.route(), index };
        Ok(answer(DIGEST_TIMEOUT, self.stub(Lane::Control)?.digest(request)).await?.digest)
    }

    /// Opens a call that ends only with its connection.
    pub async fn hold_open(&self) -> io::Result<Streaming<pb::HoldOpenResponse>> {
        let request = pb::HoldOpenRequest { route: self.route() };
        answer(CALL_TIMEOUT, self.stub(Lane::Control)?.hold_open(request)).await
    }

    pub async fn canvass(&self, leader: Vote, limit: Duration) -> io::Result<pb::CanvassResponse> {
        let request =
            pb::CanvassRequest { route: self.route(), leader: Some(wire::vote_out(&leader)) };
        answer(limit, self.stub(Lane::Control)?.canvass(request)).await
    }

    fn stub(&self, lane: Lane) -> io::Result<PeerServiceClient<Channel>> {
        self.peers.stub(&self.peers.address_of(self.id, &self.member), lane)
    }

    /// The cluster and the replica that a call is meant for.
    fn route(&self) -> Option<pb::Route> {
        let cluster_id = self.peers.identity.cluster_id()?;
        Some(pb::Route { cluster_id, target_id: self.id })
    }

    async fn append(&self, rpc: AppendEntriesRequest<Types>) -> io::Result<AppendResult<Types>> {
        let lane = if rpc.entries.is_empty() { Lane::Control } else { Lane::Bulk };
        let request = pb::AppendRequest {
            route: self.route(),
            vote: Some(wire::vote_out(&rpc.vote)),
            previous: rpc.prev_log_id.map(wire::log_id_out),
            entries: rpc.entries.iter().map(wire::entry_out).collect(),
            leader_commit: rpc.leader_commit.map(wire::log_id_out),
            leader_address: self.peers.own_address.to_string(),
        };
        let mut stub = self.stub(lane)?;
        Ok(match answer(CALL_TIMEOUT, stub.append(request)).await?.refusal {
            None => Ok(rpc.entries.last().map(|entry| entry.log_id).or(rpc.prev_log_id)),
            Some(Refusal::Conflict(_)) => {
                let unfounded = || io::Error::other("it refused the very start of the log");
                Err(AppendError::Conflict {
                    log_id: rpc.prev_log_id.ok_or_else(unfounded)?,
                    hint: None,
                })
            }
            Some(Refusal::HigherVote(vote)) => {
                Err(AppendError::HigherVote(wire::vote_in(Some(vote))?))
            }
        })
    }

    async fn request_vote(
        &self,
        rpc: VoteRequest<Types>,
        pre_vote: bool,
    ) -> io::Result<VoteResponse<Types>> {
        let request = pb::RequestVoteRequest {
            route: self.route(),
            vote: Some(wire::vote_out(&rpc.vote)),
            last_log_id: rpc.last_log_id.map(wire::log_id_out),
            pre_vote,
            leadership_transfer: rpc.leadership_transfer_from.is_some(),
            transfer_from: rpc.leadership_transfer_from.as_ref().map(wire::vote_out),
        };
        let mut stub = self.stub(Lane::Control)?;
        let response = answer(CALL_TIMEOUT, stub.request_vote(request)).await?;
        let last_log_id = response.last_log_id.map(wire::log_id_in);
        Ok(VoteResponse::new(wire::vote_in(response.vote)?, last_log_id, response.granted))
    }

    async fn send_snapshot(
        &self,
        vote: Vote,
        snapshot: Snapshot,
        limit: Duration,
    ) -> io::Result<Vote> {
        let file = run_blocking(|| snapshot_file::encode(&snapshot.meta, &snapshot.snapshot));
        let (route, vote) = (self.route(), Some(wire::vote_out(&vote)));
        let chunk =
            |chunk| pb::InstallSnapshotRequest { route, vote, chunk: file.slice_ref(chunk) };
        let chunks: Vec<_> = file.chunks(CHUNK_BYTES).map(chunk).collect();
        let mut stub = self.stub(Lane::Bulk)?;
        wire::vote_in(
            answer(limit, stub.install_snapshot(futures::stream::iter(chunks))).await?.vote,
        )
    }
}

/// Turns any failure into `Unreachable`, since only that makes openraft wait before it tries again.
fn unreachable<E: From<Unreachable<Types>>>(error: io::Error) -> E {
    Unreachable::new(&error).into()
}

type Answers<'a> = BoxStream<'a, Result<AppendResult<Types>, RPCError<Types>>>;

impl RaftNetworkV2<Types> for Peer {
    type SnapshotData = Bytes;

    async fn append_entries(
        &mut self,
        rpc: AppendEntriesRequest<Types>,
        _: RPCOption,
    ) -> Result<AppendResult<Types>, RPCError<Types>> {
        self.append(rpc).await.map_err(unreachable)
    }

    fn stream_append<'a, S>(
        &'a mut self,
        requests: S,
        option: RPCOption,
    ) -> BoxFuture<'a, Result<Answers<'a>, RPCError<Types>>>
    where
        S: Stream<Item = AppendEntriesRequest<Types>> + Send + Unpin + 'static,
    {
        stream_append_sequential(self, Box::pin(commit_notices::merge_into_next(requests)), option)
    }

    async fn vote(
        &mut self,
        rpc: VoteRequest<Types>,
        _: RPCOption,
    ) -> Result<VoteResponse<Types>, RPCError<Types>> {
        self.request_vote(rpc, false).await.map_err(unreachable)
    }

    async fn pre_vote(
        &mut self,
        rpc: VoteRequest<Types>,
        option: RPCOption,
    ) -> Result<VoteResponse<Types>, RPCError<Types>> {
        let election_timeout = option.hard_ttl();
        // Every election by time-out begins here, and openraft tries again after another time-out.
        if self.peers.backoff.holds_back(election_timeout) && guard!("elections-back-off") {
            return Err(unreachable(io::Error::other("the last election may yet succeed")));
        }
        self.request_vote(rpc, true).await.map_err(unreachable)
    }

    /// Asks the replica to take over. A refusal looks like any other failure, since the leader sees
    /// either way that nobody has taken over.
    async fn transfer_leader(
        &mut self,
        rpc: TransferLeaderRequest<Types>,
        option: RPCOption,
    ) -> Result<TransferLeaderResponse<Types>, RPCError<Types>> {
        let request = pb::TransferLeaderRequest {
            route: self.route(),
            from: Some(wire::vote_out(rpc.from_leader())),
            to: *rpc.to_node_id(),
            last_log_id: rpc.last_log_id().copied().map(wire::log_id_out),
        };
        let mut stub = self.stub(Lane::Control).map_err(unreachable::<RPCError<Types>>)?;
        answer(option.hard_ttl(), stub.transfer_leader(request))
            .await
            .map(|_| Ok(()))
            .map_err(unreachable)
    }

    async fn full_snapshot(
        &mut self,
        vote: Vote,
        snapshot: Snapshot,
        cancel: impl Future<Output = ReplicationClosed> + Send + 'static,
        option: RPCOption,
    ) -> Result<SnapshotResponse<Types>, StreamingError<Types>> {
        tokio::select! {
            biased;
            closed = cancel => Err(closed.into()),
            sent = self.send_snapshot(vote, snapshot, option.hard_ttl()) => {
                sent.map(SnapshotResponse::new).map_err(unreachable)
            }
        }
    }
}
