//! A client that finds a replica that answers, follows the leader, and retries.
//!
//! Every call of the API is safe to repeat: reads change nothing, a worker's writes carry a token,
//! and a person's carry a request id, which stays the same across the tries.

mod calls;
mod failures;
mod lookout;

use std::error::Error;
use std::io;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use tokio::time::{Instant, sleep, timeout};
use tonic::metadata::AsciiMetadataValue;
use tonic::transport::Channel;
use tonic::{Code, Request, Response, Status, Streaming};

use self::failures::Failures;
use self::lookout::{Lookout, USUAL_ANSWER, left_behind};
use crate::v1::admin_service_client::AdminServiceClient;
use crate::v1::worker_service_client::WorkerServiceClient;
use crate::v1::*;
use crate::{Network, channel, metadata};

/// The time limit of one try. It is longer than a replica holds a call before it answers with an
/// error of its own.
const TRY_TIMEOUT: Duration = Duration::from_secs(4);
const FIRST_PAUSE: Duration = Duration::from_millis(10);
const LONGEST_PAUSE: Duration = Duration::from_millis(500);

/// How long a call goes on trying.
#[derive(Clone, Copy, Debug)]
pub enum RetryFor {
    /// No new try starts after this long, once every endpoint has had one.
    Time(Duration),
    Ever,
}

#[derive(Debug, thiserror::Error)]
pub enum ClientError {
    /// The cluster answered, and said no.
    #[error("{}", .0.message())]
    Refused(Status),
    /// No try got an answer. `maybe_applied` is false only if no try can have put a write in the
    /// log.
    #[error("{reason}")]
    Unavailable { reason: String, maybe_applied: bool },
}

impl ClientError {
    pub fn code(&self) -> Code {
        match self {
            Self::Refused(status) => status.code(),
            Self::Unavailable { .. } => Code::Unavailable,
        }
    }
}

/// A client of the API. Its clones share their connections.
#[derive(Clone)]
pub struct Client {
    shared: Arc<Shared>,
    retry_limit: RetryFor,
    authorization: Option<AsciiMetadataValue>,
}

struct Shared {
    endpoints: Vec<Endpoint>,
    preferred: AtomicUsize,
    identity: u128,
    requests: AtomicU64,
}

struct Endpoint {
    address: String,
    channel: Channel,
    lookout: Lookout,
}

impl Client {
    /// A client of these endpoints. `identity` must be random, since request ids are made from it.
    pub fn new(
        network: Arc<dyn Network>,
        endpoints: &[String],
        identity: u128,
        retry_limit: RetryFor,
    ) -> io::Result<Self> {
        if endpoints.is_empty() {
            return Err(io::Error::other("no endpoint was given"));
        }
        let open = |address: &String| {
            let channel = channel(network.clone(), address)?;
            Ok(Endpoint { address: address.clone(), channel, lookout: Lookout::default() })
        };
        let endpoints = endpoints.iter().map(open).collect::<io::Result<_>>()?;
        let shared = Shared { endpoints, preferred: 0.into(), identity, requests: 0.into() };
        Ok(Self { shared: Arc::new(shared), retry_limit, authorization: None })
    }

    /// A client on the same connections, with another limit on retries.
    pub fn retrying(&self, retry_limit: RetryFor) -> Self {
        Self { retry_limit, ..self.clone() }
    }

    pub fn with_token(&self, token: &str) -> io::Result<Self> {
        let invalid = |_| io::Error::other("the token holds a character that no token does");
        let mut value: AsciiMetadataValue = format!("Bearer {token}").parse().map_err(invalid)?;
        value.set_sensitive(true);
        Ok(Self { authorization: Some(value), ..self.clone() })
    }

    /// Asks every endpoint at once. The answer is a leader's if one gives it, and else the view of
    /// the replica with the highest term.
    pub async fn cluster_status(&self) -> Result<ClusterStatusResponse, ClientError> {
        let mut answers = tokio::task::JoinSet::new();
        for Endpoint { address, channel, .. } in &self.shared.endpoints {
            let (address, channel) = (address.clone(), channel.clone());
            let request = self.authorized(ClusterStatusRequest {});
            answers.spawn(async move {
                let mut stub = AdminServiceClient::new(channel);
                (address, within_try_timeout(stub.cluster_status(request)).await)
            });
        }
        let mut failures = Failures::default();
        let (mut views, mut refusal) = (Vec::new(), None);
        while let Some(Ok((address, answer))) = answers.join_next().await {
            match answer.map(Response::into_inner) {
                Ok(view) if view.leader.is_some() => return Ok(view),
                Ok(view) => views.push(view),
                Err(status) if is_transient(&status) => failures.note(&address, &status),
                Err(status) => refusal = Some(ClientError::Refused(status)),
            }
        }
        views
            .into_iter()
            .max_by_key(|view| view.term)
            .ok_or_else(|| refusal.unwrap_or_else(|| failures.into_error()))
    }

