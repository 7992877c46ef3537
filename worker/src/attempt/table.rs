//! The attempts that this worker holds, from their assignment until their result is answered.
//!
//! A worker that is stopping holds each attempt until it signs off, which hands the steps back. The
//! leader would otherwise fail them as dropped.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use gateraft_guards::{guard, planted};
use gateraft_proto::Client;
use gateraft_proto::v1::{Assignment, HeldAttempt};
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use tracing::Instrument;

use super::Attempt;
use super::save_requests::{self, SaveRequester};
use super::stream_calls::StreamCalls;
use super::turns::Turns;
use crate::AttemptId;
use crate::Host;

type Table = BTreeMap<(u64, u64), Held>;

/// An attempt that this worker holds.
pub(crate) struct Held {
    stop: CancellationToken,
    /// The check that is running.
    check: Option<String>,
    saves: SaveRequester,
}

pub(crate) struct Attempts {
    client: Client,
    pub stream_calls: StreamCalls,
    host: Arc<dyn Host>,
    table: watch::Sender<Table>,
    /// The highest id so far. Assignments come in the order of their ids, so one at or below this
    /// is a repeat.
    newest: Mutex<AttemptId>,
    turns: Turns,
    stopping: CancellationToken,
    tasks: TaskTracker,
}

fn key(attempt_id: AttemptId) -> (u64, u64) {
    (attempt_id.cluster, attempt_id.sequence)
}

/// Changes the table without causing an early heartbeat.
fn quietly(table: &watch::Sender<Table>, change: impl FnOnce(&mut Table)) {
    table.send_if_modified(|table| {
        change(table);
        false
    });
}

impl Attempts {
    pub fn new(client: Client, host: Arc<dyn Host>) -> Self {
        Self {
            client,
            stream_calls: StreamCalls::default(),
            host,
            table: watch::Sender::default(),
            newest: Mutex::default(),
            turns: Turns::default(),
            stopping: CancellationToken::new(),
            tasks: TaskTracker::new(),
        }
    }

    pub fn start(&self, assignment: Box<Assignment>) {
        let attempt_id = assignment.token.unwrap_or_default();
        if !self.is_new(attempt_id) && guard!("assignment-once") {
            return;
        }
        let stop = self.stopping.child_token();
        let (saves, save_requests) = save_requests::channel();
        let held = Held { stop: stop.clone(), check: None, saves };
        quietly(&self.table, |table| drop(table.insert(key(attempt_id), held)));
        if stop.is_cancelled() {
            return;
        }
        let table = self.table.clone();
        let on_check = move |check: Option<&str>| {
            table.send_if_modified(|table| {
                table.entry(key(attempt_id)).and_modify(|held| held.check = check.map(Into::into));
                check.is_some()
            });
        };
        let task = assignment.task.clone().unwrap_or_default();
        let span = tracing::info_span!("step", %task, attempt = attempt_id.sequence);
        let attempt = Attempt {
            assignment,
            client: self.client.clone(),
            stream_calls: self.stream_calls.clone(),
            stop,
            on_check: Box::new(on_check),
            save_requests,
            turns: self.turns.clone(),
        };
        let (host, table, stopping) =
            (self.host.clone(), self.table.clone(), self.stopping.clone());
        let run = async move {
            attempt.run(&*host).await;
            if !stopping.is_cancelled() || planted!("held-while-stopping") {
                quietly(&table, |table| drop(table.remove(&key(attempt_id))));
            }
        };
        let run = Box::pin(run.instrument(span));
        self.tasks.spawn(if guard!("step-has-own-thread") {
            self.host.run_apart(run)
        } else {
            run
        });
    }

    pub fn revoke(&self, attempt_id: AttemptId) {
        if let Some(held) = self.table.borrow().get(&key(attempt_id)) {
            held.stop.cancel();
        }
    }

    /// The way to ask the attempt for a draft, if this worker holds it.
    pub fn saves_of(&self, attempt_id: AttemptId) -> Option<SaveRequester> {
        self.table.borrow().get(&key(attempt_id)).map(|held| held.saves.clone())
    }

    /// Ends all commands, and returns once the results that were ready are reported.
    pub async fn stop_all(&self) {
        self.stopping.cancel();
        self.tasks.close();
        self.tasks.wait().await;
    }

    pub fn held(&self) -> Vec<HeldAttempt> {
        let describe = |(&(cluster, sequence), held): (_, &Held)| HeldAttempt {
            token: Some(AttemptId { cluster, sequence }),
            check: held.check.clone(),
        };
        self.table.borrow().iter().map(describe).collect()
    }

    /// A receiver that wakes whenever a check starts.
    pub fn started_checks(&self) -> watch::Receiver<Table> {
        self.table.subscribe()
    }

    fn is_new(&self, attempt_id: AttemptId) -> bool {
        let mut newest = self.newest.lock().expect("no holder of the id panics");
        let is_new = attempt_id.cluster != newest.cluster || attempt_id.sequence > newest.sequence;
        if is_new {
            *newest = attempt_id;
        }
        is_new
    }
}
