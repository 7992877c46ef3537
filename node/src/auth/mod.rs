//! Authentication: who is calling, and whether their role allows the call.

mod tls;

use std::io;
use std::path::Path;

use gateraft_proto::credentials::{self, FIRST_TOKENS_FILE, in_file};
use gateraft_statemachine::{Actor, Grant, Role, State, TokenHash, WorkerName};
use http::header;
use http::request::Parts;
use tonic::Status;

pub use self::tls::{Acceptor, PeerCertificate};
use crate::errors;
use crate::replica::Replica;

tokio::task_local! {
    /// The caller of the current public call. It is set for the whole call, so that no handler can
    /// write without naming its caller.
    static CALLER: Caller;
}

/// Who makes a call: the grant of their access token, or `None` if the cluster needs no token.
#[derive(Clone)]
pub(crate) struct Caller(Option<Grant>);

/// The roles that may make the call with this gRPC path. A call that is not listed is for operators alone.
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

impl Caller {
    /// Identifies the caller of a public call, and fails unless their access token allows the call.
    pub async fn identify(replica: &Replica, request: &Parts) -> Result<Self, Status> {
        match Self::of(replica, request) {
            // This replica's state may be out of date, so catch up before refusing a token as wrong.
            Err(refusal)
                if refusal.code() == tonic::Code::Unauthenticated
                    && request.headers.contains_key(header::AUTHORIZATION) =>
            {
                let is_current = replica.read().await.is_ok();
                Self::of(replica, request).map_err(|_| match is_current {
                    true => refusal,
                    false => errors::no_quorum(replica.group.name()),
                })
            }
            known => known,
        }
    }

    pub fn current() -> Self {
        CALLER.get()
    }

    /// Runs `work` with this caller as [`Caller::current`].
    pub fn scope<F: Future>(&self, work: F) -> impl Future<Output = F::Output> + use<F> {
        CALLER.scope(self.clone(), work)
    }

    pub fn name(&self) -> Option<Actor> {
        self.0.as_ref().map(|grant| grant.name.clone())
    }

    pub fn role(&self) -> Role {
        self.0.as_ref().map_or(Role::Operator, |grant| grant.role)
    }

    /// Fails if the caller's access token is for another worker than `worker`.
    pub fn may_act_as(&self, worker: &WorkerName) -> Result<(), Status> {
        match self.name().filter(|name| name.as_str() != worker.as_str()) {
            Some(name) => Err(Status::permission_denied(format!(
                "this token is for the worker \"{name}\", and not for \"{worker}\""
            ))),
            None => Ok(()),
        }
    }

    /// Fails if the caller has lost access since the call began. Streams call this again and again,
    /// because they outlast the check at their start.
    pub fn ensure_valid(&self, state: &State) -> Result<(), Status> {
        match &self.0 {
            Some(grant) if state.access_token(&grant.hash).is_some_and(|token| token.revoked) => {
                Err(Status::unauthenticated(format!("the token \"{}\" was revoked", grant.name)))
            }
            None if state.access_tokens().next().is_some() => Err(no_token()),
            _ => Ok(()),
        }
    }

    fn of(replica: &Replica, request: &Parts) -> Result<Self, Status> {
        let (state, first_tokens) = (replica.state.borrow(), &replica.config.first_tokens);
        if !replica.config.is_secured && state.access_tokens().next().is_none() {
            return Ok(Self(None));
        }
        let given =
            request.headers.get(header::AUTHORIZATION).and_then(|value| value.to_str().ok());
        let (_, token) = given.and_then(|text| text.split_once(' ')).ok_or_else(no_token)?;
        let hash: TokenHash = credentials::hash(token).parse().expect("it is a hash");
        let stored = state.access_token(&hash).map(|token| &token.grant);
        let grant = stored.or_else(|| first_tokens.iter().find(|grant| grant.hash == hash));
        let grant =
            grant.ok_or_else(|| Status::unauthenticated("the cluster does not know this token"))?;
        let caller = Self(Some(grant.clone()));
        caller.ensure_valid(&state)?;
        match roles_for(request.uri.path()) {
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

/// Checks that a call of the Raft service comes from another replica, if the cluster uses TLS.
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

/// Reads the access tokens that a cluster starts with from a credentials folder.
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