    /// Opens a worker's session on one endpoint, in one try.
    pub async fn session(
        &self,
        endpoint: usize,
        requests: impl tonic::codegen::tokio_stream::Stream<Item = SessionRequest> + Send + 'static,
    ) -> Result<Streaming<SessionResponse>, Status> {
        let mut stub = WorkerServiceClient::new(self.shared.endpoints[endpoint].channel.clone());
        stub.session(self.authorized(requests)).await.map(|response| self.follow_leader(response))
    }

    /// The number of the endpoint that the next call goes to.
    pub fn preferred(&self) -> usize {
        self.shared.preferred.load(Relaxed)
    }

    /// Moves on to the next endpoint, unless another call has moved on already.
    pub fn move_on_from(&self, endpoint: usize) {
        let next = (endpoint + 1) % self.shared.endpoints.len();
        self.shared.preferred.compare_exchange(endpoint, next, Relaxed, Relaxed).ok();
    }

    fn authorized<T>(&self, message: T) -> Request<T> {
        let mut request = Request::new(message);
        if let Some(value) = &self.authorization {
            request.metadata_mut().insert("authorization", value.clone());
        }
        request
    }

    fn request_id(&self, given: &str) -> String {
        if !given.is_empty() {
            return given.into();
        }
        format!("{:032x}-{}", self.shared.identity, self.shared.requests.fetch_add(1, Relaxed))
    }

    /// Sends a request to one endpoint after another, until one answers or the retries end.
    async fn call<T, F>(&self, send: impl Fn(Channel) -> F) -> Result<T, ClientError>
    where
        F: Future<Output = Result<Response<T>, Status>>,
    {
        let started = Instant::now();
        let count = self.shared.endpoints.len();
        let mut endpoint = self.preferred();
        let mut failures = Failures::default();
        let mut pause = FIRST_PAUSE;
        for tries in 1.. {
            let Endpoint { address, channel, .. } = &self.shared.endpoints[endpoint];
            let is_last =
                || matches!(self.retry_limit, RetryFor::Time(limit) if started.elapsed() >= limit);
            let mut next = (endpoint + 1) % count;
            let mut sent = pin!(send(channel.clone()));
            let answer = match timeout(USUAL_ANSWER, &mut sent).await {
                Ok(answer) => answer,
                Err(_) => tokio::select! {
                    biased;
                    answer = within_try_timeout(sent) => answer,
                    better = self.look_out(endpoint) => {
                        next = better;
                        Err(left_behind())
                    }
                },
            };
            match answer {
                Err(status) if let Some(wait) = retry_hint(&status) => {
                    if is_last() {
                        return Err(failures.into_refusal(status));
                    }
                    sleep(wait).await;
                    continue;
                }
                Ok(response) => return Ok(self.follow_leader(response)),
                Err(status) if is_transient(&status) => failures.note(address, &status),
                Err(status) => return Err(ClientError::Refused(status)),
            }
            self.move_on_from(endpoint);
            endpoint = next;
            if tries >= count && is_last() {
                break;
            }
            if tries % count == 0 {
                sleep(pause).await;
                pause = (pause * 2).min(LONGEST_PAUSE);
            }
        }
        Err(failures.into_error())
    }

    /// Unwraps an answer, and sends later calls to the leader if that is among the endpoints. Any
    /// other address of the leader may be one that only replicas can reach.
    fn follow_leader<T>(&self, response: Response<T>) -> T {
        if let Some(leader) = response.metadata().get(metadata::LEADER)
            && let Some(endpoint) =
                self.shared.endpoints.iter().position(|it| *leader == it.address)
        {
            self.shared.preferred.store(endpoint, Relaxed);
        }
        response.into_inner()
    }
}

async fn within_try_timeout<T>(call: impl Future<Output = Result<T, Status>>) -> Result<T, Status> {
    let late = |_| Err(Status::deadline_exceeded("no answer in time"));
    timeout(TRY_TIMEOUT, call).await.unwrap_or_else(late)
}

/// How long an overloaded leader has asked the caller to wait.
fn retry_hint(status: &Status) -> Option<Duration> {
    let wait_ms = status.metadata().get(metadata::RETRY_AFTER_MS)?.to_str().ok()?.parse().ok()?;
    Some(Duration::from_millis(wait_ms))
}

/// Whether another try may succeed. A broken connection shows up under several codes, none of which
/// a replica uses to refuse a call.
pub fn is_transient(status: &Status) -> bool {
    use Code::*;
    matches!(status.code(), Unavailable | DeadlineExceeded | Cancelled | Unknown | Internal)
        || status.source().is_some()
}
