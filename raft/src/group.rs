//! One replica's handle on the Raft group.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use gateraft_guards::{guard, planted};
use gateraft_proto::Network;
use gateraft_proto::peer::IdentifyResponse;
use openraft::async_runtime::WatchReceiver;
use openraft::errors::ClientWriteError;
use openraft::impls::ProgressResponder;
use openraft::{Config, Instant, ReadPolicy, ServerState, SnapshotPolicy};
use rand::prelude::*;
use tokio::sync::{Mutex, Notify, watch};

use crate::membership::identity::Identity;
use crate::membership::status::votes_in_all;
use crate::state_machine::{FirstFailure, StateMachineAdapter};
use crate::storage::files::damaged;
use crate::storage::format_file;
use crate::storage::group_commit::Writer;
use crate::storage::log::LogStore;
use crate::transport::client::Peers;
use crate::types::{LeaderId, LogId, Membership, Payload, Raft, Runtime, Vote};
use crate::verify::VerifyPoint;
use crate::wire;
use crate::{Disk, Key, Member, Reply, StateMachine};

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

/// This replica's part in the group at present.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Role {
    Leader {
        term: u64,
    },
    /// It follows `leader`, which is the last leader that it heard of and may be dead.
    Follower {
        leader: Member,
    },
    Leaderless,
}

/// How far the log has got, as this replica knows without asking another.
pub struct Progress {
    pub is_voter: bool,
    pub voters: usize,
    pub committed: u64,
    pub applied: u64,
    /// On the leader, how many entries each member lacks.
    pub lags: Vec<(String, u64)>,
}

/// Why a proposed entry is not known to be committed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum WriteError {
    #[error("this replica is not the leader of a quorum; nothing was written")]
    NotLeader,
    #[error("the leader changed during the write, which may or may not take effect")]
    Unknown,
}

/// One replica's handle on the Raft group. Its clones are handles on the same replica.
#[derive(Clone)]
pub struct Group {
    pub(crate) raft: Raft,
    pub(crate) identity: Arc<Identity>,
    pub(crate) peers: Peers,
    /// The members of a new cluster, sorted by name.
    pub(crate) initial_members: Arc<[Member]>,
    pub(crate) own: Member,
    pub(crate) join: Arc<[String]>,
    /// The address of a cluster's member that has called this replica while it was in no cluster.
    pub(crate) invited_by: watch::Sender<Option<String>>,
    pub(crate) log: LogStore,
    pub(crate) machine: Arc<dyn StateMachine>,
    /// The lock that is held during a change of members.
    pub(crate) changing: Arc<Mutex<()>>,
    /// The lock that is held while the members' digests are compared.
    pub(crate) comparing: Arc<Mutex<()>>,
    pub(crate) verify_point: VerifyPoint,
    /// The last thing that kept this replica out of its cluster.
    obstacle: watch::Sender<Option<String>>,
    format: u32,
    /// When a leader's entries or heartbeat were last accepted.
    pub(crate) leader_heard: watch::Sender<Option<tokio::time::Instant>>,
    /// The vote of the leader to which this replica has just lost its connection.
    pub(crate) lost_leader: watch::Sender<Option<Vote>>,
    role: watch::Sender<Role>,
    writer: Writer,
    wants_snapshot: Arc<Notify>,
    adapter_failure: FirstFailure,
    new_cluster_id: u64,
}

impl Group {
    /// Loads what the disk holds. The caller then serves [`Group`] as a `PeerService`, and drives
    /// [`Self::run`].
    pub async fn open(
        settings: Settings,
        disk: Arc<dyn Disk>,
        network: Arc<dyn Network>,
        machine: Arc<dyn StateMachine>,
    ) -> io::Result<Self> {
        if guard!("mark-is-obeyed") {
            format_file::ensure_known(disk.format().await?, settings.format)?;
        }
        let mut rng = StdRng::seed_from_u64(settings.seed);
        let writer = Writer::spawn(disk.clone());
        let mut records = disk.load().await?;
        let stored = records.remove(&Key::Identity);
        let mut adapter =
            StateMachineAdapter::open(machine.clone(), disk, settings.entries_between_snapshots)
                .await?;
        adapter.stagger(rng.random());
        if stored.is_none() && adapter.applied.last_log_id.is_some() && guard!("snapshot-needs-log")
        {
            return Err(damaged("it has a snapshot and no log"));
        }
        let identity =
            Identity::open(stored, &settings.own.name, rng.random(), writer.clone()).await?;
        let identity = Arc::new(identity);
        let log = LogStore::open(records, writer.clone())?;
        log.ensure_it_follows(adapter.applied.last_log_id)?;
        let (wants_snapshot, verify_point) =
            (adapter.wants_snapshot.clone(), adapter.verify_point.clone());
        let adapter_failure = adapter.failure.clone();
        let peers =
            Peers::new(identity.clone(), &settings.own.address, network, log.backoff.clone());
        let start = Raft::new(identity.id, config(&settings)?, peers.clone(), log.clone(), adapter);
        let raft = Runtime::scope(rng.random(), start).await.map_err(io::Error::other)?;
        let mut initial_members = settings.initial_members;
        initial_members.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(Self {
            raft,
            identity,
            peers,
            initial_members: initial_members.into(),
            own: settings.own,
            join: settings.join.into(),
            invited_by: watch::Sender::new(None),
            log,
            machine,
            changing: Arc::default(),
            comparing: Arc::default(),
            verify_point,
            obstacle: watch::Sender::new(None),
            format: settings.format,
            leader_heard: watch::Sender::new(None),
            lost_leader: watch::Sender::new(None),
            role: watch::Sender::new(Role::Leaderless),
            writer,
            wants_snapshot,
            adapter_failure,
            new_cluster_id: rng.random(),
        })
    }

