//! `ClusterService`: an operator's calls, such as removing a member, a backup or pausing the cluster.

use std::time::Duration;

use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use gateraft_proto::v1::cluster_service_server::ClusterService;
use gateraft_proto::v1::*;
use gateraft_raft::run_blocking;
use gateraft_statemachine::{ClientCommand, OperatorAction};
use prost::Message;
use tonic::{Request, Status};

use super::{Answer, Api};
use crate::backup::Backup;
use crate::{convert, errors};

const CHUNK_BYTES: usize = 1024 * 1024;
/// The time limit for a worker's part of `gateraft doctor`. It is long because the worker may have
/// to fetch the whole repository.
const EXAMINATION_TIME: Duration = Duration::from_secs(5 * 60);
/// A gate's checks have their own time limits, so this one is only a backstop.
const TRIAL_TIME: Duration = Duration::from_secs(24 * 60 * 60);

// The streams do their slow work after the call has been answered, so that no time-out cuts it short.
#[async_trait::async_trait]
impl ClusterService for Api {
    type BackupStream = BoxStream<'static, Result<BackupResponse, Status>>;
    type ExamineWorkerStream = BoxStream<'static, Result<ExamineWorkerResponse, Status>>;
    type VerifyStream = BoxStream<'static, Result<VerifyResponse, Status>>;

    async fn remove_member(
        &self,
        request: Request<RemoveMemberRequest>,
    ) -> Answer<RemoveMemberResponse> {
        let RemoveMemberRequest { name, id } = request.into_inner();
        self.write_once("", ClientCommand::OperatorAction(OperatorAction::Remove(name.clone())))
            .await?;
        self.replica.group.remove(&name, id).await.map_err(errors::unchanged)?;
        Ok(RemoveMemberResponse {}.into())
    }

    async fn transfer_leader(
        &self,
        request: Request<TransferLeaderRequest>,
    ) -> Answer<TransferLeaderResponse> {
        let to = request.into_inner().to;
        if to == self.replica.group.name() {
            self.replica.read().await?;
        } else {
            self.write_once(
                "",
                ClientCommand::OperatorAction(OperatorAction::TransferLeader(to.clone())),
            )
            .await?;
            self.replica.group.hand_over(Some(&to)).await.map_err(errors::unchanged)?;
        }
        Ok(TransferLeaderResponse {}.into())
    }

    async fn backup(&self, _: Request<BackupRequest>) -> Answer<Self::BackupStream> {
        // Once this write is applied, so is every write that was acknowledged before it.
        self.write_once("", ClientCommand::OperatorAction(OperatorAction::Backup)).await?;
        let state = self.replica.view();
        let pieces = async {
            let file = run_blocking(move || Backup::encode(&state));
            let pieces: Vec<_> = file
                .chunks(CHUNK_BYTES)
                .map(|chunk| Ok(BackupResponse { chunk: file.slice_ref(chunk) }))
                .collect();
            Ok::<_, Status>(stream::iter(pieces))
        };
        Ok(stream::once(pieces).try_flatten().boxed().into())
    }

    async fn verify(&self, _: Request<VerifyRequest>) -> Answer<Self::VerifyStream> {
        let (group, term) = (self.replica.group.clone(), self.leading()?.term);
        let compare = async move {
            let (index, digests) =
                group.digests(term).await.map_err(|_| errors::no_quorum(group.name()))?;
            let members = digests.into_iter().map(|(member, digest)| MemberDigest {
                name: member.name,
                problem: digest.as_ref().err().map(ToString::to_string),
                digest: digest.ok(),
            });
            let mut members: Vec<_> = members.collect();
            members.sort_by(|a, b| a.name.cmp(&b.name));
            Ok(VerifyResponse { index, members })
        };
        Ok(stream::once(compare).boxed().into())
    }

    async fn examine_worker(
        &self,
        request: Request<ExamineWorkerRequest>,
    ) -> Answer<Self::ExamineWorkerStream> {
        let ExamineWorkerRequest { worker, project, gate } = request.into_inner();
        let (name, project) = (convert::parse(&worker)?, convert::parse(&project)?);
        let (state, leader) = (self.replica.read().await?, self.leading()?);
        let absent =
            move || Status::failed_precondition(format!("worker {worker} is not connected"));
        let worker = state.worker_named(&name).ok_or_else(&absent)?;
        let config = state.project(&project).map_err(errors::rejected)?.current();
        let (subject, unable, time_limit) = match gate {
            Some(gate) => {
                match convert::gate_trial(&project, config, worker, &convert::parse(&gate)?)? {
                    Ok(trial) => {
                        (Some(read::Subject::GateTrial(trial.into())), Vec::new(), TRIAL_TIME)
                    }
                    Err(needs) => (None, vec![needs], TRIAL_TIME),
                }
            }
            None => {
                let (examination, unable) = convert::examination(&state, &project, config, worker)?;
                (
                    examination.map(Box::new).map(read::Subject::Examination),
                    unable,
                    EXAMINATION_TIME,
                )
            }
        };
        let examine = async move {
            let mut observations = Vec::new();
            if let Some(subject) = subject {
                let link = leader.find_link(|_| Some(name.clone())).await.ok_or_else(absent)?;
                let examined = Examined::decode(link.ask(subject, 0, time_limit).await?);
                observations = examined.map_err(errors::internal)?.observations;
            }
            Ok(ExamineWorkerResponse { observations, unable })
        };
        Ok(stream::once(examine).boxed().into())
    }

    async fn set_cluster_paused(
        &self,
        request: Request<SetClusterPausedRequest>,
    ) -> Answer<SetClusterPausedResponse> {
        let SetClusterPausedRequest { request_id, paused } = request.into_inner();
        let reply =
            self.write_once(&request_id, ClientCommand::SetClusterPaused { paused }).await?;
        Ok(SetClusterPausedResponse { changed: convert::count(reply)? > 0 }.into())
    }

    async fn configure_cluster(
        &self,
        request: Request<ConfigureClusterRequest>,
    ) -> Answer<ConfigureClusterResponse> {
        let ConfigureClusterRequest { request_id, retention_ms, quota_bytes } =
            request.into_inner();
        self.write_once(&request_id, ClientCommand::Configure { retention_ms, quota_bytes })
            .await?;
        Ok(ConfigureClusterResponse {}.into())
    }
}
