//! A replica's settings, and the configuration of openraft that follows from them.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use gateraft_guards::guard;
use openraft::{Config, SnapshotPolicy};

use crate::Member;

const SNAPSHOT_TRANSFER_TIMEOUT: Duration = Duration::from_secs(30 * 60);

/// What a replica needs to know to open its [`Group`].
#[derive(Clone, Debug)]
pub struct Settings {
    /// This replica's name and its present address.
    pub own: Member,
    /// The members of a new cluster, including this replica.
    pub initial_members: Vec<Member>,
    /// Addresses of replicas in an existing cluster. If there are any, this replica never forms a
    /// new one.
    pub join: Vec<String>,
    /// The newest format that the state machine knows.
    pub format: u32,
    /// The shortest time that a follower waits for its leader. The other timers are derived from
    /// it.
    pub election_timeout: Duration,
    /// How many entries lead to a snapshot. Large entries lead to one sooner, and a large state
    /// later.
    pub entries_between_snapshots: u64,
    /// The seed of all random choices. Production picks it at random.
    pub seed: u64,
}

pub(crate) fn config(settings: &Settings) -> io::Result<Arc<Config>> {
    let election_ms = settings.election_timeout.as_millis() as u64;
    let config = Config {
        heartbeat_interval: election_ms / 3,
        election_timeout_min: election_ms,
        election_timeout_max: election_ms * 2,
        // A leader without a quorum pauses its heartbeats at times, so that the followers that
        // still hear it can elect another.
        quorum_loss_probe_interval: Some(election_ms * 4),
        enable_pre_vote: Some(guard!("pre-vote")),
        // The commit index is not stored, so a restarted leader must learn it through an election.
        enable_leader_restore: Some(false),
        // `StateMachineAdapter` asks for snapshots, since it knows the sizes of the log and the
        // state.
        snapshot_policy: SnapshotPolicy::Never,
        replication_lag_threshold: settings.entries_between_snapshots * 2,
        max_in_snapshot_log_to_keep: settings.entries_between_snapshots / 20,
        install_snapshot_timeout: SNAPSHOT_TRANSFER_TIMEOUT.as_millis() as u64,
        backoff: Some("20ms 40ms ...200ms".into()),
        ..Config::default()
    };
    config.validate().map(Arc::new).map_err(io::Error::other)
}
