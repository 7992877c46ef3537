//! The stream to the leader. Losing it stops no step: the worker tries another replica.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use gateraft_guards::guard;
use gateraft_proto::Client;
use gateraft_proto::v1::read::Subject;
use gateraft_proto::v1::session_request::Message as Up;
use gateraft_proto::v1::session_response::Message as Down;
use gateraft_proto::v1::{Heartbeat, SessionRequest, WorkerId};
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep, sleep_until, timeout};
use tokio_stream::wrappers::ReceiverStream;
use tokio_util::sync::CancellationToken;
use tonic::{Code, Status};

use super::reads::answer_read;
use crate::Host;
use crate::attempt::table::Attempts;

/// The time between heartbeats, until the leader has said what it wants.
const FIRST_INTERVAL: Duration = Duration::from_secs(1);
const MISSED_ACKNOWLEDGEMENTS: u32 = 3;
const FIRST_PAUSE: Duration = Duration::from_millis(10);
/// How soon a heartbeat tells of a check that has started, unless it is over by then.
const CHECK_START_WAIT: Duration = Duration::from_millis(50);
/// The length of the queue to the leader. Calls take at most half of it, which leaves room for
/// heartbeats.
const QUEUED_MESSAGES: usize = 1024;

pub(crate) struct LeaderStream<'a> {
    id: &'a WorkerId,
    capabilities: &'a [String],
    client: &'a Client,
    host: Arc<dyn Host>,
    attempts: &'a Attempts,
    /// Cancelled when the leader says that this worker is drained.
    drained: &'a CancellationToken,
    interval: Duration,
    sequence: u64,
    /// Whether the present session has had a heartbeat acknowledged.
    acknowledged: bool,
}

impl<'a> LeaderStream<'a> {
    pub fn new(
        id: &'a WorkerId,
        capabilities: &'a [String],
        client: &'a Client,
        host: Arc<dyn Host>,
        attempts: &'a Attempts,
        drained: &'a CancellationToken,
    ) -> Self {
        Self {
            id,
            capabilities,
            client,
            host,
            attempts,
            drained,
            interval: FIRST_INTERVAL,
            sequence: 0,
            acknowledged: false,
        }
    }

    pub async fn hold_while_registered(&mut self) {
        let mut pause = FIRST_PAUSE;
        loop {
            let endpoint = self.client.preferred();
            let status = tokio::select! {
                biased;
                status = self.client.until_left_behind(endpoint), if guard!("leave-silent-leader") => status,
                Err(status) = self.hold(endpoint) => status,
            };
            // Registering again either solves this or ends the worker with the cause.
            if matches!(
                status.code(),
                Code::NotFound | Code::Unauthenticated | Code::PermissionDenied
            ) {
                return;
            }
            if std::mem::take(&mut self.acknowledged) {
                tracing::warn!(reason = status.message(), "lost the leader; steps go on meanwhile");
                pause = FIRST_PAUSE;
            }
            self.client.move_on_from(endpoint);
            sleep(pause).await;
            pause = (pause * 2).min(self.interval / 4);
        }
    }

    async fn hold(&mut self, endpoint: usize) -> Result<Infallible, Status> {
        let silent = || Status::unavailable("heartbeats go unanswered");
        let (up, requests) = mpsc::channel(QUEUED_MESSAGES);
        let (mut changes, mut early_heartbeat) = (self.attempts.started_checks(), None);
        let mut next_heartbeat = self.send_heartbeat(&up, self.capabilities.into());
        let opening = self.client.session(endpoint, ReceiverStream::new(requests));
        let mut down = timeout(self.silence_limit(), opening).await.map_err(|_| silent())??;
        let mut last_acknowledged = Instant::now();
        let stream_calls = self.attempts.stream_calls.open(up.clone());
        loop {
            tokio::select! {
                biased;
                response = down.message() => match response?.ok_or_else(silent)?.message {
                    Some(Down::HeartbeatAck(ack)) => {
                        self.interval = Duration::from_millis(ack.interval_ms).max(FIRST_PAUSE);
                        tracing::trace!(acknowledged = ack.sequence, "heartbeat");
                        last_acknowledged = Instant::now();
                        next_heartbeat = next_heartbeat.min(last_acknowledged + self.interval);
                        if !std::mem::replace(&mut self.acknowledged, true) {
                            tracing::info!("connected to the leader");
                        }
                        if ack.drained {
                            self.drained.cancel();
                        }
                    }
                    Some(Down::Assignment(assignment)) => self.attempts.start(assignment),
                    Some(Down::Revoked(attempt_id)) => self.attempts.revoke(attempt_id),
                    Some(Down::CallResult(result)) => stream_calls.finish(result),
                    Some(Down::Read(read)) => {
                        let (client, host) = (self.client.clone(), self.host.clone());
                        let saves = match read.subject {
                            Some(Subject::SaveDraft(attempt_id)) => self.attempts.saves_of(attempt_id),
                            _ => None,
                        };
                        let answer = answer_read(client, host, saves, read, up.clone());
                        tokio::spawn(self.host.run_apart(Box::pin(answer)));
                    }
                    None => {}
                },
                () = sleep_until(last_acknowledged + self.silence_limit()), if guard!("leave-without-acknowledgement") => return Err(silent()),
                Ok(()) = changes.changed(), if early_heartbeat.is_none() => early_heartbeat = Some(Instant::now() + CHECK_START_WAIT),
                () = sleep_until(early_heartbeat.unwrap_or(next_heartbeat)), if early_heartbeat.is_some() => {
                    early_heartbeat = None;
                    changes.mark_unchanged();
                    if self.attempts.held().iter().any(|held| held.check.is_some()) {
                        next_heartbeat = self.heartbeat(&up);
                    }
                }
                () = sleep_until(next_heartbeat) => next_heartbeat = self.heartbeat(&up),
            }
        }
    }

    fn silence_limit(&self) -> Duration {
        self.interval * MISSED_ACKNOWLEDGEMENTS
    }

    /// Sends a heartbeat that is not the first of its session, and returns when the next is due.
    fn heartbeat(&mut self, up: &mpsc::Sender<SessionRequest>) -> Instant {
        self.send_heartbeat(up, Vec::new())
    }

    /// Sends a heartbeat, and returns when the next is due. On a full queue the heartbeat is
    /// dropped, and goes unanswered.
    fn send_heartbeat(
        &mut self,
        up: &mpsc::Sender<SessionRequest>,
        capabilities: Vec<String>,
    ) -> Instant {
        self.sequence += 1;
        tracing::trace!(sent = self.sequence, "heartbeat");
        let heartbeat = Heartbeat {
            worker: Some(self.id.clone()),
            sequence: self.sequence,
            held: self.attempts.held(),
            capabilities,
        };
        up.try_send(SessionRequest { message: Some(Up::Heartbeat(heartbeat)) }).ok();
        Instant::now() + self.interval
    }
}