    /// Runs until the disk or the state machine fails, or this replica is removed. It returns the
    /// cause.
    pub async fn run(&self) -> io::Error {
        let tend = async {
            self.form(self.new_cluster_id).await?;
            loop {
                self.wants_snapshot.notified().await;
                self.take_snapshot().await?;
            }
        };
        let error = tokio::select! {
            biased;
            error = self.writer.failure(), if guard!("any-failed-write-stops") => error,
            error = self.track_role() => error,
            Err::<(), _>(error) = tend => error,
            Err(error) = self.stay_a_member() => error,
            never = self.replace_lost_leaders(), if guard!("closed-connection-is-news") => match never {},
        };
        self.adapter_failure.get().unwrap_or(error)
    }

    pub async fn shutdown(&self) {
        // After its own failure, openraft panics here if a call that waited for the cause was dropped.
        if self.raft.metrics().borrow_watched().running_state.is_ok() {
            self.raft.shutdown().await.ok();
        }
    }

    pub fn name(&self) -> &str {
        &self.identity.name
    }

    pub fn role(&self) -> watch::Receiver<Role> {
        self.role.subscribe()
    }

    pub fn term(&self) -> u64 {
        self.raft.metrics().borrow_watched().current_term
    }

    /// Why this replica is in no cluster, or `None` if it is in one.
    pub fn outside(&self) -> Option<String> {
        let is_inside = self.membership().get_node(&self.identity.id).is_some();
        (!is_inside).then(|| self.obstacle.borrow().clone().unwrap_or("it is joining".into()))
    }

    /// Asks for a snapshot soon, so that a restart finds the present state even without a quorum.
    pub fn request_snapshot(&self) {
        self.wants_snapshot.notify_one();
    }

    pub fn progress(&self) -> Progress {
        let metrics = self.raft.metrics().borrow_watched().clone();
        let (members, last) =
            (metrics.membership_config.membership(), metrics.last_log_index.unwrap_or(0));
        let committed = metrics.committed_membership_config.membership();
        let lag = |(id, matched): (u64, Option<LogId>)| {
            Some((
                members.get_node(&id)?.name.clone(),
                last.saturating_sub(matched.map_or(0, |log| log.index)),
            ))
        };
        Progress {
            is_voter: votes_in_all(self.identity.id, [members, committed]),
            voters: members.voter_ids().count(),
            committed: metrics.cluster_committed.map_or(0, |log| log.index),
            applied: metrics.last_applied.map_or(0, |log| log.index),
            lags: metrics.replication.into_iter().flatten().filter_map(lag).collect(),
        }
    }

    /// Records what keeps this replica out of its cluster, and logs it if it is new.
    pub(crate) fn note_obstacle(&self, obstacle: String) {
        if self.obstacle.send_replace(Some(obstacle.clone())).as_ref() != Some(&obstacle) {
            tracing::info!("not settled in the cluster: {obstacle}");
        }
    }

    /// The newest membership in this replica's log, committed or not.
    pub(crate) fn membership(&self) -> Membership {
        self.raft.metrics().borrow_watched().membership_config.membership().clone()
    }

    /// The leader that this replica follows, if it is a follower.
    pub(crate) fn leader(&self) -> Option<Member> {
        if let Role::Follower { leader } = &*self.role.borrow() {
            Some(leader.clone())
        } else {
            None
        }
    }

    /// The vote and the address of the last leader that this replica has heard of, which may be
    /// itself.
    pub(crate) fn known_leader(&self) -> Option<(Vote, Member)> {
        let metrics = self.raft.server_metrics();
        let now = metrics.borrow_watched();
        Some((now.vote, now.membership_config.get_node(&now.current_leader?)?.clone()))
    }

    /// Waits until this replica knows the leader of a term after `term`, and returns both.
    pub async fn leader_after(&self, term: u64) -> (u64, Member) {
        let mut updates = self.raft.server_metrics();
        loop {
            match self.known_leader() {
                Some((vote, leader)) if vote.leader_id.term > term => {
                    return (vote.leader_id.term, leader);
                }
                _ if updates.changed().await.is_err() => std::future::pending().await,
                _ => {}
            }
        }
    }

    /// How long after its last contact with a quorum a leader still counts as having one.
    pub fn quorum_window(&self) -> Duration {
        Duration::from_millis(self.raft.config().election_timeout_max)
    }

