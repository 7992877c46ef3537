//! The attempts that this worker holds, from their assignment until their result is answered.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use gateraft_proto::Client;
use gateraft_proto::v1::{Assignment, HeldAttempt, Token};
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use tracing::Instrument;

use crate::Host;
use crate::shortcut::Shortcut;
use crate::step::Step;

type Table = BTreeMap<(u64, u64), Held>;

pub(crate) struct Held {
    stop: CancellationToken,
    check: Option<String>,
}

pub(crate) struct Attempts {
    client: Client,
    pub shortcut: Shortcut,
    host: Arc<dyn Host>,
    table: watch::Sender<Table>,
    /// Assignments come in the order of their tokens, so one at or below this is a repeat.
    newest: Mutex<Token>,
    stopping: CancellationToken,
    tasks: TaskTracker,
}

fn key(token: Token) -> (u64, u64) {
    (token.cluster, token.sequence)
}

/// The next heartbeat is soon enough for this change.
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
            shortcut: Shortcut::default(),
            host,
            table: watch::Sender::default(),
            newest: Mutex::default(),
            stopping: CancellationToken::new(),
            tasks: TaskTracker::new(),
        }
    }

    pub fn start(&self, assignment: Box<Assignment>) {
        let token = assignment.token.unwrap_or_default();
        if self.stopping.is_cancelled() || !self.is_new(token) {
            return;
        }
        let stop = self.stopping.child_token();
        let held = Held { stop: stop.clone(), check: None };
        quietly(&self.table, |table| drop(table.insert(key(token), held)));
        let table = self.table.clone();
        let on_check = move |check: Option<&str>| {
            table.send_if_modified(|table| {
                table.entry(key(token)).and_modify(|held| held.check = check.map(Into::into));
                check.is_some()
            });
        };
        let task = assignment.task.clone().unwrap_or_default();
        let span = tracing::info_span!("step", %task, attempt = token.sequence);
        let step = Step {
            assignment,
            client: self.client.clone(),
            shortcut: self.shortcut.clone(),
            stop,
            on_check: Box::new(on_check),
        };
        let (host, table) = (self.host.clone(), self.table.clone());
        let run = async move {
            step.run(&*host).await;
            quietly(&table, |table| drop(table.remove(&key(token))));
        };
        self.tasks.spawn(run.instrument(span));
    }

    pub fn revoke(&self, token: Token) {
        if let Some(held) = self.table.borrow().get(&key(token)) {
            held.stop.cancel();
        }
    }

    /// Ends all commands, and returns once the results that were ready are reported.
    pub async fn stop_all(&self) {
        self.stopping.cancel();
        self.tasks.close();
        self.tasks.wait().await;
    }

    pub fn held(&self) -> Vec<HeldAttempt> {
        let describe = |(&(cluster, sequence), held): (_, &Held)| HeldAttempt {
            token: Some(Token { cluster, sequence }),
            check: held.check.clone(),
        };
        self.table.borrow().iter().map(describe).collect()
    }

    pub fn started_checks(&self) -> watch::Receiver<Table> {
        self.table.subscribe()
    }

    fn is_new(&self, token: Token) -> bool {
        let mut newest = self.newest.lock().expect("no holder of the token panics");
        let is_new = token.cluster != newest.cluster || token.sequence > newest.sequence;
        if is_new {
            *newest = token;
        }
        is_new
    }
}
