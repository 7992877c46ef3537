//! How a replica is set up.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use gateraft_raft::Member;
use gateraft_statemachine::Grant;

use crate::admission::CheckTools;

/// A wall clock, which returns milliseconds since 1970.
pub type Clock = Arc<dyn Fn() -> u64 + Send + Sync>;

/// Who may call a replica.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    /// Connections use TLS, through an [`crate::Acceptor`], and every call needs an access token.
    Tls,
    /// A call needs the local token, through [`crate::accept_local`], or an access token.
    Local,
    /// As `Open` while the cluster has format 1, whose replicas know no local token, and then as `Local`.
    LocalAfterUpgrade,
    /// Anyone may call, until the cluster has an access token.
    Open,
}

/// A replica's settings.
#[derive(Clone, Debug)]
pub struct Config {
    /// This replica, at the address that others reach it by.
    pub own: Member,
    /// The members of a new cluster, including this replica.
    pub initial_members: Vec<Member>,
    /// The addresses of replicas in an existing cluster that this one is to join.
    pub join: Vec<String>,
    pub access: Access,
    /// The access tokens that the cluster starts with.
    pub first_tokens: Vec<Grant>,
    pub election_timeout: Duration,
    pub entries_between_snapshots: u64,
    /// Whether the leader may put an assignment in the same log entry as the command that leads to it.
    /// Under load it never does, and the simulation turns this off to stop a leader between the two.
    pub assigns_ahead: bool,
    /// The newest format that this replica reads and reports. The simulation lowers it from
    /// [`crate::NEWEST_FORMAT`] to play a replica of an older release.
    pub knows_format: u16,
    pub check_tools: CheckTools,
    /// The length of a worker's lease: how long it may be silent before its steps are rescued.
    pub rescue_stale_after: Duration,
    /// How often the leader looks for leases that have run out.
    pub rescue_interval: Duration,
}

pub(crate) fn system_clock() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as u64
}