    /// Whether this replica leads `term` and has lately heard from a majority.
    pub fn has_quorum(&self, term: u64) -> bool {
        let metrics = self.raft.metrics();
        let metrics = metrics.borrow_watched();
        let recent = |acked: openraft::metrics::SerdeInstant<openraft::TokioInstant>| {
            acked.elapsed() < self.quorum_window() || planted!("quorum-is-recent")
        };
        metrics.state == ServerState::Leader
            && metrics.current_term == term
            && (metrics.membership_config.voter_ids().count() == 1
                || metrics.last_quorum_acked.is_some_and(recent))
    }

    /// Whether this replica leads a quorum, or has lately heard from a leader.
    pub fn is_in_touch(&self) -> bool {
        let has_leader =
            self.leader_heard.borrow().is_some_and(|at| at.elapsed() < self.quorum_window());
        has_leader || self.has_quorum(self.term())
    }

    /// Puts an entry in the log, but only as the leader of `term`. Entries keep the order of these
    /// calls. The returned future gives the machine's reply once the entry is committed and applied.
    pub async fn propose(
        &self,
        term: u64,
        payload: Bytes,
    ) -> impl Future<Output = Result<Reply, WriteError>> + use<> {
        let (responder, answer) = ProgressResponder::complete_only();
        let term = if guard!("propose-in-own-term") { term } else { self.term() };
        let leader = LeaderId { term, node_id: self.identity.id };
        let sent = self.raft.write(Payload(payload)).with_leader(leader).responder(responder).await;
        async move {
            sent.map_err(|_| WriteError::NotLeader)?;
            match answer.await {
                Ok(Ok(response)) => response.data.ok_or(WriteError::Unknown),
                Ok(Err(ClientWriteError::ForwardToLeader(_))) => Err(WriteError::NotLeader),
                Ok(Err(_)) | Err(_) => Err(WriteError::Unknown),
            }
        }
    }

    /// Asks a quorum whether this replica still leads. If so, it returns when the machine holds
    /// every entry that was committed before the call.
    pub async fn confirm_leadership(&self) -> bool {
        self.raft.ensure_linearizable(ReadPolicy::ReadIndex).await.is_ok()
    }

    /// This replica's answer to `Identify`.
    pub(crate) fn describe(&self) -> IdentifyResponse {
        IdentifyResponse {
            name: self.identity.name.clone(),
            id: self.identity.id,
            cluster_id: self.identity.cluster_id(),
            initial_members: self
                .initial_members
                .iter()
                .map(|member| member.name.clone())
                .collect(),
            applied: self.raft.metrics().borrow_watched().last_applied.map_or(0, |id| id.index),
            version: env!("CARGO_PKG_VERSION").into(),
            format: self.format,
            address: self.own.address.clone(),
            last_log_id: self.log.last_id().map(wire::log_id_out),
            slow_sync_ms: self.writer.slow_sync().map(|time| time.as_millis() as u64),
        }
    }

    /// Takes a snapshot of all that is applied now. It asks until there is one, since openraft
    /// ignores a request while it builds an earlier snapshot.
    async fn take_snapshot(&self) -> io::Result<()> {
        let metrics = self.raft.metrics();
        let wanted = metrics.borrow_watched().last_applied;
        loop {
            self.raft.trigger().snapshot().await.map_err(io::Error::other)?;
            tokio::time::sleep(self.quorum_window()).await;
            if metrics.borrow_watched().snapshot >= wanted {
                return Ok(());
            }
        }
    }

    /// Keeps the role and the members' addresses up to date until Raft stops, and returns why it
    /// stopped.
    async fn track_role(&self) -> io::Error {
        let (mut updates, mut addresses) = (self.raft.server_metrics(), BTreeMap::new());
        let mut lost_leader = self.lost_leader.subscribe();
        loop {
            let role = {
                let now = updates.borrow_watched();
                // openraft's connections keep the address that they were made with.
                for (id, Member { address, .. }) in now.membership_config.nodes() {
                    if addresses.insert(*id, address.clone()).is_some_and(|old| old != *address) {
                        self.peers.note_address(*id, address);
                    }
                }
                let is_lost = *lost_leader.borrow_and_update() == Some(now.vote);
                let leader = now.current_leader.filter(|id| *id != self.identity.id && !is_lost);
                match leader.and_then(|id| now.membership_config.get_node(&id)) {
                    Some(leader) => Role::Follower { leader: leader.clone() },
                    None if now.state == ServerState::Leader => {
                        Role::Leader { term: now.vote.leader_id.term }
                    }
                    None => Role::Leaderless,
                }
            };
            self.role.send_if_modified(|known| std::mem::replace(known, role.clone()) != role);
            let has_stopped = tokio::select! {
                biased;
                changed = updates.changed() => changed.is_err(),
                _ = lost_leader.changed() => false,
            };
            if has_stopped {
                self.role.send_replace(Role::Leaderless);
                return match self.raft.metrics().borrow_watched().running_state.clone() {
                    Err(fatal) => io::Error::other(fatal),
                    Ok(()) => io::Error::other("Raft has stopped"),
                };
            }
        }
    }
}

fn config(settings: &Settings) -> io::Result<Arc<Config>> {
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
