//! Who may make which call.

mod tls;

use std::convert::Infallible;
use std::io;
use std::path::Path;

use gateraft_proto::credentials::{self, FIRST_TOKENS_FILE, in_file};
use gateraft_statemachine::{Actor, Grant, Role, State, TokenHash, WorkerName};
use http::{Request, Response, header};
use tonic::Status;
use tonic::body::Body;
use tower::{Service, ServiceExt};

pub use self::tls::{Acceptor, PeerCertificate};
use crate::intake;
use crate::node::Node;

tokio::task_local! {
    /// Set for the whole of each public call, so that no handler can write without naming its caller.
    static CALLER: Caller;
}

/// Without a grant, the cluster asked for no token.
#[derive(Clone)]
pub(crate) struct Caller(Option<Grant>);

/// A call that is not listed is for operators alone.
fn roles_for(path: &str) -> &'static [Role] {
    match path.strip_prefix("/gateraft.v1.").and_then(|rest| rest.split_once('/')) {
        Some(("WorkerService", method)) if method != "DrainWorker" => &[Role::Worker],
        Some(
            ("AdminService", "ClusterStatus" | "WhoAmI")
            | ("AgentService", "ListAgents")
            | ("ApprovalService", "ListApprovals")
            | ("EventService", "Watch")
            | ("ProjectService", "ListProjects")
            | ("TaskService", "GetTask" | "ListTasks" | "SearchTasks" | "ListGateStates")
            | ("TaskService", "ReadLog" | "ReadDiff"),
        ) => &[Role::Viewer, Role::Operator],
        _ => &[Role::Operator],
    }
}

/// Runs a public call here, if its token allows it.
pub(crate) async fn call_as_caller<S>(
    node: &Node,
    service: S,
    request: Request<Body>,
) -> Response<Body>
where
    S: Service<Request<Body>, Response = Response<Body>, Error = Infallible>,
{
    let caller = match Caller::of(node, &request) {
        Ok(caller) => caller,
        // This replica's state may be old, and only a current one can say that a token is wrong.
        Err(refusal)
            if refusal.code() == tonic::Code::Unauthenticated
                && request.headers().contains_key(header::AUTHORIZATION) =>
        {
            let is_current = node.read().await.is_ok();
            match Caller::of(node, &request) {
                Ok(caller) => caller,
                Err(_) if is_current => return refusal.into_http(),
                Err(_) => return crate::errors::no_quorum(node.group.name()).into_http(),
            }
        }
        Err(refusal) => return refusal.into_http(),
    };
    let (request, _room) = match intake::admit(node, request).await {
        Ok(admitted) => admitted,
        Err(refusal) => return refusal.into_http(),
    };
    let Ok(response) = CALLER.scope(caller, service.oneshot(request)).await;
    response
}

impl Caller {
    pub fn current() -> Self {
        CALLER.get()
    }

    /// Runs the work as part of this caller's call.
    pub fn scope<F: Future>(&self, work: F) -> impl Future<Output = F::Output> + use<F> {
        CALLER.scope(self.clone(), work)
    }

    pub fn name(&self) -> Option<Actor> {
        self.0.as_ref().map(|grant| grant.name.clone())
    }

    pub fn role(&self) -> Role {
        self.0.as_ref().map_or(Role::Operator, |grant| grant.role)
    }

    pub fn may_act_as(&self, worker: &WorkerName) -> Result<(), Status> {
        match self.name().filter(|name| name.as_str() != worker.as_str()) {
            Some(name) => Err(Status::permission_denied(format!(
                "this token is for the worker \"{name}\", and not for \"{worker}\""
            ))),
            None => Ok(()),
        }
    }

    /// A stream outlasts the check at its start.
    pub fn ensure_valid(&self, state: &State) -> Result<(), Status> {
        match &self.0 {
            Some(grant) if state.access_token(&grant.hash).is_some_and(|token| token.revoked) => {
                Err(Status::unauthenticated(format!("the token \"{}\" was revoked", grant.name)))
            }
            None if state.access_tokens().next().is_some() => Err(no_token()),
            _ => Ok(()),
        }
    }

    fn of(node: &Node, request: &Request<Body>) -> Result<Self, Status> {
        let (state, first_tokens) = (node.state.borrow(), &node.config.first_tokens);
        if !node.config.is_secured && state.access_tokens().next().is_none() {
            return Ok(Self(None));
        }
        let given =
            request.headers().get(header::AUTHORIZATION).and_then(|value| value.to_str().ok());
        let (_, token) = given.and_then(|text| text.split_once(' ')).ok_or_else(no_token)?;
        let hash: TokenHash = credentials::hash(token).parse().expect("it is a hash");
        let stored = state.access_token(&hash).map(|token| &token.grant);
        let grant = stored.or_else(|| first_tokens.iter().find(|grant| grant.hash == hash));
        let grant =
            grant.ok_or_else(|| Status::unauthenticated("the cluster does not know this token"))?;
        let caller = Self(Some(grant.clone()));
        caller.ensure_valid(&state)?;
        match roles_for(request.uri().path()) {
            roles if roles.contains(&grant.role) => Ok(caller),
            roles => Err(Status::permission_denied(format!(
                "the token \"{}\" has the role {}, and this needs the role {}",
                grant.name,
                grant.role,
                roles.iter().map(Role::to_string).collect::<Vec<_>>().join(" or ")
            ))),
        }
    }
}

fn no_token() -> Status {
    Status::unauthenticated(
        "the cluster needs a token; give --credentials a folder that holds one, or set \
         GATERAFT_TOKEN",
    )
}

/// Lets only another replica through to the Raft service.
pub(crate) fn admit_replica(
    is_secured: bool,
    request: tonic::Request<()>,
) -> Result<tonic::Request<()>, Status> {
    match request.extensions().get::<PeerCertificate>() {
        Some(PeerCertificate::Replica) => Ok(request),
        _ if !is_secured => Ok(request),
        _ => Err(Status::unauthenticated("this service needs a replica's certificate")),
    }
}

pub fn read_first_tokens(folder: &Path) -> io::Result<Vec<Grant>> {
    let file = folder.join(FIRST_TOKENS_FILE);
    let text = credentials::read(&file)?;
    let grant = |line: &str| {
        let [name, role, hash] = line.split_whitespace().collect::<Vec<_>>()[..] else {
            return None;
        };
        Some(Grant { name: name.parse().ok()?, role: Role::named(role)?, hash: hash.parse().ok()? })
    };
    let lines = (1..).zip(text.lines()).filter(|(_, line)| !line.trim().is_empty());
    lines
        .map(|(number, line)| {
            grant(line)
                .ok_or_else(|| in_file(&file)(format!("line {number} is not NAME ROLE SHA256")))
        })
        .collect()
}
