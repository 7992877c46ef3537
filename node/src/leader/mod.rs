//! What only the leader does. All of it belongs to one term, acts on committed state alone, and is
//! derived again from that state by the next leader.

mod dispatcher;
mod foresight;
mod leases;
mod plan;
mod poller;
mod proposer;
mod session;
mod slots;
mod sweeper;
mod upkeep;

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use gateraft_raft::Role;
use gateraft_statemachine::{
    Command, Labels, Outcome, ProjectId, State, TaskKey, WebhookName, WorkerId, WorkerName,
};
use tokio::sync::Notify;
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;
use tonic::Status;

use self::leases::Leases;
use self::plan::{Situation, plan};
use self::proposer::Proposer;
pub(crate) use self::session::{Link, open_session};
use crate::node::Node;

const RETRY_PAUSE: Duration = Duration::from_millis(20);
const RECONNECT_WAIT: Duration = Duration::from_secs(1);

pub(crate) struct Leader {
    pub term: u64,
    began: Instant,
    proposer: Proposer,
    workers: Mutex<Workers>,
    /// Why each webhook's last try failed, if it did.
    webhook_problems: Mutex<BTreeMap<WebhookName, String>>,
    /// The same for the poll of each task's pull request.
    poll_problems: Mutex<BTreeMap<TaskKey, String>>,
    /// Wakes the dispatcher when a worker connects.
    connected: Notify,
    /// Ends the sessions along with the term.
    ended: CancellationToken,
}

/// What the leader knows of workers beyond the log.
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
    pub async fn propose(&self, command: Command) -> Result<Outcome, Status> {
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

    /// The connected workers that may be asked for work which needs these labels.
    pub fn workers_with(&self, state: &State, needed: &Labels) -> Vec<WorkerId> {
        let mut able = self.connected_workers();
        able.retain(|id| state.worker(id).is_some_and(|worker| needed.is_subset(&worker.labels)));
        able
    }

    /// Renews a lease, and makes this the worker's session. Every heartbeat does both, since a
    /// session that the worker gave up long ago can arrive late and take the place of the live one.
    fn hear(&self, link: &Arc<Link>) {
        let mut workers = self.workers();
        workers.leases.hear(&link.worker, Instant::now());
        if workers.links.insert(link.worker.name.clone(), link.clone()).is_none() {
            self.connected.notify_one();
        }
    }

    /// Whether live workers have had the time to connect to this leader.
    pub fn knows_who_is_connected(&self) -> bool {
        self.began.elapsed()
            > self.workers().leases.heartbeat_interval() * session::MISSED_HEARTBEATS
    }

    pub fn webhook_problems(&self) -> MutexGuard<'_, BTreeMap<WebhookName, String>> {
        self.webhook_problems.lock().expect("no holder of the problems panics")
    }

    pub fn poll_problems(&self) -> MutexGuard<'_, BTreeMap<TaskKey, String>> {
        self.poll_problems.lock().expect("no holder of the problems panics")
    }

    fn workers(&self) -> MutexGuard<'_, Workers> {
        self.workers.lock().expect("no holder of the workers panics")
    }
}

pub(crate) async fn lead_when_elected(node: &Node) -> Infallible {
    let mut roles = node.group.role();
    loop {
        let role = roles.borrow_and_update().clone();
        tokio::select! {
            biased;
            _ = roles.changed() => {}
            never = lead(node, role) => match never {},
        }
        node.leader.send_replace(None);
    }
}

async fn lead(node: &Node, role: Role) -> Infallible {
    let Role::Leader { term } = role else { return std::future::pending().await };
    // This waits for the entries of earlier terms, which may hold verdicts and assignments.
    while !node.group.confirm_leadership().await {
        sleep(RETRY_PAUSE).await;
    }
    let (proposer, queued) = Proposer::new(node);
    let leases = Leases::new(
        node.config.rescue_stale_after,
        node.config.rescue_interval,
        node.group.quorum_window(),
        Instant::now(),
    );
    let leader = Arc::new(Leader {
        term,
        began: Instant::now(),
        proposer,
        workers: Mutex::new(Workers { leases, links: BTreeMap::new(), last_served: None }),
        webhook_problems: Mutex::default(),
        poll_problems: Mutex::default(),
        connected: Notify::new(),
        ended: CancellationToken::new(),
    });
    let _end_sessions = leader.ended.clone().drop_guard();
    let dispatching = async {
        upkeep::prepare(node, &leader).await;
        node.meters.elections.inc();
        node.leader.send_replace(Some(leader.clone()));
        dispatcher::run(node, &leader).await
    };
    tokio::select! {
        biased;
        never = proposer::run(node, &leader, queued) => never,
        never = dispatching => never,
        never = sweeper::run(node, &leader) => never,
        never = poller::run(node, &leader) => never,
        never = upkeep::expire(node, &leader) => never,
        never = crate::webhooks::run(node, &leader) => never,
    }
}
