use gateraft_proto::v1::worker_service_server::WorkerService;
use gateraft_proto::v1::*;
use gateraft_statemachine::{
    CheckName, Command, Incarnation, Money, Rejection, Reply, Request as Write, State, TaskKey,
    Token, WaitCause, WaitStage,
};
use tokio::time::timeout;
use tokio_stream::wrappers::ReceiverStream;
use tonic::{Request, Status, Streaming};

use super::{Answer, Api, LONG_POLL};
use crate::access::Caller;
use crate::{convert, errors, leader};

fn own_worker(worker: Option<WorkerId>) -> Result<gateraft_statemachine::WorkerId, Status> {
    let worker = convert::worker(worker)?;
    Caller::current().may_act_as(&worker.name).map(|()| worker)
}

impl Api {
    /// A call that came on a session. The worker repeats one that fails, and then learns the cause.
    pub(crate) async fn answer(self, Call { id, request }: Call) -> CallResult {
        let answer = match request {
            Some(call::Request::RecordRevision(request)) => self
                .record_revision(Request::new(request))
                .await
                .map(|done| done.into_inner().answer),
            Some(call::Request::RecordGateVerdict(request)) => {
                let done = self.record_gate_verdict(Request::new(request)).await;
                done.map(|done| done.into_inner().answer)
            }
            Some(call::Request::ConfirmAttempt(request)) => {
                self.confirm_attempt(Request::new(request)).await.map(|_| Some(Default::default()))
            }
            None => Ok(None),
        };
        CallResult { id, answer: answer.ok().flatten() }
    }

    /// A worker reports only on its own attempts.
    async fn attempt(&self, attempt: Option<AttemptRef>) -> Result<(TaskKey, Token), Status> {
        let (task, token) = convert::attempt(attempt)?;
        let owner = |state: &State| Some(state.task(&task).ok()?.attempt(token)?.worker.clone());
        let known = owner(&self.0.state.borrow());
        let owner = match known {
            // A newer leader may have assigned it.
            None => owner(&self.0.read().await?),
            known => known,
        };
        let stale = || errors::rejected(Rejection::StaleToken { task: task.clone(), token });
        Caller::current().may_act_as(&owner.ok_or_else(stale)?)?;
        Ok((task, token))
    }

    async fn wait(
        &self,
        wait: Option<WaitRef>,
    ) -> Result<(TaskKey, Token, u32, Option<CheckName>), Status> {
        let WaitRef { attempt, number, check } = wait.unwrap_or_default();
        let (task, token) = self.attempt(attempt).await?;
        Ok((task, token, number, check.as_deref().map(convert::parse).transpose()?))
    }
}

#[async_trait::async_trait]
impl WorkerService for Api {
    type SessionStream = ReceiverStream<Result<SessionResponse, Status>>;

    async fn register_worker(
        &self,
        request: Request<RegisterWorkerRequest>,
    ) -> Answer<RegisterWorkerResponse> {
        let RegisterWorkerRequest { worker, slots, replaces, labels } = request.into_inner();
        let labels = convert::labels(&labels, "--label").map_err(errors::invalid)?;
        let worker = own_worker(worker)?;
        // Taking the name would restart the steps of a process that is alive.
        let leader = self.0.leading()?;
        if leader.link(&worker.name).is_some_and(|link| link.worker != worker) {
            return Err(Status::already_exists(format!(
                "another process is connected as worker \"{}\"; give each worker its own --name",
                worker.name
            )));
        }
        if replaces.is_some() && !leader.knows_who_is_connected() {
            return Err(errors::not_applied(
                "a new leader must first see whether the name is in use".into(),
            ));
        }
        let replaces = replaces.map(Incarnation);
        match self.0.write(Command::RegisterWorker { worker, slots, labels, replaces }).await? {
            Reply::Holder(holder) => Ok(RegisterWorkerResponse { holder: holder.0 }.into()),
            other => Err(errors::unexpected(other)),
        }
    }

