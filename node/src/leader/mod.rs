//! The work that only the leader does. All of it belongs to one term and acts only on committed
//! state, from which the next leader works it out again.

mod assign_ahead;
mod barrier;
mod base_watcher;
mod dispatcher;
mod forge;
mod leases;
pub(crate) mod link;
mod plan;
mod proposer;
mod push_watcher;
mod ref_cleanup;
mod slots;
mod upkeep;
pub(crate) mod webhooks;

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use gateraft_guards::{guard, planted};
use gateraft_raft::Role;
use gateraft_statemachine::{
    Abilities, AttemptId, CheckKey, Command, Outcome, Project, ProjectId, State, WebhookName,
    WorkerId, WorkerName,
};
use tokio::sync::{Notify, watch};
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;
use tonic::Status;

pub(crate) use self::forge::Polled;
use self::leases::Leases;
use self::link::Link;
use self::plan::{Situation, plan};
use self::proposer::Proposer;
use self::webhooks::WebhookSender;
use crate::replica::Replica;
use crate::{admission, errors};

const RETRY_PAUSE: Duration = Duration::from_millis(20);
const RECONNECT_WAIT: Duration = Duration::from_secs(1);

/// How many heartbeats a worker may miss before its session ends, so that no new step goes to a
/// stalled worker. The worker's lease lasts longer than that.
pub(crate) const MISSED_HEARTBEATS: u32 = 3;

/// Holds the [`Leader`] while this replica leads, once it has applied the entries of all earlier terms.
#[derive(Clone, Default)]
pub(crate) struct Leadership(watch::Sender<Option<Arc<Leader>>>);

impl Leadership {
    pub fn get(&self, replica: &Replica) -> Result<Arc<Leader>, Status> {
        self.0.borrow().clone().ok_or_else(|| errors::no_quorum(replica.group.name()))
    }

    /// The leader, if it has lately heard from a majority.
    pub fn with_quorum(&self, replica: &Replica) -> Option<Arc<Leader>> {
        self.0.borrow().clone().filter(|leader| replica.group.has_quorum(leader.term))
    }

    pub fn subscribe(&self) -> watch::Receiver<Option<Arc<Leader>>> {
        self.0.subscribe()
    }

    pub fn end(&self) {
        self.0.send_replace(None);
    }
}

/// What a leader keeps in memory for one term.
pub(crate) struct Leader {
    pub term: u64,
    began: Instant,
    proposer: Proposer,
    workers: Mutex<Workers>,
    /// Why each webhook's last try failed, if it did.
    webhook_problems: Mutex<BTreeMap<WebhookName, String>>,
    /// Why the last poll of each pull request or issue failed, if it did.
    poll_problems: Mutex<BTreeMap<Polled, String>>,
    /// The projects that have just been removed, until the cleanup of refs has noted them.
    removed_projects: Mutex<BTreeMap<ProjectId, Project>>,
    /// Why the last report of each running attempt was refused, if it was.
    refusals: Mutex<BTreeMap<AttemptId, String>>,
    /// The run on the base that each attempt has been told to make, so that no other makes it too.
    base_claims: Mutex<BTreeMap<AttemptId, (ProjectId, CheckKey)>>,
    /// Wakes the dispatcher when a worker connects.
    connected: Notify,
    /// Cancelled when the term ends, which ends the workers' sessions.
    pub ended: CancellationToken,
}

/// What the leader knows about workers that is not in the replicated state.
struct Workers {
    leases: Leases,
    links: BTreeMap<WorkerName, Arc<Link>>,
    last_served: Option<ProjectId>,
}

impl Workers {
    fn plan(&mut self, state: &State, term: u64) -> Vec<Command> {
        let Self { leases, links, last_served } = self;
        let is_connected =
            &|id: &WorkerId| links.get(&id.name).is_some_and(|link| link.worker == *id);
        plan(&Situation { state, term, is_connected, silent: &leases.silent }, last_served)
    }
}

impl Leader {
    /// Admits the command, puts it in the log, and returns once it is applied.
    pub async fn propose(&self, command: Command) -> Result<Outcome, Status> {
        admission::check_command(&command).map_err(errors::invalid)?;
        self.proposer.queue(command)?.await
    }

    /// The session of the process that is connected under this name.
    pub fn link(&self, name: &WorkerName) -> Option<Arc<Link>> {
        self.workers().links.get(name).cloned()
    }

    /// The session of the worker that `choose` picks from the connected ones. It waits a moment for
    /// one, since every worker connects anew after a change of leader.
    pub async fn find_link(
        &self,
        choose: impl Fn(Vec<WorkerId>) -> Option<WorkerName>,
    ) -> Option<Arc<Link>> {
        let deadline = Instant::now() + RECONNECT_WAIT;
        loop {
            let link = choose(self.connected_workers()).and_then(|name| self.link(&name));
            if link.is_some() || Instant::now() >= deadline {
                return link;
            }
            sleep(RETRY_PAUSE).await;
        }
    }

    pub fn connected_workers(&self) -> Vec<WorkerId> {
        self.workers().links.values().map(|link| link.worker.clone()).collect()
    }

