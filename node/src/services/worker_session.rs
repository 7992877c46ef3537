//! A worker's session: the stream on which it sends heartbeats and results, and on which the leader
//! sends it assignments and revocations.

use std::collections::{BTreeMap, BTreeSet};
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use gateraft_guards::{guard, planted};
use gateraft_proto::v1 as pb;
use gateraft_proto::v1::session_request::Message as Up;
use gateraft_proto::v1::session_response::Message as Down;
use gateraft_statemachine::{
    AttemptId, Capabilities, Command, Failure, Feature, GateStep, Rejection, State,
};
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep, timeout};
use tokio_stream::wrappers::ReceiverStream;
use tonic::{Status, Streaming};

use super::Api;
use super::abandoned::{IdleAttempts, Owned};
use crate::admission::limits;
use crate::auth::Caller;
use crate::leader::link::{Link, READS_IN_FLIGHT, ReadAnswer};
use crate::leader::{Leader, MISSED_HEARTBEATS};
use crate::replica::CALL_TIMEOUT;
use crate::{convert, errors};

const QUEUED_MESSAGES: usize = 256;
const CALLS_IN_FLIGHT: usize = limits::WORKER_SLOTS as usize;

/// Checks a worker's first heartbeat, starts its session, and returns the stream of messages to it.
pub(super) async fn open(
    api: Api,
    mut up: Streaming<pb::SessionRequest>,
) -> Result<ReceiverStream<Result<pb::SessionResponse, Status>>, Status> {
    let first = timeout(CALL_TIMEOUT, up.message()).await.map_err(|_| stalled())??;
    let Some(Up::Heartbeat(first)) = first.and_then(|request| request.message) else {
        return Err(Status::invalid_argument("a session must begin with a heartbeat"));
    };
    let (leader, replica) = (api.leading()?, &api.replica);
    let worker = convert::worker(first.worker.clone())?;
    let caller = Caller::current();
    caller.may_act_as(&worker.name)?;
    // Confirm the state with a quorum before telling a worker that it is not registered.
    if replica.view().worker(&worker).is_none() && replica.read().await?.worker(&worker).is_none() {
        return Err(errors::rejected(Rejection::UnknownWorker(worker.name)));
    }
    let capabilities = convert::capabilities(&first.capabilities)?;
    if !capabilities.include(Capabilities::of_format_1())
        && !replica.has(Feature::Capabilities).await?
        && guard!("capabilities-before-barrier")
    {
        return Err(errors::needs_upgrade("a worker that cannot take every step"));
    }
    let (down, stream) = mpsc::channel(QUEUED_MESSAGES);
    let (link, wanted_reads) = Link::new(worker);
    let interval = leader.heartbeat_interval();
    let session = Session {
        idle_attempts: IdleAttempts::new(
            replica.config.rescue_stale_after,
            interval,
            Instant::now(),
        ),
        capabilities,
        api,
        caller,
        leader,
        link: link.into(),
        down,
        interval,
        held: BTreeSet::new(),
        delivered: None,
        reads: BTreeMap::new(),
        last_read_id: 0,
    };
    tokio::spawn(session.serve(first, up, wanted_reads));
    Ok(ReceiverStream::new(stream))
}

fn stalled() -> Status {
    Status::unavailable("the session has stalled")
}

struct Session {
    api: Api,
    caller: Caller,
    leader: Arc<Leader>,
    link: Arc<Link>,
    down: mpsc::Sender<Result<pb::SessionResponse, Status>>,
    interval: Duration,
    capabilities: Capabilities,
    idle_attempts: IdleAttempts,
    /// The attempts that the worker listed in its last heartbeat. These need no delivery.
    held: BTreeSet<AttemptId>,
    /// The newest assignment sent in this session. A new session sends all again.
    delivered: Option<AttemptId>,
    reads: BTreeMap<u64, ReadAnswer>,
    last_read_id: u64,
}

impl Session {
    async fn serve(
        mut self,
        first: pb::Heartbeat,
        up: Streaming<pb::SessionRequest>,
        wanted_reads: mpsc::Receiver<(pb::Read, ReadAnswer)>,
    ) {
        let (leader, link) = (self.leader.clone(), self.link.clone());
        let name = &link.worker.name;
        tracing::info!(worker = %name, "worker connected");
        let ended = leader.ended.run_until_cancelled(self.exchange(first, up, wanted_reads)).await;
        let status = match ended {
            Some(Err(status)) => status,
            _ => Status::unavailable("the session has ended"),
        };
        tracing::info!(worker = %name, reason = status.message(), "worker disconnected");
        leader.disconnect(&link);
        self.down.try_send(Err(status)).ok();
    }

