//! `WorkerService`: registers workers, opens their sessions, and records what they report.

use gateraft_guards::guard;
use gateraft_proto::v1::worker_service_server::WorkerService;
use gateraft_proto::v1::*;
use gateraft_statemachine::{
    AttemptId, CheckName, ClientCommand, Command, Incarnation, Money, Rejection, Reply, Revision,
    State, SuspensionCause, SuspensionStage, Task, TaskKey,
};
use tokio::time::timeout;
use tokio_stream::wrappers::ReceiverStream;
use tonic::{Code, Request, Status, Streaming};

use super::{Answer, Api, LONG_POLL, check_runs, worker_session};
use crate::auth::Caller;
use crate::{convert, errors};

fn own_worker(worker: Option<WorkerId>) -> Result<gateraft_statemachine::WorkerId, Status> {
    let worker = convert::worker(worker)?;
    Caller::current().may_act_as(&worker.name).map(|()| worker)
}

impl Api {
    /// Answers a call that came over a session. A failure gets an empty answer: the worker then
    /// repeats the call as an ordinary RPC, and so learns the cause.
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

    /// Parses a reference to an attempt, and checks that the attempt is the calling worker's own.
    async fn attempt(&self, attempt: Option<AttemptRef>) -> Result<(TaskKey, AttemptId), Status> {
        let (task, attempt_id) = convert::attempt(attempt)?;
        let owner =
            |state: &State| Some(state.task(&task).ok()?.attempt(attempt_id)?.worker.clone());
        let known = owner(&self.replica.state.borrow());
        let owner = match known {
            // This view may be out of date, since a newer leader may have assigned the attempt.
            None => owner(&self.replica.read().await?),
            known => known,
        };
        let stale = || errors::rejected(Rejection::StaleAttempt { task: task.clone(), attempt_id });
        if guard!("report-own-attempt") {
            Caller::current().may_act_as(&owner.ok_or_else(stale)?)?;
        }
        Ok((task, attempt_id))
    }

    /// Writes a report of an attempt's work. The leader remembers a refusal, so that it can fail
    /// the attempt unless a good report follows: see [`super::abandoned`].
    ///
    /// `accepted` finds what an earlier good report of this kind has left in the task. After one of
    /// those, a refusal may be that of a delayed copy, and so says nothing of the attempt.
    async fn report(
        &self,
        attempt: Option<AttemptRef>,
        accepted: fn(&Task) -> Option<&Revision>,
        command: impl FnOnce(TaskKey, AttemptId) -> Result<Command, Status>,
    ) -> Result<Reply, Status> {
        let (task, attempt_id) = self.attempt(attempt).await?;
        let reply = async { self.write(command(task.clone(), attempt_id)?).await }.await;
        let was_accepted = || {
            let state = self.replica.state.borrow();
            state
                .active_task(&task)
                .and_then(accepted)
                .is_some_and(|it| it.attempt_id == attempt_id)
        };
        if let Ok(leader) = self.leading() {
            match &reply {
                Ok(_) => drop(leader.refusals().remove(&attempt_id)),
                Err(status) if status.code() == Code::Unavailable || was_accepted() => {}
                Err(status) => {
                    let reason = format!("the worker's report was refused: {}", status.message());
                    if guard!("refused-attempt-fails") {
                        leader.refusals().insert(attempt_id, reason);
                    }
                }
            }
        }
        reply
    }

    /// As [`Self::report`], for a report that ends the attempt.
    async fn finish(
        &self,
        attempt: Option<AttemptRef>,
        command: impl FnOnce(TaskKey, AttemptId) -> Result<Command, Status>,
    ) -> Result<Option<gateraft_proto::v1::Answer>, Status> {
        convert::answer(self.report(attempt, |_| None, command).await?).map(Some)
    }

    async fn wait(
        &self,
        wait: Option<WaitRef>,
    ) -> Result<(TaskKey, AttemptId, u32, Option<CheckName>), Status> {
        let WaitRef { attempt, number, check } = wait.unwrap_or_default();
        let (task, attempt_id) = self.attempt(attempt).await?;
        Ok((task, attempt_id, number, check.as_deref().map(convert::parse).transpose()?))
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
        // Refuse a name that is in use, since taking it would restart the steps of a live process.
        let leader = self.leading()?;
        if leader.link(&worker.name).is_some_and(|link| link.worker != worker)
            && guard!("name-in-use")
        {
            return Err(Status::already_exists(format!(
                "another process is connected as worker \"{}\"; give each worker its own --name",
                worker.name
            )));
        }
        if replaces.is_some() && !leader.knows_who_is_connected() && guard!("name-after-election") {
            return Err(errors::not_applied(
                "a new leader must first see whether the name is in use".into(),
            ));
        }
        let replaces = replaces.map(Incarnation);
        match self.write(Command::RegisterWorker { worker, slots, labels, replaces }).await? {
            Reply::Holder(holder) => Ok(RegisterWorkerResponse { holder: holder.0 }.into()),
            other => Err(errors::unexpected(other)),
        }
    }

