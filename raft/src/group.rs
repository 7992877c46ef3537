//! One replica's handle on the Raft group.

use std::io;
use std::sync::Arc;

use bytes::Bytes;
use gateraft_guards::guard;
use gateraft_proto::Network;
use gateraft_proto::peer::IdentifyResponse;
use openraft::async_runtime::WatchReceiver;
use openraft::errors::ClientWriteError;
use openraft::impls::ProgressResponder;
use rand::prelude::*;
use tokio::sync::{Mutex, Notify, watch};

use crate::membership::identity::Identity;
use crate::membership::status::votes_in_all;
use crate::settings::config;
use crate::state_machine::{FirstFailure, StateMachineAdapter};
use crate::storage::files::damaged;
use crate::storage::format_file;
use crate::storage::group_commit::Writer;
use crate::storage::log::LogStore;
use crate::transport::client::Peers;
use crate::types::{LeaderId, LogId, Membership, Payload, Raft, Runtime, Vote};
use crate::verify::VerifyPoint;
use crate::{Disk, Key, Member, Reply, Role, Settings, StateMachine, wire};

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
    pub(crate) role: watch::Sender<Role>,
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
        let form_and_take_snapshots = async {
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
            Err::<(), _>(error) = form_and_take_snapshots => error,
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
}
