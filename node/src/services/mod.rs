//! The public gRPC services. They run on the leader: any other replica forwards their calls.

mod abandoned;
mod access;
mod admin;
mod agents;
mod approvals;
mod check_runs;
mod cluster;
mod diffs;
mod events;
mod projects;
mod tasks;
mod worker_session;
mod workers;

use std::sync::Arc;
use std::time::Duration;

use gateraft_guards::guard;
use gateraft_statemachine::{ClientCommand, Command, Reply, TaskSpec};
use tokio::sync::Semaphore;
use tokio::time::Instant;
use tonic::Status;

use crate::auth::Caller;
use crate::leader::{Leader, Leadership};
use crate::replica::Replica;
use crate::{convert, errors};

const ROWS_PER_PAGE: usize = 1000;
/// How long a call that waits for a change is held before it is answered without one.
const LONG_POLL: Duration = Duration::from_secs(1);
/// The most submissions that may wait to be committed. They share the leader's queue with workers'
/// reports, and must not fill it.
const WAITING_SUBMISSIONS: usize = 1024;
/// The prompt size that counts as one more submission toward `WAITING_SUBMISSIONS`.
const SUBMISSION_BYTES: usize = 8 * 1024;

type Answer<T> = Result<tonic::Response<T>, Status>;

/// Implements every public service.
#[derive(Clone)]
pub(crate) struct Api {
    replica: Arc<Replica>,
    leadership: Leadership,
    room_for_submissions: Arc<Semaphore>,
}

impl Api {
    pub fn new(replica: Arc<Replica>, leadership: Leadership) -> Self {
        Self {
            replica,
            leadership,
            room_for_submissions: Semaphore::new(WAITING_SUBMISSIONS).into(),
        }
    }

    fn leading(&self) -> Result<Arc<Leader>, Status> {
        self.leadership.get(&self.replica)
    }

    /// Proposes a command, and returns the state machine's reply once it is applied.
    async fn write(&self, command: Command) -> Result<Reply, Status> {
        if let Some(feature) = command.feature()
            && !self.replica.has(feature).await?
            && guard!("command-fits-format")
        {
            return Err(errors::needs_upgrade("this request"));
        }
        probe!(self.replica, Received(command.clone()));
        let began = Instant::now();
        #[cfg(feature = "probes")]
        let copy = command.clone();
        let outcome = self.leading()?.propose(command).await?;
        self.replica.counters.write_seconds.observe(began.elapsed().as_secs_f64());
        probe!(self.replica, Committed(copy));
        outcome.map_err(errors::rejected)
    }

    /// Writes a client's command, which is applied only once for each request id. A command without
    /// an id gets a random one, and so is never taken for a retry.
    async fn write_once(&self, id: &str, request: ClientCommand) -> Result<Reply, Status> {
        let random = || self.replica.random();
        let id = match id {
            "" => convert::parse(&format!("{:016x}{:016x}", random(), random()))?,
            given => convert::parse(given)?,
        };
        let room = self.room_for_submissions.try_acquire_many(room_for(&request));
        let _room = room.map_err(|_| self.replica.refuse_as_busy())?;
        self.write(Command::Client { id, by: Caller::current().name(), request }).await
    }
}

/// How many of the `WAITING_SUBMISSIONS` a request counts as. The largest import counts as half of
/// them, so that it need not wait for an empty queue.
fn room_for(request: &ClientCommand) -> u32 {
    let of_task = |spec: &TaskSpec| 1 + spec.prompt.len() / SUBMISSION_BYTES;
    let room = match request {
        ClientCommand::Submit { spec, .. } => of_task(spec),
        ClientCommand::Import { tasks, .. } => tasks.iter().map(|(_, spec)| of_task(spec)).sum(),
        ClientCommand::Edit { edit, .. } => {
            edit.prompt.as_ref().map_or(0, String::len) / SUBMISSION_BYTES
        }
        _ => 0,
    };
    room.min(WAITING_SUBMISSIONS / 2) as u32
}

/// The `next_page_token` of a list: the name of the last row if the page is full, and otherwise empty.
fn next_page<T>(page: &[T], name: impl FnOnce(&T) -> String) -> String {
    page.get(ROWS_PER_PAGE - 1).map(name).unwrap_or_default()
}
