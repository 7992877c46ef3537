//! Forwards public calls from a follower to the leader, which checks their access tokens.
//!
//! Forwarding works on HTTP/2 streams, so the same code serves every RPC.

use std::convert::Infallible;
use std::io;
use std::pin::pin;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll};
use std::time::Duration;

use futures::future::BoxFuture;
use gateraft_guards::guard;
use gateraft_proto::port::Call;
use gateraft_proto::v1::admin_service_server;
use gateraft_proto::{Network, metadata, never_connected, root_cause};
use gateraft_raft::{Member, Role};
use http::{HeaderValue, Request, Response};
use http_body::Body as _;
use http_body_util::{BodyExt, Collected, Full, Limited};
use tokio::sync::{Semaphore, watch};
use tokio::time::timeout;
use tonic::Status;
use tonic::body::Body;
use tonic::server::NamedService;
use tonic::transport::Channel;
use tower::{Service, ServiceExt};

use super::{request_limits, responses};
use crate::auth::{Caller, Origin, admit_replica, is_from_account};
use crate::errors;
use crate::leader::Leadership;
use crate::replica::{CALL_TIMEOUT, Replica};

/// How long a call waits for an election to end.
const ELECTION_WAIT: Duration = Duration::from_secs(1);
const FORWARD_TIMEOUT: Duration = CALL_TIMEOUT.saturating_add(Duration::from_millis(300));
const ADMIN_TIMEOUT: Duration = Duration::from_millis(1500);
const ADMIN_REQUEST_BYTES: usize = 1024;
const AWAIT_LEADER: &str = "/gateraft.v1.AdminService/AwaitLeader";
/// The streams that last as long as their leader's term.
const ENDLESS_STREAMS: [&str; 2] =
    ["/gateraft.v1.WorkerService/Session", "/gateraft.v1.EventService/Watch"];

/// Routes each public call to a service, on this replica or on the leader.
pub(super) struct Router {
    replica: Arc<Replica>,
    leadership: Leadership,
    network: Arc<dyn Network>,
    /// The address of the latest leader, and the connection to it.
    latest: Mutex<Option<(String, Channel)>>,
    /// The memory allowed to large requests that are under way, as one permit for each byte.
    room: Semaphore,
}

impl Router {
    pub fn new(
        replica: Arc<Replica>,
        leadership: Leadership,
        network: Arc<dyn Network>,
    ) -> Arc<Self> {
        let room = Semaphore::new(request_limits::ROOM_BYTES);
        Arc::new(Self { replica, leadership, network, latest: Mutex::new(None), room })
    }

    /// Wraps a service so that its calls go through this router.
    pub fn around<S>(self: &Arc<Self>, local: S) -> Forwarding<S> {
        Forwarding { router: self.clone(), local }
    }

    /// Counts a call against its connection, unless another replica has passed it on.
    fn begin_call(&self, request: &Request<Body>) -> Result<Option<Call>, Status> {
        let is_from_replica = request.headers().contains_key(metadata::FORWARDED)
            && admit_replica(&self.replica, request.extensions()).is_ok();
        let origin = request.extensions().get::<Origin>().filter(|_| !is_from_replica);
        let full = || errors::too_many_connections(self.replica.group.name());
        origin.map(|origin| origin.usage.begin_call().ok_or_else(full)).transpose()
    }

    /// Runs a call on this replica, if its access token and its size allow it.
    async fn call_here<S>(
        &self,
        service: S,
        request: Request<Body>,
    ) -> Result<Response<Body>, Status>
    where
        S: Service<Request<Body>, Response = Response<Body>, Error = Infallible>,
    {
        let (head, body) = request.into_parts();
        let caller = Caller::identify(&self.replica, &head).await?;
        let request = Request::from_parts(head, body);
        let (request, _room) = request_limits::take_in(&self.replica, &self.room, request).await?;
        let Ok(response) = caller.scope(service.oneshot(request)).await;
        Ok(response)
    }

