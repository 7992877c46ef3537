//! Authentication: who is calling, and whether their role allows the call.

mod connection;
mod first_tokens;
mod local;
mod roles;
mod tls;

use gateraft_proto::{credentials, metadata};
use gateraft_statemachine::{Actor, Grant, Role, State, TokenHash, WorkerName};
use http::request::Parts;
use http::{Extensions, HeaderMap, header};
use tonic::Status;

pub(crate) use self::connection::Origin;
use self::connection::Peer;
pub use self::connection::accept_all;
pub use self::first_tokens::read_first_tokens;
pub use self::local::accept_local;
use self::roles::roles_for;
pub use self::tls::Acceptor;
use crate::errors;
use crate::replica::Replica;
use crate::replica::config::Access;

tokio::task_local! {
    /// The caller of the current public call. It is set for the whole call, so that no handler can
    /// write without naming its caller.
    static CALLER: Caller;
}

/// Who makes a call.
#[derive(Clone)]
pub(crate) enum Caller {
    /// Whoever can connect to an open replica with this access.
    Anyone(Access),
    /// A process of the replica's own account, which may do all that any role may.
    Account,
    Holder(Grant),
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
        self.grant().map(|grant| grant.name.clone())
    }

    pub fn role(&self) -> Role {
        self.grant().map_or(Role::Operator, |grant| grant.role)
    }

    fn grant(&self) -> Option<&Grant> {
        if let Self::Holder(grant) = self { Some(grant) } else { None }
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
        let is_revoked =
            |grant: &Grant| state.access_token(&grant.hash).is_some_and(|it| it.revoked);
        match self {
            Self::Holder(grant) if is_revoked(grant) => {
                Err(Status::unauthenticated(format!("the token \"{}\" was revoked", grant.name)))
            }
            Self::Anyone(access) if !is_open(*access, state) => Err(no_token(*access)),
            _ => Ok(()),
        }
    }

    /// Identifies the caller of a public call by this replica's present state.
    pub fn of(replica: &Replica, request: &Parts) -> Result<Self, Status> {
        let has_token = request.headers.contains_key(header::AUTHORIZATION);
        if !has_token && is_from_account(&request.extensions, &request.headers) {
            return Ok(Self::Account);
        }
        Self::with_headers(replica, &request.headers, roles_for(request.uri.path()))
    }

    /// Identifies a caller by the access token in the headers, which must have one of these roles.
    pub fn with_headers(
        replica: &Replica,
        headers: &HeaderMap,
        roles: &[Role],
    ) -> Result<Self, Status> {
        let (state, access) = (replica.state.borrow(), access_of(replica));
        if is_open(access, &state) {
            return Ok(Self::Anyone(access));
        }
        let given = headers.get(header::AUTHORIZATION).and_then(|value| value.to_str().ok());
        let (_, token) =
            given.and_then(|text| text.split_once(' ')).ok_or_else(|| no_token(access))?;
        let hash: TokenHash = credentials::hash(token).parse().expect("it is a hash");
        let stored = state.access_token(&hash).map(|token| &token.grant);
        let first = || replica.config.first_tokens.iter().find(|grant| grant.hash == hash);
        let grant = stored.or_else(first);
        let grant =
            grant.ok_or_else(|| Status::unauthenticated("the cluster does not know this token"))?;
        let caller = Self::Holder(grant.clone());
        caller.ensure_valid(&state)?;
        if roles.contains(&grant.role) {
            return Ok(caller);
        }
        Err(Status::permission_denied(format!(
            "the token \"{}\" has the role {}, and this needs the role {}",
            grant.name,
            grant.role,
            roles.iter().map(Role::to_string).collect::<Vec<_>>().join(" or ")
        )))
    }
}

/// Whether a call comes from the replica's own account. Another replica's connection is the
/// account's too, so for a call that it passes on, its word counts.
pub(crate) fn is_from_account(connection: &Extensions, headers: &HeaderMap) -> bool {
    peer_of(connection) == Some(Peer::Account)
        && (!headers.contains_key(metadata::FORWARDED)
            || headers.contains_key(metadata::FROM_ACCOUNT))
}

fn peer_of(connection: &Extensions) -> Option<Peer> {
    connection.get().map(|origin: &Origin| origin.peer)
}

/// The replica's access. A new folder has format 1 too, but one that is in no cluster yet has no
/// older replicas to stay open for.
fn access_of(replica: &Replica) -> Access {
    match replica.config.access {
        Access::LocalAfterUpgrade if replica.group.outside().is_some() => Access::Local,
        access => access,
    }
}

/// Whether the replica asks nothing of a connection.
fn trusts_connections(access: Access, state: &State) -> bool {
    match access {
        Access::Open => true,
        Access::LocalAfterUpgrade => state.format() == 1,
        Access::Local | Access::Tls => false,
    }
}

fn is_open(access: Access, state: &State) -> bool {
    trusts_connections(access, state) && state.access_tokens().next().is_none()
}

fn no_token(access: Access) -> Status {
    let from_account = match access {
        Access::Local | Access::LocalAfterUpgrade => {
            ". The account that runs the replica needs none for its own commands, and can make \
             one with `gateraft token create`"
        }
        Access::Open | Access::Tls => "",
    };
    Status::unauthenticated(format!(
        "the cluster needs a token; give --credentials a folder that holds one, or set \
         GATERAFT_TOKEN{from_account}"
    ))
}

/// Checks that a call comes from another replica, and then keeps its connection open.
pub(crate) fn admit_replica(replica: &Replica, connection: &Extensions) -> Result<(), Status> {
    let admit = || {
        connection.get().inspect(|origin: &&Origin| origin.usage.note_replica());
        Ok(())
    };
    match (peer_of(connection), access_of(replica)) {
        (Some(Peer::Replica | Peer::Account), _) => admit(),
        (_, access) if trusts_connections(access, &replica.state.borrow()) => admit(),
        (_, Access::Tls) => {
            Err(Status::unauthenticated("this service needs a replica's certificate"))
        }
        _ => Err(Status::unauthenticated(
            "without --credentials, this replica takes only replicas of its own account that know \
             format 2",
        )),
    }
}