    async fn session(
        &self,
        request: Request<Streaming<SessionRequest>>,
    ) -> Answer<Self::SessionStream> {
        Ok(leader::open_session(self.0.clone(), request.into_inner()).await?.into())
    }

    async fn sign_off(&self, request: Request<SignOffRequest>) -> Answer<SignOffResponse> {
        self.0.write(Command::SignOff { worker: own_worker(request.into_inner().worker)? }).await?;
        Ok(SignOffResponse {}.into())
    }

    async fn drain_worker(
        &self,
        request: Request<DrainWorkerRequest>,
    ) -> Answer<DrainWorkerResponse> {
        let DrainWorkerRequest { request_id, name } = request.into_inner();
        let write = Write::Drain { worker: convert::parse(&name)? };
        let running = convert::count(self.0.write_once(&request_id, write).await?)?;
        Ok(DrainWorkerResponse { running }.into())
    }

    async fn confirm_attempt(
        &self,
        request: Request<ConfirmAttemptRequest>,
    ) -> Answer<ConfirmAttemptResponse> {
        let (task, token) = self.attempt(request.into_inner().attempt).await?;
        if self.0.read().await?.running(token).is_none_or(|running| running.task != task) {
            return Err(errors::rejected(Rejection::StaleToken { task, token }));
        }
        Ok(ConfirmAttemptResponse {}.into())
    }

    async fn pin_revision(
        &self,
        request: Request<PinRevisionRequest>,
    ) -> Answer<PinRevisionResponse> {
        let PinRevisionRequest { attempt, commit, base_commit } = request.into_inner();
        let (task, token) = self.attempt(attempt).await?;
        let revision = convert::revision(token, &commit, &base_commit)?;
        self.0.write(Command::PinRevision { task, revision }).await?;
        Ok(PinRevisionResponse {}.into())
    }

    async fn record_revision(
        &self,
        request: Request<RecordRevisionRequest>,
    ) -> Answer<RecordRevisionResponse> {
        let RecordRevisionRequest { attempt, commit, base_commit } = request.into_inner();
        let (task, token) = self.attempt(attempt).await?;
        let revision = convert::revision(token, &commit, &base_commit)?;
        let reply = self.0.write(Command::RecordRevision { task, revision }).await?;
        Ok(RecordRevisionResponse { answer: Some(convert::answer(reply)?) }.into())
    }

    async fn record_gate_verdict(
        &self,
        request: Request<RecordGateVerdictRequest>,
    ) -> Answer<RecordGateVerdictResponse> {
        let RecordGateVerdictRequest { attempt, verdict } = request.into_inner();
        let (task, token) = self.attempt(attempt).await?;
        let verdict = convert::verdict(token, verdict)?.into();
        let reply = self.0.write(Command::RecordGateVerdict { task, verdict }).await?;
        Ok(RecordGateVerdictResponse { answer: Some(convert::answer(reply)?) }.into())
    }

    async fn record_landing(
        &self,
        request: Request<RecordLandingRequest>,
    ) -> Answer<RecordLandingResponse> {
        let RecordLandingRequest { attempt, commit, parent } = request.into_inner();
        let (task, token) = self.attempt(attempt).await?;
        let landing = convert::revision(token, &commit, &parent)?;
        self.0.write(Command::RecordLanding { task, landing }).await?;
        Ok(RecordLandingResponse {}.into())
    }

    async fn record_merge(
        &self,
        request: Request<RecordMergeRequest>,
    ) -> Answer<RecordMergeResponse> {
        let RecordMergeRequest { attempt, outcome } = request.into_inner();
        let (task, token) = self.attempt(attempt).await?;
        let result = convert::merge_result(token, outcome)?;
        let reply = self.0.write(Command::RecordMerge { task, token, result }).await?;
        Ok(RecordMergeResponse { answer: Some(convert::answer(reply)?) }.into())
    }

