//! Calls to other replicas.

use std::collections::BTreeMap;
use std::io;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use bytes::Bytes;
use gateraft_proto::Network;
use gateraft_proto::peer as pb;
use gateraft_proto::peer::append_response::Refusal;
use gateraft_proto::peer::peer_service_client::PeerServiceClient;
use openraft::errors::{RPCError, ReplicationClosed, StreamingError, Unreachable};
use openraft::network::RPCOption;
use openraft::raft::{
    AppendEntriesRequest, AppendEntriesResponse, SnapshotResponse, TransferLeaderRequest,
    TransferLeaderResponse, VoteRequest, VoteResponse,
};
use openraft::{RaftNetworkFactory, RaftNetworkV2};
use tokio::time::timeout;
use tonic::transport::Channel;
use tonic::{Response, Status};

use crate::identity::Identity;
use crate::machine::heavy;
use crate::types::{Snapshot, Types, Vote};
use crate::{Member, snapshot_file, wire};

/// openraft's own deadline follows the heartbeat interval, which is too short for a slow sync.
const APPEND_TIMEOUT: Duration = Duration::from_secs(5);
const IDENTIFY_TIMEOUT: Duration = Duration::from_millis(700);
const DIGEST_TIMEOUT: Duration = Duration::from_secs(10 * 60);
const CHUNK_BYTES: usize = 256 * 1024;

/// Bulk data has connections of its own, so that it never delays a heartbeat or a vote.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Lane {
    Control,
    Bulk,
}

#[derive(Clone)]
pub(crate) struct Peers {
    identity: Arc<Identity>,
    own_address: Arc<str>,
    network: Arc<dyn Network>,
    channels: Arc<Mutex<BTreeMap<(String, Lane), Channel>>>,
    /// The newest address of each member that has moved. A call names its target, so a wrong one is harmless.
    moved: Arc<Mutex<BTreeMap<u64, String>>>,
}

impl Peers {
    pub fn new(identity: Arc<Identity>, own_address: &str, network: Arc<dyn Network>) -> Self {
        Self {
            identity,
            own_address: own_address.into(),
            network,
            channels: Arc::default(),
            moved: Arc::default(),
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
        answer(APPEND_TIMEOUT, self.stub(address, Lane::Control)?.announce(request)).await
    }

    pub fn note_address(&self, id: u64, address: &str) {
        self.moved.lock().expect("no holder of the addresses panics").insert(id, address.into());
    }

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

    fn stub(&self, lane: Lane) -> io::Result<PeerServiceClient<Channel>> {
        self.peers.stub(&self.peers.address_of(self.id, &self.member), lane)
    }

    fn route(&self) -> Option<pb::Route> {
        let cluster_id = self.peers.identity.cluster_id()?;
        Some(pb::Route { cluster_id, target_id: self.id })
    }

    async fn append(
        &self,
        rpc: AppendEntriesRequest<Types>,
    ) -> io::Result<AppendEntriesResponse<Types>> {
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
        Ok(match answer(APPEND_TIMEOUT, stub.append(request)).await?.refusal {
            None => AppendEntriesResponse::Success,
            Some(Refusal::Conflict(_)) => AppendEntriesResponse::Conflict,
            Some(Refusal::HigherVote(vote)) => {
                AppendEntriesResponse::HigherVote(wire::vote_in(Some(vote))?)
            }
        })
    }

    async fn request_vote(
        &self,
        rpc: VoteRequest<Types>,
        pre_vote: bool,
        option: RPCOption,
    ) -> io::Result<VoteResponse<Types>> {
        let request = pb::RequestVoteRequest {
            route: self.route(),
            vote: Some(wire::vote_out(&rpc.vote)),
            last_log_id: rpc.last_log_id.map(wire::log_id_out),
            pre_vote,
            leadership_transfer: rpc.leadership_transfer,
        };
        let mut stub = self.stub(Lane::Control)?;
        let response = answer(option.hard_ttl(), stub.request_vote(request)).await?;
        let last_log_id = response.last_log_id.map(wire::log_id_in);
        Ok(VoteResponse::new(wire::vote_in(response.vote)?, last_log_id, response.granted))
    }

    async fn send_snapshot(
        &self,
        vote: Vote,
        snapshot: Snapshot,
        limit: Duration,
    ) -> io::Result<Vote> {
        let file = heavy(|| snapshot_file::encode(&snapshot.meta, &snapshot.snapshot));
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

/// Every failure counts as unreachable, since only that makes openraft wait before it tries again.
fn unreachable<E: From<Unreachable<Types>>>(error: io::Error) -> E {
    Unreachable::new(&error).into()
}

impl RaftNetworkV2<Types> for Peer {
    type SnapshotData = Bytes;

    async fn append_entries(
        &mut self,
        rpc: AppendEntriesRequest<Types>,
        _: RPCOption,
    ) -> Result<AppendEntriesResponse<Types>, RPCError<Types>> {
        self.append(rpc).await.map_err(unreachable)
    }

    async fn vote(
        &mut self,
        rpc: VoteRequest<Types>,
        option: RPCOption,
    ) -> Result<VoteResponse<Types>, RPCError<Types>> {
        self.request_vote(rpc, false, option).await.map_err(unreachable)
    }

    async fn pre_vote(
        &mut self,
        rpc: VoteRequest<Types>,
        option: RPCOption,
    ) -> Result<VoteResponse<Types>, RPCError<Types>> {
        self.request_vote(rpc, true, option).await.map_err(unreachable)
    }

    /// A refusal is not told apart: the leader sees either way that nobody has taken over.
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
