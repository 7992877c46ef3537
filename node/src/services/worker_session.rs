//! One worker's stream: heartbeats and results come up, and assignments and revocations go down.

use std::collections::{BTreeMap, BTreeSet};
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures::StreamExt;
use futures::stream::FuturesUnordered;
use gateraft_proto::v1 as pb;
use gateraft_proto::v1::session_request::Message as Up;
use gateraft_proto::v1::session_response::Message as Down;
use gateraft_statemachine::{Command, GateStep, Rejection, State, Token, WorkerId, limits};
use tokio::sync::{Notify, mpsc, oneshot};
use tokio::time::{Instant, sleep, timeout};
use tokio_stream::wrappers::ReceiverStream;
use tonic::{Status, Streaming};

use super::Leader;
use crate::access::Caller;
use crate::node::{CALL_TIMEOUT, Node};
use crate::services::Api;
use crate::{convert, errors};

/// A session ends after this many missed heartbeats, so that no new step goes to a stalled worker.
/// The worker's lease outlasts it.
pub(super) const MISSED_HEARTBEATS: u32 = 3;
const QUEUED_MESSAGES: usize = 256;
const READS_IN_FLIGHT: usize = 32;
const CALLS_IN_FLIGHT: usize = limits::WORKER_SLOTS as usize;

type ReadAnswer = oneshot::Sender<pb::read_reply::Result>;

/// How the rest of the leader reaches a session.
pub(crate) struct Link {
    pub worker: WorkerId,
    pub(super) assigned: Notify,
    reads: mpsc::Sender<(pb::Read, ReadAnswer)>,
}

impl Link {
    /// Fetches a piece of output from the worker.
    pub async fn read(&self, subject: pb::read::Subject, offset: u64) -> Result<Bytes, Status> {
        self.ask(subject, offset, CALL_TIMEOUT).await
    }

    pub async fn ask(
        &self,
        subject: pb::read::Subject,
        offset: u64,
        time_limit: Duration,
    ) -> Result<Bytes, Status> {
        let late = || Status::unavailable(format!("worker {} has not answered", self.worker.name));
        let (answer, answered) = oneshot::channel();
        let read = pb::Read { id: 0, offset, subject: Some(subject) };
        self.reads.try_send((read, answer)).map_err(|_| late())?;
        match timeout(time_limit, answered).await {
            Ok(Ok(pb::read_reply::Result::Data(data))) => Ok(data),
            Ok(Ok(pb::read_reply::Result::Error(error))) => {
                Err(Status::failed_precondition(format!("worker {}: {error}", self.worker.name)))
            }
            _ => Err(late()),
        }
    }
}