    async fn exchange(
        &mut self,
        first: pb::Heartbeat,
        mut up: Streaming<pb::SessionRequest>,
        mut wanted_reads: mpsc::Receiver<(pb::Read, ReadAnswer)>,
    ) -> Result<(), Status> {
        if planted!("redelivery") {
            self.delivered = self.api.replica.view().owned_by(&self.link.worker).last();
        }
        self.heartbeat(first).await?;
        let silence_limit = self.interval * MISSED_HEARTBEATS;
        let (mut stall, mut calls) = (pin!(sleep(silence_limit)), FuturesUnordered::new());
        loop {
            tokio::select! {
                biased;
                request = up.message() => {
                    let broken = |_| Status::unavailable("the connection broke");
                    match request.map_err(broken)?.map(|request| request.message) {
                        Some(Some(Up::Heartbeat(heartbeat))) => {
                            stall.as_mut().reset(Instant::now() + silence_limit);
                            self.heartbeat(heartbeat).await?;
                        }
                        Some(Some(Up::Call(call))) if calls.len() < CALLS_IN_FLIGHT => {
                            // The access token may have been revoked since the last heartbeat.
                            self.caller.ensure_valid(&self.api.replica.state.borrow())?;
                            calls.push(self.caller.scope(self.api.clone().answer(*call)));
                        }
                        Some(Some(Up::Call(call))) => {
                            self.send(Down::CallResult(pb::CallResult { id: call.id, answer: None })).await?;
                        }
                        Some(Some(Up::ReadReply(reply))) => self.finish_read(reply),
                        Some(None) => {}
                        None => return Ok(()),
                    }
                }
                Some(result) = calls.next() => self.send(Down::CallResult(result)).await?,
                () = self.link.assigned.notified() => self.deliver().await?,
                Some((read, answer)) = wanted_reads.recv() => self.start_read(read, answer).await?,
                () = &mut stall => return Err(stalled()),
            }
        }
    }

    async fn heartbeat(&mut self, heartbeat: pb::Heartbeat) -> Result<(), Status> {
        self.note_capabilities().await?;
        let state = self.api.replica.view();
        self.caller.ensure_valid(&state)?;
        let Some(worker) = state.worker(&self.link.worker) else {
            return Err(Status::unavailable("the worker's registration has ended"));
        };
        self.leader.hear(&self.link);
        // An acknowledgement promises a lease, which only a leader with a quorum can keep.
        if !self.api.replica.group.has_quorum(self.leader.term) && guard!("lease-needs-quorum") {
            return Err(errors::no_quorum(self.api.replica.group.name()));
        }
        probe!(self.api.replica, Leasing { term: self.leader.term });
        let interval_ms = self.interval.as_millis() as u64;
        self.send(Down::HeartbeatAck(pb::HeartbeatAck {
            sequence: heartbeat.sequence,
            interval_ms,
            drained: worker.draining && state.owned_by(&worker.id).next().is_none(),
        }))
        .await?;
        self.held.clear();
        for attempt in heartbeat.held {
            let attempt_id = convert::attempt_id(attempt.token)?;
            self.held.insert(attempt_id);
            probe!(self.api.replica, Acknowledged(attempt_id));
            if state.is_revoked(attempt_id) && guard!("revocation") {
                self.send(Down::Revoked(convert::attempt_id_out(attempt_id))).await?;
            } else if let Some(check) = attempt.check.filter(|_| self.owns(&state, attempt_id)) {
                self.note_check(&state, attempt_id, &check)?;
            }
        }
        self.fail_abandoned(&state);
        self.deliver().await
    }

    /// Records the worker's capabilities in the state, before the leader counts it as connected. Every
    /// heartbeat calls this, since a session may begin before the barrier to the format that stores them.
    async fn note_capabilities(&self) -> Result<(), Status> {
        let worker = &self.link.worker;
        let is_news = |state: &State| {
            state.has(Feature::Capabilities)
                && state.worker(worker).is_some_and(|it| *it.capabilities() != self.capabilities)
        };
        if is_news(&self.api.replica.state.borrow()) {
            let (worker, capabilities) = (worker.clone(), self.capabilities.clone());
            let noted = self.leader.propose(Command::NoteCapabilities { worker, capabilities });
            noted.await?.map_err(errors::rejected)?;
        }
        Ok(())
    }