    /// The connected workers that may be asked for work which needs these abilities.
    pub fn workers_with(&self, state: &State, needed: &Abilities) -> Vec<WorkerId> {
        let mut able = self.connected_workers();
        able.retain(|id| state.worker(id).is_some_and(|worker| worker.has(needed)));
        able
    }

    /// The session of one of `workers`. They take turns by `turn`, so that one without access to a
    /// remote holds nothing up for good.
    fn link_in_turn(&self, workers: &[WorkerId], turn: usize) -> Option<Arc<Link>> {
        self.link(&workers[turn.checked_rem(workers.len())?].name)
    }

    /// Takes a heartbeat: renews the worker's lease, and makes `link` its session. Every heartbeat does
    /// both, since a session that the worker gave up long ago can arrive late and replace the live one.
    pub fn hear(&self, link: &Arc<Link>) {
        let mut workers = self.workers();
        if guard!("heartbeat-renews-lease") {
            workers.leases.hear(&link.worker, Instant::now());
        }
        if workers.links.insert(link.worker.name.clone(), link.clone()).is_none() {
            self.connected.notify_one();
        }
    }

    /// Forgets a session that has ended, unless a newer one has taken its place.
    pub fn disconnect(&self, link: &Arc<Link>) {
        let links = &mut self.workers().links;
        if links
            .get(&link.worker.name)
            .is_some_and(|newest| Arc::ptr_eq(newest, link) || planted!("newest-session-stays"))
        {
            links.remove(&link.worker.name);
        }
    }

    pub fn heartbeat_interval(&self) -> Duration {
        self.workers().leases.heartbeat_interval()
    }

    /// Whether live workers have had the time to connect to this leader.
    pub fn knows_who_is_connected(&self) -> bool {
        self.began.elapsed() > self.heartbeat_interval() * MISSED_HEARTBEATS
    }

    pub fn webhook_problems(&self) -> MutexGuard<'_, BTreeMap<WebhookName, String>> {
        self.webhook_problems.lock().expect("no holder of the problems panics")
    }

    pub fn poll_problems(&self) -> MutexGuard<'_, BTreeMap<Polled, String>> {
        self.poll_problems.lock().expect("no holder of the problems panics")
    }

    pub fn removed_projects(&self) -> MutexGuard<'_, BTreeMap<ProjectId, Project>> {
        self.removed_projects.lock().expect("no holder of the projects panics")
    }

    pub fn refusals(&self) -> MutexGuard<'_, BTreeMap<AttemptId, String>> {
        self.refusals.lock().expect("no holder of the refusals panics")
    }

    pub fn base_claims(&self) -> MutexGuard<'_, BTreeMap<AttemptId, (ProjectId, CheckKey)>> {
        self.base_claims.lock().expect("no holder of the claims panics")
    }

    fn workers(&self) -> MutexGuard<'_, Workers> {
        self.workers.lock().expect("no holder of the workers panics")
    }
}

/// Does the leader's work in each term in which this replica is elected.
pub(crate) async fn lead_when_elected(
    replica: &Replica,
    leadership: &Leadership,
    webhook_sender: &dyn WebhookSender,
) -> Infallible {
    let mut roles = replica.group.role();
    loop {
        let role = roles.borrow_and_update().clone();
        tokio::select! {
            biased;
            _ = roles.changed() => {}
            never = lead(replica, role, leadership, webhook_sender) => match never {},
        }
        leadership.end();
    }
}

async fn lead(
    replica: &Replica,
    role: Role,
    leadership: &Leadership,
    webhook_sender: &dyn WebhookSender,
) -> Infallible {
    let Role::Leader { term } = role else { return std::future::pending().await };
    // This waits for the entries of earlier terms, which may hold verdicts and assignments.
    while guard!("apply-earlier-terms") && !replica.group.confirm_leadership().await {
        sleep(RETRY_PAUSE).await;
    }
    let (proposer, queued) = Proposer::new(replica);
    let leases = Leases::new(
        replica.config.rescue_stale_after,
        replica.config.rescue_interval,
        replica.group.quorum_window(),
        Instant::now(),
    );
    let leader = Arc::new(Leader {
        term,
        began: Instant::now(),
        proposer,
        workers: Mutex::new(Workers { leases, links: BTreeMap::new(), last_served: None }),
        webhook_problems: Mutex::default(),
        poll_problems: Mutex::default(),
        removed_projects: Mutex::default(),
        refusals: Mutex::default(),
        base_claims: Mutex::default(),
        connected: Notify::new(),
        ended: CancellationToken::new(),
    });
    let _end_sessions = leader.ended.clone().drop_guard();
    let dispatching = async {
        upkeep::prepare(replica, &leader).await;
        replica.counters.elections.inc();
        leadership.0.send_replace(Some(leader.clone()));
        dispatcher::run(replica, &leader).await
    };
    tokio::select! {
        biased;
        never = proposer::run(replica, &leader, queued) => never,
        never = dispatching => never,
        never = barrier::run(replica, &leader) => never,
        never = base_watcher::run(replica, &leader) => never,
        never = push_watcher::run(replica, &leader) => never,
        never = ref_cleanup::run(replica, &leader) => never,
        never = forge::run(replica, &leader) => never,
        never = upkeep::expire(replica, &leader) => never,
        never = webhooks::run(replica, &leader, webhook_sender) => never,
    }
}