    fn channel(&self, leader: &Member) -> io::Result<Channel> {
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

/// A wrapper around the service `local`. On the leader it calls `local`, and on any other replica
/// it forwards the call to the leader.
#[derive(Clone)]
pub(super) struct Forwarding<S> {
    router: Arc<Router>,
    local: S,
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
        let Self { router, local } = self.clone();
        Box::pin(async move {
            let (call, answer) = match router.begin_call(&request) {
                Ok(call) => (call, route(&router, local, request).await),
                Err(refusal) => (None, Err(refusal)),
            };
            Ok(responses::finish(answer.unwrap_or_else(Status::into_http), call))
        })
    }
}

async fn route<S>(
    router: &Router,
    local: S,
    request: Request<Body>,
) -> Result<Response<Body>, Status>
where
    S: Service<Request<Body>, Response = Response<Body>, Error = Infallible> + NamedService,
{
    let group = &router.replica.group;
    let was_forwarded = request.headers().contains_key(metadata::FORWARDED);
    if S::NAME == admin_service_server::SERVICE_NAME {
        return answer_admin_call(router, local, request, was_forwarded).await;
    }
    match timeout(ELECTION_WAIT, find_leader(router)).await {
        Ok(LeaderIs::Here) => router.call_here(local, request).await,
        Ok(LeaderIs::At(leader)) if !was_forwarded => forward(router, leader, request).await,
        _ => Err(match group.outside() {
            Some(why) => errors::not_applied(format!(
                "no quorum: {} is not in a cluster: {why}",
                group.name()
            )),
            None => errors::no_quorum(group.name()),
        }),
    }
}

/// Answers a call of the admin service, such as the cluster's status. Unlike other calls, a replica
/// answers these itself when it cannot reach a leader.
async fn answer_admin_call<S>(
    router: &Router,
    local: S,
    request: Request<Body>,
    was_forwarded: bool,
) -> Result<Response<Body>, Status>
where
    S: Service<Request<Body>, Response = Response<Body>, Error = Infallible>,
{
    let (head, body) = request.into_parts();
    let read = timeout(ADMIN_TIMEOUT, Limited::new(body, ADMIN_REQUEST_BYTES).collect()).await;
    let Ok(Ok(body)) = read.map(|read| read.map(Collected::to_bytes)) else {
        return Err(Status::invalid_argument("the request cannot be read"));
    };
    let copy = || Request::from_parts(head.clone(), Body::new(Full::new(body.clone())));
    let role = router.replica.group.role().borrow().clone();
    // Only the leader can tell a wrong token from one that this replica has not seen yet.
    let is_own = head.uri.path() == AWAIT_LEADER && Caller::of(&router.replica, &head).is_ok();
    if let (Role::Follower { leader }, false) = (role, was_forwarded || is_own)
        && let Ok(Ok(response)) = timeout(ADMIN_TIMEOUT, forward(router, leader, copy())).await
    {
        return Ok(response);
    }
    router.call_here(local, copy()).await
}

enum LeaderIs {
    Here,
    At(Member),
}

/// Waits until this replica leads, or knows which replica does.
async fn find_leader(router: &Router) -> LeaderIs {
    let (mut roles, mut leading) = (router.replica.group.role(), router.leadership.subscribe());
    loop {
        if leading.borrow_and_update().is_some() {
            return LeaderIs::Here;
        }
        if let Role::Follower { leader } = &*roles.borrow_and_update() {
            return LeaderIs::At(leader.clone());
        }
        // The router owns both senders, so neither wait can fail.
        tokio::select! {
            biased;
            _ = roles.changed() => {}
            _ = leading.changed() => {}
        }
    }
}

async fn forward(
    router: &Router,
    leader: Member,
    mut request: Request<Body>,
) -> Result<Response<Body>, Status> {
    let replica = &router.replica;
    match is_from_account(request.extensions(), request.headers()) {
        true => {
            request.headers_mut().insert(metadata::FROM_ACCOUNT, HeaderValue::from_static("true"))
        }
        false => request.headers_mut().remove(metadata::FROM_ACCOUNT),
    };
    request.headers_mut().insert(metadata::FORWARDED, HeaderValue::from_static("true"));
    let is_endless = ENDLESS_STREAMS.contains(&request.uri().path());
    let call = timeout(FORWARD_TIMEOUT, router.channel(&leader)?.oneshot(request));
    let followed = Role::Follower { leader: leader.clone() };
    let mut roles = replica.group.role();
    let mut deposed = pin!(async { drop(roles.wait_for(|role| *role != followed).await) });
    let (name, leader_name) = (replica.group.name(), &leader.name);
    let unanswered = |why: &str| errors::unanswered(name, leader_name, why);
    let answer = tokio::select! {
        biased;
        answer = call => answer.map_err(|_| unanswered("it took too long"))?,
        () = &mut deposed => return Err(unanswered("it no longer follows that leader")),
    };
    match answer {
        Ok(mut response) => {
            if let Ok(address) = leader.address.parse() {
                response.headers_mut().insert(metadata::LEADER, address);
            }
            if is_endless && !response.body().is_end_stream() && guard!("forwarded-stream-ends") {
                let replaced = until_replaced(replica.group.role(), leader.name.clone());
                response = response.map(|body| responses::until(body, replaced));
            }
            Ok(response)
        }
        Err(error) => {
            let cause = root_cause(&error).unwrap_or_else(|| error.to_string());
            if !never_connected(&error) {
                return Err(unanswered(&cause));
            }
            // Wait for the election before failing the call. A caller that is refused at once backs
            // off, and would be in a long pause when the election ends.
            timeout(ELECTION_WAIT, deposed).await.ok();
            Err(match replica.group.is_in_touch() {
                true => errors::not_applied(format!(
                    "{name} cannot connect to {leader_name} at {}: {cause}",
                    leader.address
                )),
                false => errors::no_quorum(name),
            })
        }
    }
}

/// Completes when another replica leads. A leader that is frozen does not end its streams itself.
async fn until_replaced(mut roles: watch::Receiver<Role>, old: String) -> Status {
    let is_other = |role: &Role| match role {
        Role::Leader { .. } => true,
        Role::Follower { leader } => leader.name != old,
        Role::Leaderless => false,
    };
    roles.wait_for(is_other).await.ok();
    Status::unavailable(format!("{old} no longer leads"))
}
