//! What the services and the leader share.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use gateraft_raft::Group;
use gateraft_statemachine::{Command, Reply, Request, State, TaskSpec, Timestamp};
use rand::prelude::*;
use tokio::sync::{Semaphore, watch};
use tokio::time::{Instant, timeout};
use tonic::Status;

use crate::access::Caller;
use crate::forward::Upstream;
use crate::leader::Leader;
use crate::monitoring::Meters;
use crate::reads::Rounds;
use crate::{Clock, Config, Courier, convert, errors};

/// The longest that a leader works on a call. It is below what clients wait for one try.
pub(crate) const CALL_TIMEOUT: Duration = Duration::from_millis(2500);
/// Submissions share the leader's queue with workers' reports, and may take only this much of it.
pub(crate) const WAITING_SUBMISSIONS: usize = 1024;
/// So much text counts as one more submission.
const SUBMISSION_BYTES: usize = 8 * 1024;

pub(crate) struct Node {
    pub config: Config,
    pub group: Group,
    /// Committed state. It changes with every applied entry.
    pub state: watch::Receiver<State>,
    /// Present while this replica leads, from when it has applied all earlier terms.
    pub leader: watch::Sender<Option<Arc<Leader>>>,
    pub upstream: Upstream,
    pub reads: Rounds,
    pub clock: Clock,
    pub courier: Arc<dyn Courier>,
    pub meters: Meters,
    pub rng: Mutex<StdRng>,
    /// In bytes.
    pub room_for_requests: Semaphore,
    pub room_for_submissions: Semaphore,
    #[cfg(feature = "probes")]
    pub probe: Option<Arc<dyn crate::probe::Probe>>,
}

impl Node {
    /// A frozen view of committed state, which may lag behind the cluster's.
    pub fn view(&self) -> State {
        self.state.borrow().clone()
    }

    pub fn now(&self) -> Timestamp {
        Timestamp((self.clock)())
    }

    pub fn random(&self) -> u64 {
        self.rng.lock().expect("no holder of the generator panics").random()
    }

    pub fn leading(&self) -> Result<Arc<Leader>, Status> {
        self.leader.borrow().clone().ok_or_else(|| errors::no_quorum(self.group.name()))
    }

    /// A view that holds every write acknowledged before this call.
    pub async fn read(&self) -> Result<State, Status> {
        match timeout(CALL_TIMEOUT, self.reads.confirm_leadership()).await {
            Ok(true) => Ok(self.view()),
            _ => Err(errors::no_quorum(self.group.name())),
        }
    }

    pub async fn write(&self, command: Command) -> Result<Reply, Status> {
        command.validate().map_err(errors::invalid)?;
        probe!(self, Received(command.clone()));
        let began = Instant::now();
        let outcome = self.leading()?.propose(command.clone()).await?;
        self.meters.write_seconds.observe(began.elapsed().as_secs_f64());
        probe!(self, Committed(command));
        outcome.map_err(errors::rejected)
    }

    /// A person's write. One without an id gets a new one, and so is never taken for a retry.
    pub async fn write_once(&self, id: &str, request: Request) -> Result<Reply, Status> {
        let id = match id {
            "" => convert::parse(&format!("{:016x}{:016x}", self.random(), self.random()))?,
            given => convert::parse(given)?,
        };
        let room = self.room_for_submissions.try_acquire_many(room_for(&request));
        let _room = room.map_err(|_| errors::busy(self))?;
        self.write(Command::Client { id, by: Caller::current().name(), request }).await
    }
}

/// The largest import takes half of the room, so that it need not wait for an empty queue.
fn room_for(request: &Request) -> u32 {
    let of_task = |spec: &TaskSpec| 1 + spec.prompt.len() / SUBMISSION_BYTES;
    let room = match request {
        Request::Submit { spec, .. } => of_task(spec),
        Request::Import { tasks, .. } => tasks.iter().map(|(_, spec)| of_task(spec)).sum(),
        _ => 0,
    };
    room.min(WAITING_SUBMISSIONS / 2) as u32
}
