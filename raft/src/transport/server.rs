//! Calls from other replicas.

use std::fmt::Display;

use futures::stream::{Pending, pending};
use gateraft_guards::guard;
use gateraft_proto::peer as pb;
use gateraft_proto::peer::append_response::Refusal;
use gateraft_proto::peer::peer_service_server::PeerService;
use openraft::async_runtime::WatchReceiver;
use openraft::raft::{AppendEntriesRequest, AppendError, TransferLeaderRequest, VoteRequest};
use tonic::{Request, Response, Status, Streaming};

use crate::Group;
use crate::state_machine::run_blocking;
use crate::storage::snapshot_file;
use crate::types::{Runtime, Snapshot, Vote};
use crate::wire;

/// The size of the largest snapshot that a replica accepts.
const SNAPSHOT_BYTES: usize = 16 * 1024 * 1024 * 1024;

fn stopped(error: impl Display) -> Status {
    Status::unavailable(error.to_string())
}

impl Group {
    /// Refuses a call unless it is meant for this data folder. The first call that passes tells a
    /// new folder which cluster it is in.
    async fn check_route(&self, route: Option<pb::Route>) -> Result<(), Status> {
        let route = wire::required(route, "route")?;
        if route.target_id != self.identity.id && guard!("call-for-this-folder") {
            return Err(Status::failed_precondition("the replica at this address has another id"));
        }
        if self.identity.enter(route.cluster_id).await? != route.cluster_id
            && guard!("call-for-this-cluster")
        {
            return Err(Status::failed_precondition("the replica belongs to another cluster"));
        }
        Ok(())
    }

    /// Installs a leader's snapshot, and returns this replica's vote.
    pub(crate) async fn install(&self, vote: Vote, snapshot: Snapshot) -> Result<Vote, Status> {
        // If the snapshot's last entry conflicts with the log, openraft cuts the log back to the last
        // commit that it knows. After a restart that can be before a committed change of members, which
        // its assertions forbid. An empty append first cuts the log at the conflict itself.
        let prev_log_id = snapshot.meta.last_log_id;
        let probe =
            AppendEntriesRequest { vote, prev_log_id, entries: Vec::new(), leader_commit: None };
        Runtime::scope(0, self.raft.append_entries(probe)).await.map_err(stopped)?.ok();
        Ok(self.raft.install_full_snapshot(vote, snapshot).await.map_err(stopped)?.vote)
    }
}

#[async_trait::async_trait]
impl PeerService for Group {
    async fn identify(
        &self,
        _: Request<pb::IdentifyRequest>,
    ) -> Result<Response<pb::IdentifyResponse>, Status> {
        Ok(Response::new(self.describe()))
    }

    async fn append(
        &self,
        request: Request<pb::AppendRequest>,
    ) -> Result<Response<pb::AppendResponse>, Status> {
        let request = request.into_inner();
        self.note_invitation(&request.leader_address);
        self.check_route(request.route).await?;
        let rpc = AppendEntriesRequest {
            vote: wire::vote_in(request.vote)?,
            prev_log_id: request.previous.map(wire::log_id_in),
            entries: request.entries.into_iter().map(wire::entry_in).collect::<Result<_, _>>()?,
            leader_commit: request.leader_commit.map(wire::log_id_in),
        };
        // The task that this call spawns draws no random number, so any seed will do.
        let refusal = match Runtime::scope(0, self.raft.append_entries(rpc))
            .await
            .map_err(stopped)?
        {
            Ok(_) => None,
            Err(AppendError::Conflict { .. }) => Some(Refusal::Conflict(true)),
            Err(AppendError::HigherVote(vote)) => Some(Refusal::HigherVote(wire::vote_out(&vote))),
        };
        if refusal.is_none() {
            self.leader_heard.send_replace(Some(tokio::time::Instant::now()));
        }
        Ok(Response::new(pb::AppendResponse { refusal }))
    }