    async fn session(
        &self,
        request: Request<Streaming<SessionRequest>>,
    ) -> Answer<Self::SessionStream> {
        Ok(worker_session::open(self.clone(), request.into_inner()).await?.into())
    }

    async fn sign_off(&self, request: Request<SignOffRequest>) -> Answer<SignOffResponse> {
        self.write(Command::SignOff { worker: own_worker(request.into_inner().worker)? }).await?;
        Ok(SignOffResponse {}.into())
    }

    async fn drain_worker(
        &self,
        request: Request<DrainWorkerRequest>,
    ) -> Answer<DrainWorkerResponse> {
        let DrainWorkerRequest { request_id, name } = request.into_inner();
        let write = ClientCommand::Drain { worker: convert::parse(&name)? };
        let running = convert::count(self.write_once(&request_id, write).await?)?;
        Ok(DrainWorkerResponse { running }.into())
    }

    async fn confirm_attempt(
        &self,
        request: Request<ConfirmAttemptRequest>,
    ) -> Answer<ConfirmAttemptResponse> {
        let (task, attempt_id) = self.attempt(request.into_inner().attempt).await?;
        if self.replica.read().await?.running(attempt_id).is_none_or(|running| running.task != task)
            && guard!("confirm-only-owner")
        {
            return Err(errors::rejected(Rejection::StaleAttempt { task, attempt_id }));
        }
        probe!(self.replica, Confirming(attempt_id));
        Ok(ConfirmAttemptResponse {}.into())
    }

    async fn pin_revision(
        &self,
        request: Request<PinRevisionRequest>,
    ) -> Answer<PinRevisionResponse> {
        let PinRevisionRequest { attempt, commit, base_commit } = request.into_inner();
        let command = |task, attempt_id| {
            let revision = convert::revision(attempt_id, &commit, &base_commit)?;
            Ok(Command::PinRevision { task, revision })
        };
        self.report(attempt, |task| task.revision.as_ref(), command).await?;
        Ok(PinRevisionResponse {}.into())
    }

    async fn record_revision(
        &self,
        request: Request<RecordRevisionRequest>,
    ) -> Answer<RecordRevisionResponse> {
        let RecordRevisionRequest { attempt, commit, base_commit, summary } = request.into_inner();
        let command = |task, attempt_id| {
            let revision = convert::revision(attempt_id, &commit, &base_commit)?;
            Ok(Command::RecordRevision { task, revision, summary: summary.map(Into::into) })
        };
        Ok(RecordRevisionResponse { answer: self.finish(attempt, command).await? }.into())
    }

    async fn record_draft(
        &self,
        request: Request<RecordDraftRequest>,
    ) -> Answer<RecordDraftResponse> {
        let mut request = request.into_inner();
        let (task, attempt_id) = self.attempt(request.attempt.take()).await?;
        let (number, saved) = (request.number, convert::saved_work(attempt_id, &request)?);
        self.write(Command::RecordDraft { task, attempt_id, number, saved }).await?;
        Ok(RecordDraftResponse {}.into())
    }

    async fn find_check_run(
        &self,
        request: Request<FindCheckRunRequest>,
    ) -> Answer<FindCheckRunResponse> {
        let mut request = request.into_inner();
        let (task, attempt_id) = self.attempt(request.attempt.take()).await?;
        Ok(check_runs::find(self, task, attempt_id, request).await?.into())
    }

    async fn record_check_run(
        &self,
        request: Request<RecordCheckRunRequest>,
    ) -> Answer<RecordCheckRunResponse> {
        let RecordCheckRunRequest { attempt, run, flaky_tests } = request.into_inner();
        let (task, attempt_id) = self.attempt(attempt).await?;
        let run = convert::check_run(attempt_id, run)?.into();
        self.write(Command::RecordCheckRun { task, run, flaky_tests }).await?;
        Ok(RecordCheckRunResponse {}.into())
    }

    async fn record_gate_verdict(
        &self,
        request: Request<RecordGateVerdictRequest>,
    ) -> Answer<RecordGateVerdictResponse> {
        let RecordGateVerdictRequest { attempt, verdict } = request.into_inner();
        let command = |task, attempt_id| {
            let verdict = convert::verdict(attempt_id, verdict)?.into();
            Ok(Command::RecordGateVerdict { task, verdict })
        };
        Ok(RecordGateVerdictResponse { answer: self.finish(attempt, command).await? }.into())
    }

    async fn record_landing(
        &self,
        request: Request<RecordLandingRequest>,
    ) -> Answer<RecordLandingResponse> {
        let RecordLandingRequest { attempt, commit, parent } = request.into_inner();
        let command = |task, attempt_id| {
            let landing = convert::revision(attempt_id, &commit, &parent)?;
            Ok(Command::RecordLanding { task, landing })
        };
        self.report(attempt, |task| task.landing.as_ref(), command).await?;
        Ok(RecordLandingResponse {}.into())
    }