    /// Fails each attempt that this worker owns and no longer works on.
    fn fail_abandoned(&mut self, state: &State) {
        let mut refusals = self.leader.refusals();
        refusals.retain(|attempt_id, _| !state.is_revoked(*attempt_id));
        let owned = state.owned_by(&self.link.worker).map(|attempt_id| Owned {
            attempt_id,
            is_listed: self.held.contains(&attempt_id) || planted!("dropped-attempt-fails"),
            refusal: refusals.get(&attempt_id),
        });
        for (attempt_id, mut reason) in self.idle_attempts.find_abandoned(owned, Instant::now()) {
            let Some(running) = state.running(attempt_id) else { continue };
            let (task, failure) = (running.task.clone(), Failure::Infra);
            tracing::warn!(%task, attempt = attempt_id.sequence, "abandoned: {reason}");
            reason.truncate(reason.floor_char_boundary(limits::REASON_BYTES));
            self.propose_unawaited(Command::RecordFailure { task, attempt_id, failure, reason });
        }
    }

    /// Proposes a command without waiting for its outcome. If it is lost, the next heartbeat
    /// proposes it again.
    fn propose_unawaited(&self, command: Command) {
        let leader = self.leader.clone();
        tokio::spawn(async move { leader.propose(command).await });
    }

    fn owns(&self, state: &State, attempt_id: AttemptId) -> bool {
        state.running(attempt_id).is_some_and(|running| running.worker == self.link.worker)
    }

    /// Writes the running check's name to `gate_states` if it has changed.
    fn note_check(&self, state: &State, attempt_id: AttemptId, check: &str) -> Result<(), Status> {
        let row = state.running(attempt_id).and_then(|running| state.gate_state(&running.task));
        if let Some(GateStep::InProgress { subagent, .. }) = row.map(|row| &row.step)
            && subagent.as_ref().is_none_or(|noted| noted.as_str() != check)
        {
            self.propose_unawaited(Command::NoteCheck {
                attempt_id,
                check: convert::parse(check)?,
            });
        }
        Ok(())
    }

    /// Sends the worker each assignment that it does not have yet.
    async fn deliver(&mut self) -> Result<(), Status> {
        while let Some((attempt_id, assignment)) = self.next_assignment() {
            match assignment {
                Ok(assignment) => {
                    probe!(self.api.replica, Delivering(attempt_id));
                    self.send(Down::Assignment(assignment)).await?;
                }
                // The worker never lists this attempt, so it is soon failed as abandoned.
                Err(why) => drop(self.leader.refusals().insert(attempt_id, why.message().into())),
            }
            self.delivered = Some(attempt_id);
        }
        Ok(())
    }

    /// The next assignment to deliver, if there is one. This only borrows the state: while a view
    /// is kept, each applied entry has to copy what it changes.
    fn next_assignment(&self) -> Option<(AttemptId, Result<Box<pb::Assignment>, Status>)> {
        let state = self.api.replica.state.borrow();
        let mut later = state.owned_after(&self.link.worker, self.delivered);
        let attempt_id = later.find(|attempt_id| !self.held.contains(attempt_id))?;
        Some((attempt_id, convert::assignment(&state, attempt_id).map(Box::new)))
    }

    async fn start_read(&mut self, read: pb::Read, answer: ReadAnswer) -> Result<(), Status> {
        self.reads.retain(|_, answer| !answer.is_closed());
        if self.reads.len() >= READS_IN_FLIGHT {
            return Ok(());
        }
        self.last_read_id += 1;
        self.reads.insert(self.last_read_id, answer);
        self.send(Down::Read(pb::Read { id: self.last_read_id, ..read })).await
    }

    fn finish_read(&mut self, reply: pb::ReadReply) {
        if let Some((answer, result)) = self.reads.remove(&reply.id).zip(reply.result) {
            answer.send(result).ok();
        }
    }

    async fn send(&self, message: Down) -> Result<(), Status> {
        let response = Ok(pb::SessionResponse { message: Some(message) });
        self.down
            .send_timeout(response, self.interval * MISSED_HEARTBEATS)
            .await
            .map_err(|_| stalled())
    }
}
