//! The calls that every step makes, sent on the session's stream, which is much cheaper than an RPC
//! each. A call that does not succeed here is made again as an RPC, which is safe.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use gateraft_proto::v1::{Answer, Call, CallResult, SessionRequest, call, session_request};
use prost::Message;
use tokio::sync::{mpsc, oneshot};
use tokio::time::timeout;

/// The largest call that goes on the stream, since heartbeats queue behind it.
const LARGEST_CALL_BYTES: usize = 4 * 1024;
/// How long an answer is awaited. That is longer than a leader works on any call.
const ANSWER_WAIT: Duration = Duration::from_secs(4);

/// The way to make calls on the session's stream, while there is one.
#[derive(Clone, Default)]
pub(crate) struct StreamCalls(Arc<Mutex<Option<Connection>>>);

struct Connection {
    up: mpsc::Sender<SessionRequest>,
    last_id: u64,
    waiting: BTreeMap<u64, oneshot::Sender<Answer>>,
}

/// Keeps the calls open on one stream. Dropping it fails those that still wait.
pub(crate) struct OpenGuard<'a>(&'a StreamCalls);

impl StreamCalls {
    pub fn open(&self, up: mpsc::Sender<SessionRequest>) -> OpenGuard<'_> {
        *self.connection() = Some(Connection { up, last_id: 0, waiting: BTreeMap::new() });
        OpenGuard(self)
    }

    /// Makes the call, and returns its answer. `None` if it must be made as an RPC.
    pub async fn call(&self, request: call::Request) -> Option<Answer> {
        let (answer, answered) = oneshot::channel();
        {
            let mut connection = self.connection();
            let connection = connection.as_mut()?;
            connection.last_id += 1;
            let call = Call { id: connection.last_id, request: Some(request) };
            let has_room = connection.up.capacity() > connection.up.max_capacity() / 2;
            if !has_room || call.encoded_len() > LARGEST_CALL_BYTES {
                return None;
            }
            let message = Some(session_request::Message::Call(call.into()));
            connection.up.try_send(SessionRequest { message }).ok()?;
            connection.waiting.insert(connection.last_id, answer);
        }
        timeout(ANSWER_WAIT, answered).await.ok()?.ok()
    }

    fn connection(&self) -> MutexGuard<'_, Option<Connection>> {
        self.0.lock().expect("no holder of the session panics")
    }
}

impl OpenGuard<'_> {
    pub fn finish(&self, CallResult { id, answer }: CallResult) {
        let waiting =
            self.0.connection().as_mut().and_then(|connection| connection.waiting.remove(&id));
        if let Some((waiting, answer)) = waiting.zip(answer) {
            waiting.send(answer).ok();
        }
    }
}

impl Drop for OpenGuard<'_> {
    fn drop(&mut self) {
        *self.0.connection() = None;
    }
}
