//! The stream to the leader. Losing it stops no step: the worker tries another replica.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use anyhow::anyhow;
use bytes::Bytes;
use gateraft_proto::Client;
use gateraft_proto::v1::session_request::Message as Up;
use gateraft_proto::v1::session_response::Message as Down;
use gateraft_proto::v1::{Heartbeat, Read, ReadReply, SessionRequest, WorkerId, read, read_reply};
use prost::Message;
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep, sleep_until, timeout};
use tokio_stream::wrappers::ReceiverStream;
use tokio_util::sync::CancellationToken;
use tonic::{Code, Status};

use crate::Host;
use crate::attempts::Attempts;
use crate::forge::sync::poll;
use crate::sweep::sweep;

/// Used until the leader has said how often it wants heartbeats.
const FIRST_INTERVAL: Duration = Duration::from_secs(1);
const MISSED_ACKNOWLEDGEMENTS: u32 = 3;
const FIRST_PAUSE: Duration = Duration::from_millis(10);
/// A check that starts is told this soon, unless it is over by then.
const NEWS_WAIT: Duration = Duration::from_millis(50);
/// Calls take at most half of this, which leaves room for heartbeats.
const QUEUED_MESSAGES: usize = 1024;

pub(crate) struct Sessions<'a> {
    id: &'a WorkerId,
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

impl<'a> Sessions<'a> {
    pub fn new(
        id: &'a WorkerId,
        client: &'a Client,
        host: Arc<dyn Host>,
        attempts: &'a Attempts,
        drained: &'a CancellationToken,
    ) -> Self {
        Self {
            id,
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
            let Err(status) = self.hold(endpoint).await;
            // Registering again either mends this or ends the worker with the cause.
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
            self.client.distrust(endpoint);
            sleep(pause).await;
            pause = (pause * 2).min(self.interval / 4);
        }
    }

    async fn hold(&mut self, endpoint: usize) -> Result<Infallible, Status> {
        let silent = || Status::unavailable("heartbeats go unanswered");
        let (up, requests) = mpsc::channel(QUEUED_MESSAGES);
        let (mut changes, mut news) = (self.attempts.started_checks(), None);
        let mut next_heartbeat = self.heartbeat(&up);
        let opening = self.client.session(endpoint, ReceiverStream::new(requests));
        let mut down = timeout(self.patience(), opening).await.map_err(|_| silent())??;
        let mut last_acknowledged = Instant::now();
        let shortcut = self.attempts.shortcut.open(up.clone());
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
                    Some(Down::Revoked(token)) => self.attempts.revoke(token),
                    Some(Down::CallResult(result)) => shortcut.finish(result),
                    Some(Down::Read(read)) => {
                        let (client, host) = (self.client.clone(), self.host.clone());
                        tokio::spawn(answer_read(client, host, read, up.clone()));
                    }
                    None => {}
                },
                () = sleep_until(last_acknowledged + self.patience()) => return Err(silent()),
                Ok(()) = changes.changed(), if news.is_none() => news = Some(Instant::now() + NEWS_WAIT),
                () = sleep_until(news.unwrap_or(next_heartbeat)), if news.is_some() => {
                    news = None;
                    changes.mark_unchanged();
                    if self.attempts.held().iter().any(|held| held.check.is_some()) {
                        next_heartbeat = self.heartbeat(&up);
                    }
                }
                () = sleep_until(next_heartbeat) => next_heartbeat = self.heartbeat(&up),
            }
        }
    }

    fn patience(&self) -> Duration {
        self.interval * MISSED_ACKNOWLEDGEMENTS
    }

    /// Returns when the next is due. On a full queue it is dropped, and goes unanswered.
    fn heartbeat(&mut self, up: &mpsc::Sender<SessionRequest>) -> Instant {
        self.sequence += 1;
        tracing::trace!(sent = self.sequence, "heartbeat");
        let heartbeat = Heartbeat {
            worker: Some(self.id.clone()),
            sequence: self.sequence,
            held: self.attempts.held(),
        };
        up.try_send(SessionRequest { message: Some(Up::Heartbeat(heartbeat)) }).ok();
        Instant::now() + self.interval
    }
}

async fn answer_read(
    client: Client,
    host: Arc<dyn Host>,
    read: Read,
    up: mpsc::Sender<SessionRequest>,
) {
    let data = match read.subject {
        Some(read::Subject::Log(attempt)) => host.read_log(attempt, read.offset).await,
        Some(read::Subject::Diff(subject)) => host.read_diff(subject, read.offset).await,
        Some(read::Subject::Sweep(order)) => {
            sweep(&client, &*host, &order).await.map(|()| Bytes::new())
        }
        Some(read::Subject::Poll(order)) => {
            poll(&*host, &order).await.map(|result| result.encode_to_vec().into())
        }
        Some(read::Subject::Examination(order)) => {
            host.examine(&order).await.map(|examined| examined.encode_to_vec().into())
        }
        None => Err(anyhow!("this worker is too old for that")),
    };
    let data = data.map_err(|error| format!("{error:#}"));
    let result = Some(data.map_or_else(read_reply::Result::Error, read_reply::Result::Data));
    let reply = Up::ReadReply(ReadReply { id: read.id, result });
    up.send(SessionRequest { message: Some(reply) }).await.ok();
}
