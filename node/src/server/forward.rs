//! Passes a call on to the leader, which checks its token. It works on HTTP/2 streams, so it serves every RPC alike.

use std::convert::Infallible;
use std::io;
use std::pin::pin;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll};
use std::time::Duration;

use futures::future::BoxFuture;
use gateraft_proto::v1::admin_service_server;
use gateraft_proto::{Network, metadata, never_connected};
use gateraft_raft::{Member, Role};
use http::{HeaderValue, Request, Response};
use http_body_util::{BodyExt, Collected, Full, Limited};
use tokio::time::timeout;
use tonic::Status;
use tonic::body::Body;
use tonic::server::NamedService;
use tonic::transport::Channel;
use tower::{Service, ServiceExt};

use crate::access::call_as_caller;
use crate::errors;
use crate::node::{CALL_TIMEOUT, Node};

/// How long a call waits for an election to end.
const ELECTION_WAIT: Duration = Duration::from_secs(1);
const FORWARD_TIMEOUT: Duration = CALL_TIMEOUT.saturating_add(Duration::from_millis(300));
const STATUS_TIMEOUT: Duration = Duration::from_millis(1500);
const STATUS_REQUEST_BYTES: usize = 1024;

/// The connection to the latest leader.
pub(crate) struct Upstream {
    network: Arc<dyn Network>,
    latest: Mutex<Option<(String, Channel)>>,
}

impl Upstream {
    pub fn new(network: Arc<dyn Network>) -> Self {
        Self { network, latest: Mutex::new(None) }
    }

    pub fn channel(&self, leader: &Member) -> io::Result<Channel> {
        let mut latest = self.latest.lock().expect("no holder of the channel panics");
        if let Some((_, channel)) =
            latest.as_ref().filter(|(address, _)| *address == leader.address)
        {
            return Ok(channel.clone());
        }
        let channel = gateraft_proto::channel(self.network.clone(), &leader.address)?;
        *latest = Some((leader.address.clone(), channel.clone()));
        Ok(channel)
    }
}

/// Runs `local` on the leader, and on any other replica stands in for it.
#[derive(Clone)]
pub(crate) struct Forwarding<S> {
    node: Arc<Node>,
    local: S,
}

impl<S> Forwarding<S> {
    pub fn new(node: &Arc<Node>, local: S) -> Self {
        Self { node: node.clone(), local }
    }
}

impl<S: NamedService> NamedService for Forwarding<S> {
    const NAME: &'static str = S::NAME;
}

impl<S> Service<Request<Body>> for Forwarding<S>
where
    S: Service<Request<Body>, Response = Response<Body>, Error = Infallible>,
    S: NamedService + Clone + Send + 'static,
    S::Future: Send,
{
    type Response = Response<Body>;
    type Error = Infallible;
    type Future = BoxFuture<'static, Result<Response<Body>, Infallible>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Infallible>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Request<Body>) -> Self::Future {
        let Self { node, local } = self.clone();
        Box::pin(async move {
            let was_forwarded = request.headers().contains_key(metadata::FORWARDED);
            if S::NAME == admin_service_server::SERVICE_NAME {
                return Ok(answer_status(&node, local, request, was_forwarded).await);
            }
            let answer = match timeout(ELECTION_WAIT, find_leader(&node)).await {
                Ok(Found::Here) => return Ok(call_as_caller(&node, local, request).await),
                Ok(Found::At(leader)) if !was_forwarded => forward(&node, leader, request).await,
                _ => Err(match node.group.outside() {
                    Some(why) => errors::not_applied(format!(
                        "no quorum: {} is not in a cluster: {why}",
                        node.group.name()
                    )),
                    None => errors::no_quorum(node.group.name()),
                }),
            };
            Ok(answer.unwrap_or_else(Status::into_http))
        })
    }
}

/// The status is the one call that a replica answers itself when it cannot reach a leader.
async fn answer_status<S>(
    node: &Node,
    local: S,
    request: Request<Body>,
    was_forwarded: bool,
) -> Response<Body>
where
    S: Service<Request<Body>, Response = Response<Body>, Error = Infallible>,
{
    let (head, body) = request.into_parts();
    let Ok(body) =
        Limited::new(body, STATUS_REQUEST_BYTES).collect().await.map(Collected::to_bytes)
    else {
        return Status::invalid_argument("the request cannot be read").into_http();
    };
    let copy = || Request::from_parts(head.clone(), Body::new(Full::new(body.clone())));
    let role = node.group.role().borrow().clone();
    if let (Role::Follower { leader }, false) = (role, was_forwarded)
        && let Ok(Ok(response)) = timeout(STATUS_TIMEOUT, forward(node, leader, copy())).await
    {
        return response;
    }
    call_as_caller(node, local, copy()).await
}

enum Found {
    Here,
    At(Member),
}

async fn find_leader(node: &Node) -> Found {
    let (mut roles, mut leading) = (node.group.role(), node.leader.subscribe());
    loop {
        if leading.borrow_and_update().is_some() {
            return Found::Here;
        }
        if let Role::Follower { leader } = &*roles.borrow_and_update() {
            return Found::At(leader.clone());
        }
        // The node owns both senders, so neither wait can fail.
        tokio::select! {
            biased;
            _ = roles.changed() => {}
            _ = leading.changed() => {}
        }
    }
}

async fn forward(
    node: &Node,
    leader: Member,
    mut request: Request<Body>,
) -> Result<Response<Body>, Status> {
    request.headers_mut().insert(metadata::FORWARDED, HeaderValue::from_static("true"));
    let call = timeout(FORWARD_TIMEOUT, node.upstream.channel(&leader)?.oneshot(request));
    let followed = Role::Follower { leader: leader.clone() };
    let mut roles = node.group.role();
    let mut deposed = pin!(async { drop(roles.wait_for(|role| *role != followed).await) });
    let answer = tokio::select! {
        biased;
        answer = call => answer.ok(),
        () = &mut deposed => None,
    };
    match answer {
        Some(Ok(mut response)) => {
            if let Ok(address) = leader.address.parse() {
                response.headers_mut().insert(metadata::LEADER, address);
            }
            Ok(response)
        }
        Some(Err(error)) if never_connected(&error) => {
            // A caller that is told at once would be in a long pause when the election ends.
            timeout(ELECTION_WAIT, deposed).await.ok();
            Err(errors::no_quorum(node.group.name()))
        }
        _ => Err(errors::outcome_unknown(node.group.name())),
    }
}
