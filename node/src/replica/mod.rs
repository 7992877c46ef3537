//! The core of a replica: its Raft group, its committed state and its clock.
//!
//! The leader and the services build on this, and it knows neither.

pub(crate) mod config;
pub(crate) mod counters;
#[cfg(feature = "probes")]
pub mod probe;
pub(crate) mod reads;
pub(crate) mod state_machine;

use std::sync::Mutex;
use std::time::Duration;

use gateraft_guards::planted;
use gateraft_raft::Group;
use gateraft_statemachine::{Feature, State, Timestamp};
use rand::prelude::*;
use tokio::sync::watch;
use tokio::time::timeout;
use tonic::Status;

use self::config::{Clock, Config};
use self::counters::Counters;
use self::reads::Rounds;
use crate::errors;

/// The longest that a leader works on a call. It is shorter than a client's time limit for one try.
pub(crate) const CALL_TIMEOUT: Duration = Duration::from_millis(2500);
/// The shortest wait that a caller is told when the leader is busy. The wait is random, from one to
/// three times this, so that callers do not all come back at once.
const RETRY_HINT_MS: u64 = 100;

/// One running replica, as the leader's loops and the services share it.
pub(crate) struct Replica {
    pub config: Config,
    pub group: Group,
    /// The committed state. It changes with every applied entry.
    pub state: watch::Receiver<State>,
    pub reads: Rounds,
    pub clock: Clock,
    pub counters: Counters,
    pub rng: Mutex<StdRng>,
    #[cfg(feature = "probes")]
    pub probe: Option<std::sync::Arc<dyn probe::Probe>>,
}

impl Replica {
    /// A frozen view of committed state, which may lag behind the cluster's.
    pub fn view(&self) -> State {
        self.state.borrow().clone()
    }

    /// A linearizable read: returns a view that holds every write acknowledged before this call.
    pub async fn read(&self) -> Result<State, Status> {
        if planted!("read-asks-quorum") {
            return Ok(self.view());
        }
        match timeout(CALL_TIMEOUT, self.reads.confirm_leadership()).await {
            Ok(true) => Ok(self.view()),
            _ => Err(errors::no_quorum(self.group.name())),
        }
    }

    /// Whether the cluster's format has the feature. A quorum confirms a no, since this replica may not have
    /// heard of the barrier yet.
    pub async fn has(&self, feature: Feature) -> Result<bool, Status> {
        Ok(self.view().has(feature) || self.read().await?.has(feature))
    }

    pub fn now(&self) -> Timestamp {
        Timestamp((self.clock)())
    }

    pub fn random(&self) -> u64 {
        self.rng.lock().expect("no holder of the generator panics").random()
    }

    /// Counts a request that is refused for overload, and returns the error to answer it with.
    pub fn refuse_as_busy(&self) -> Status {
        self.counters.overloads.inc();
        errors::busy(self.group.name(), RETRY_HINT_MS + self.random() % (2 * RETRY_HINT_MS))
    }
}