pub(crate) async fn open_session(
    node: Arc<Node>,
    mut up: Streaming<pb::SessionRequest>,
) -> Result<ReceiverStream<Result<pb::SessionResponse, Status>>, Status> {
    let first = timeout(CALL_TIMEOUT, up.message()).await.map_err(|_| stalled())??;
    let Some(Up::Heartbeat(first)) = first.and_then(|request| request.message) else {
        return Err(Status::invalid_argument("a session must begin with a heartbeat"));
    };
    let leader = node.leading()?;
    let worker = convert::worker(first.worker.clone())?;
    let caller = Caller::current();
    caller.may_act_as(&worker.name)?;
    // Only a leader that is sure of its state may tell a worker that it is not registered.
    if node.view().worker(&worker).is_none() && node.read().await?.worker(&worker).is_none() {
        return Err(errors::rejected(Rejection::UnknownWorker(worker.name)));
    }
    let (reads, wanted_reads) = mpsc::channel(READS_IN_FLIGHT);
    let (down, stream) = mpsc::channel(QUEUED_MESSAGES);
    let link = Arc::new(Link { worker, assigned: Notify::new(), reads });
    let interval = leader.workers().leases.heartbeat_interval();
    let session = Session {
        node,
        caller,
        leader,
        link,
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
    node: Arc<Node>,
    caller: Caller,
    leader: Arc<Leader>,
    link: Arc<Link>,
    down: mpsc::Sender<Result<pb::SessionResponse, Status>>,
    interval: Duration,
    /// What the worker last said that it has. These need no delivery.
    held: BTreeSet<Token>,
    /// The newest assignment sent in this session. A new session sends all again.
    delivered: Option<Token>,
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
        let links = &mut leader.workers().links;
        if links.get(name).is_some_and(|newest| Arc::ptr_eq(newest, &link)) {
            links.remove(name);
        }
        self.down.try_send(Err(status)).ok();
    }

    async fn exchange(
        &mut self,
        first: pb::Heartbeat,
        mut up: Streaming<pb::SessionRequest>,
        mut wanted_reads: mpsc::Receiver<(pb::Read, ReadAnswer)>,
    ) -> Result<(), Status> {
        self.heartbeat(first).await?;
        let patience = self.interval * MISSED_HEARTBEATS;
        let (mut stall, mut calls) = (pin!(sleep(patience)), FuturesUnordered::new());
        loop {
            tokio::select! {
                biased;
                request = up.message() => {
                    let broken = |_| Status::unavailable("the connection broke");
                    match request.map_err(broken)?.map(|request| request.message) {
                        Some(Some(Up::Heartbeat(heartbeat))) => {
                            stall.as_mut().reset(Instant::now() + patience);
                            self.heartbeat(heartbeat).await?;
                        }
                        Some(Some(Up::Call(call))) if calls.len() < CALLS_IN_FLIGHT => {
                            // A token may have been revoked since the last heartbeat.
                            self.caller.ensure_valid(&self.node.state.borrow())?;
                            calls.push(self.caller.scope(Api(self.node.clone()).answer(*call)));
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
        let state = self.node.view();
        self.caller.ensure_valid(&state)?;
        let Some(worker) = state.worker(&self.link.worker) else {
            return Err(Status::unavailable("the worker's registration has ended"));
        };
        self.leader.hear(&self.link);
        // An acknowledgement promises a lease, which only a leader with a quorum can keep.
        if !self.node.group.has_quorum(self.leader.term) {
            return Err(errors::no_quorum(self.node.group.name()));
        }
        let interval_ms = self.interval.as_millis() as u64;
        self.send(Down::HeartbeatAck(pb::HeartbeatAck {
            sequence: heartbeat.sequence,
            interval_ms,
            drained: worker.draining && state.owned_by(&worker.id).next().is_none(),
        }))
        .await?;
        self.held.clear();
        for attempt in heartbeat.held {
            let token = convert::token(attempt.token)?;
            self.held.insert(token);
            probe!(self.node, Acknowledged(token));
            if state.is_revoked(token) {
                self.send(Down::Revoked(convert::token_out(token))).await?;
            } else if let Some(check) = attempt.check.filter(|_| self.owns(&state, token)) {
                self.note_check(&state, token, &check)?;
            }
        }
        self.deliver().await
    }

    fn owns(&self, state: &State, token: Token) -> bool {
        state.running(token).is_some_and(|running| running.worker == self.link.worker)
    }

    /// Writes the running check's name to `gate_states` if it has changed.
    fn note_check(&self, state: &State, token: Token, check: &str) -> Result<(), Status> {
        let row = state.running(token).and_then(|running| state.gate_state(&running.task));
        if let Some(GateStep::InProgress { subagent, .. }) = row.map(|row| &row.step)
            && subagent.as_ref().is_none_or(|noted| noted.as_str() != check)
        {
            // If this fails, the next heartbeat finds the name still missing.
            let (leader, note) =
                (self.leader.clone(), Command::NoteCheck { token, check: convert::parse(check)? });
            tokio::spawn(async move { leader.propose(note).await });
        }
        Ok(())
    }

    async fn deliver(&mut self) -> Result<(), Status> {
        while let Some((token, assignment)) = self.next_assignment() {
            probe!(self.node, Delivering(token));
            self.send(Down::Assignment(assignment)).await?;
            self.delivered = Some(token);
        }
        Ok(())
    }

    /// It keeps no view, since each entry that is applied meanwhile would copy what it changes.
    fn next_assignment(&self) -> Option<(Token, Box<pb::Assignment>)> {
        let state = self.node.state.borrow();
        let later = state.owned_after(&self.link.worker, self.delivered);
        let mut due = later.filter(|token| !self.held.contains(token));
        due.find_map(|token| Some((token, convert::assignment(&state, token)?.into())))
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