    async fn record_pull_request(
        &self,
        request: Request<RecordPullRequestRequest>,
    ) -> Answer<RecordPullRequestResponse> {
        let RecordPullRequestRequest { attempt, sighting } = request.into_inner();
        let (task, token) = self.attempt(attempt).await?;
        let sighting = convert::sighting(sighting)?.into();
        let reply = self.0.write(Command::RecordPullRequest { task, token, sighting }).await?;
        Ok(RecordPullRequestResponse { answer: Some(convert::answer(reply)?) }.into())
    }

    async fn find_released_refs(
        &self,
        request: Request<FindReleasedRefsRequest>,
    ) -> Answer<FindReleasedRefsResponse> {
        let (mut released, state) = (request.into_inner().refs, self.0.read().await?);
        released.retain(|git_ref| state.is_released(git_ref));
        Ok(FindReleasedRefsResponse { released }.into())
    }

    async fn record_failure(
        &self,
        request: Request<RecordFailureRequest>,
    ) -> Answer<RecordFailureResponse> {
        let request = request.into_inner();
        let failure = convert::failure(request.failure(), request.retry_after_ms)?;
        let (task, token) = self.attempt(request.attempt).await?;
        let command = Command::RecordFailure { task, token, failure, reason: request.reason };
        Ok(RecordFailureResponse { answer: Some(convert::answer(self.0.write(command).await?)?) }
            .into())
    }

    async fn record_spend(
        &self,
        request: Request<RecordSpendRequest>,
    ) -> Answer<RecordSpendResponse> {
        let RecordSpendRequest { attempt, total_micros, partial } = request.into_inner();
        let (task, token) = self.attempt(attempt).await?;
        self.0
            .write(Command::RecordSpend {
                task,
                token,
                total: Money { micros: total_micros },
                partial,
            })
            .await?;
        Ok(RecordSpendResponse {}.into())
    }

    async fn ask_permission(
        &self,
        request: Request<AskPermissionRequest>,
    ) -> Answer<AskPermissionResponse> {
        let AskPermissionRequest { wait, request } = request.into_inner();
        let (task, token, number, check) = self.wait(wait).await?;
        let stage = |state: &State| {
            let wait = state.wait_of(&task, token).map_err(errors::rejected)?;
            Ok::<_, Status>((wait.number == number).then(|| wait.stage.clone()))
        };
        // A worker that asks again adds nothing to the log.
        if !matches!(stage(&self.0.view()), Ok(Some(_))) {
            let (task, cause) = (task.clone(), WaitCause::Permission(request.into()));
            self.0.write(Command::Suspend { task, token, number, check, cause }).await?;
        }
        let is_settled = |state: &State| !matches!(stage(state), Ok(Some(WaitStage::Open(_))));
        timeout(LONG_POLL, self.0.state.clone().wait_for(is_settled)).await.ok();
        // An agent acts on this answer, so it must not come from a leader that has been replaced.
        let allowed = match stage(&self.0.read().await?)? {
            Some(WaitStage::Open(_)) => None,
            Some(WaitStage::Answered { allowed }) => Some(allowed),
            Some(WaitStage::Over) | None => Some(false),
        };
        Ok(AskPermissionResponse { allowed }.into())
    }

    async fn record_rate_limit(
        &self,
        request: Request<RecordRateLimitRequest>,
    ) -> Answer<RecordRateLimitResponse> {
        let RecordRateLimitRequest { wait, reason, wait_ms } = request.into_inner();
        let (task, token, number, check) = self.wait(wait).await?;
        let cause = WaitCause::RateLimit { reason: reason.into(), wait_ms };
        self.0.write(Command::Suspend { task, token, number, check, cause }).await?;
        Ok(RecordRateLimitResponse {}.into())
    }

    async fn end_wait(&self, request: Request<EndWaitRequest>) -> Answer<EndWaitResponse> {
        let (task, token, number, _) = self.wait(request.into_inner().wait).await?;
        self.0.write(Command::EndWait { task, token, number }).await?;
        Ok(EndWaitResponse {}.into())
    }
}