    async fn record_merge(
        &self,
        request: Request<RecordMergeRequest>,
    ) -> Answer<RecordMergeResponse> {
        let RecordMergeRequest { attempt, outcome } = request.into_inner();
        let command = |task, attempt_id| {
            let result = convert::merge_result(attempt_id, outcome)?;
            Ok(Command::RecordMerge { task, attempt_id, result })
        };
        Ok(RecordMergeResponse { answer: self.finish(attempt, command).await? }.into())
    }

    async fn record_pull_request(
        &self,
        request: Request<RecordPullRequestRequest>,
    ) -> Answer<RecordPullRequestResponse> {
        let RecordPullRequestRequest { attempt, sighting } = request.into_inner();
        let command = |task, attempt_id| {
            let observed = convert::observed_pull_request(sighting)?.into();
            Ok(Command::RecordPullRequest { task, attempt_id, observed })
        };
        Ok(RecordPullRequestResponse { answer: self.finish(attempt, command).await? }.into())
    }

    async fn find_released_refs(
        &self,
        request: Request<FindReleasedRefsRequest>,
    ) -> Answer<FindReleasedRefsResponse> {
        let (mut released, state) = (request.into_inner().refs, self.replica.read().await?);
        released.retain(|git_ref| state.is_released(git_ref));
        Ok(FindReleasedRefsResponse { released }.into())
    }

    async fn record_failure(
        &self,
        request: Request<RecordFailureRequest>,
    ) -> Answer<RecordFailureResponse> {
        let request = request.into_inner();
        let failure = convert::failure(request.failure(), request.retry_after_ms);
        let RecordFailureRequest { attempt, reason, .. } = request;
        let command = |task, attempt_id| {
            Ok(Command::RecordFailure { task, attempt_id, failure: failure?, reason })
        };
        Ok(RecordFailureResponse { answer: self.finish(attempt, command).await? }.into())
    }

    async fn record_spend(
        &self,
        request: Request<RecordSpendRequest>,
    ) -> Answer<RecordSpendResponse> {
        let RecordSpendRequest { attempt, total_micros, partial } = request.into_inner();
        let (task, attempt_id) = self.attempt(attempt).await?;
        let total = Money { micros: total_micros };
        self.write(Command::RecordSpend { task: task.clone(), attempt_id, total, partial }).await?;
        let task = self.replica.state.borrow().task(&task).ok();
        let budget = task.and_then(|task| convert::budget_of_attempt(&task, attempt_id));
        Ok(RecordSpendResponse { budget }.into())
    }

    async fn ask_permission(
        &self,
        request: Request<AskPermissionRequest>,
    ) -> Answer<AskPermissionResponse> {
        let AskPermissionRequest { wait, request } = request.into_inner();
        let (task, attempt_id, number, check) = self.wait(wait).await?;
        let stage = |state: &State| {
            let wait = state.last_suspension(&task, attempt_id).map_err(errors::rejected)?;
            Ok::<_, Status>((wait.number == number).then(|| wait.stage.clone()))
        };
        // Write only a new request, so that a worker that asks again adds nothing to the log.
        if !matches!(stage(&self.replica.view()), Ok(Some(_))) {
            let (task, cause) = (task.clone(), SuspensionCause::Permission(request.into()));
            self.write(Command::Suspend { task, attempt_id, number, check, cause }).await?;
        }
        let is_settled =
            |state: &State| !matches!(stage(state), Ok(Some(SuspensionStage::Open(_))));
        timeout(LONG_POLL, self.replica.state.clone().wait_for(is_settled)).await.ok();
        // An agent acts on this answer, so it must not come from a leader that has been replaced.
        let allowed = match stage(&self.replica.read().await?)? {
            Some(SuspensionStage::Open(_)) => None,
            Some(SuspensionStage::Answered { allowed }) => Some(allowed),
            Some(SuspensionStage::Over) | None => Some(false),
        };
        Ok(AskPermissionResponse { allowed }.into())
    }

    async fn record_rate_limit(
        &self,
        request: Request<RecordRateLimitRequest>,
    ) -> Answer<RecordRateLimitResponse> {
        let RecordRateLimitRequest { wait, reason, wait_ms } = request.into_inner();
        let (task, attempt_id, number, check) = self.wait(wait).await?;
        let cause = SuspensionCause::RateLimit { reason: reason.into(), wait_ms };
        self.write(Command::Suspend { task, attempt_id, number, check, cause }).await?;
        Ok(RecordRateLimitResponse {}.into())
    }

    async fn end_wait(&self, request: Request<EndWaitRequest>) -> Answer<EndWaitResponse> {
        let (task, attempt_id, number, _) = self.wait(request.into_inner().wait).await?;
        self.write(Command::EndWait { task, attempt_id, number }).await?;
        Ok(EndWaitResponse {}.into())
    }
}