    async fn request_vote(
        &self,
        request: Request<pb::RequestVoteRequest>,
    ) -> Result<Response<pb::RequestVoteResponse>, Status> {
        let request = request.into_inner();
        self.check_route(request.route).await?;
        let leadership_transfer_from = match request.transfer_from {
            named @ Some(_) => Some(wire::vote_in(named)?),
            // A replica of the first release does not name the leader that hands over. That leader
            // is the one that this replica follows.
            None => request.leadership_transfer.then(|| self.raft.metrics().borrow_watched().vote),
        };
        let rpc = VoteRequest {
            vote: wire::vote_in(request.vote)?,
            last_log_id: request.last_log_id.map(wire::log_id_in),
            leadership_transfer_from,
        };
        let answer = if request.pre_vote {
            self.raft.pre_vote(rpc).await
        } else {
            self.raft.vote(rpc).await
        };
        let answer = answer.map_err(stopped)?;
        Ok(Response::new(pb::RequestVoteResponse {
            vote: Some(wire::vote_out(&answer.vote)),
            granted: answer.vote_granted,
            last_log_id: answer.last_log_id.map(wire::log_id_out),
        }))
    }

    async fn transfer_leader(
        &self,
        request: Request<pb::TransferLeaderRequest>,
    ) -> Result<Response<pb::TransferLeaderResponse>, Status> {
        let pb::TransferLeaderRequest { route, from, to, last_log_id } = request.into_inner();
        self.check_route(route).await?;
        let rpc =
            TransferLeaderRequest::new(wire::vote_in(from)?, to, last_log_id.map(wire::log_id_in));
        self.raft.handle_transfer_leader(rpc).await.map_err(stopped)?.map_err(stopped)?;
        Ok(Response::new(pb::TransferLeaderResponse {}))
    }

    type HoldOpenStream = Pending<Result<pb::HoldOpenResponse, Status>>;

    async fn hold_open(
        &self,
        request: Request<pb::HoldOpenRequest>,
    ) -> Result<Response<Self::HoldOpenStream>, Status> {
        self.check_route(request.into_inner().route).await?;
        Ok(Response::new(pending()))
    }

    async fn canvass(
        &self,
        request: Request<pb::CanvassRequest>,
    ) -> Result<Response<pb::CanvassResponse>, Status> {
        let pb::CanvassRequest { route, leader } = request.into_inner();
        self.check_route(route).await?;
        Ok(Response::new(self.answer_canvass(wire::vote_in(leader)?)))
    }

    async fn announce(
        &self,
        request: Request<pb::AnnounceRequest>,
    ) -> Result<Response<pb::AnnounceResponse>, Status> {
        Ok(Response::new(self.hear_announcement(request.into_inner()).await))
    }

    async fn digest(
        &self,
        request: Request<pb::DigestRequest>,
    ) -> Result<Response<pb::DigestResponse>, Status> {
        let pb::DigestRequest { route, index } = request.into_inner();
        self.check_route(route).await?;
        Ok(Response::new(pb::DigestResponse {
            digest: self.digest_at(index).await.map_err(stopped)?,
        }))
    }

    async fn install_snapshot(
        &self,
        request: Request<Streaming<pb::InstallSnapshotRequest>>,
    ) -> Result<Response<pb::InstallSnapshotResponse>, Status> {
        let mut chunks = request.into_inner();
        let (mut file, mut vote) = (Vec::new(), None);
        while let Some(request) = chunks.message().await? {
            self.check_route(request.route).await?;
            if file.len() + request.chunk.len() > SNAPSHOT_BYTES {
                return Err(Status::resource_exhausted("the snapshot is over 16 GiB"));
            }
            file.extend_from_slice(&request.chunk);
            vote = request.vote;
        }
        let snapshot = run_blocking(|| snapshot_file::decode(file.into()))?;
        let vote = self.install(wire::vote_in(vote)?, snapshot).await?;
        Ok(Response::new(pb::InstallSnapshotResponse { vote: Some(wire::vote_out(&vote)) }))
    }
}
