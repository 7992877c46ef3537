//! The calls that every step makes, sent on the session's stream, where they cost a fraction of a
//! call of their own. Whatever does not succeed here is made again as that call, which is safe.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use gateraft_proto::v1::{Answer, Call, CallResult, SessionRequest, call, session_request};
use prost::Message;
use tokio::sync::{mpsc, oneshot};
use tokio::time::timeout;

/// Heartbeats wait behind these.
const LARGEST_CALL_BYTES: usize = 4 * 1024;
/// Above the longest that a leader works on a call.
const PATIENCE: Duration = Duration::from_secs(4);

#[derive(Clone, Default)]
pub(crate) struct Shortcut(Arc<Mutex<Option<Session>>>);

struct Session {
    up: mpsc::Sender<SessionRequest>,
    last_id: u64,
    waiting: BTreeMap<u64, oneshot::Sender<Answer>>,
}

/// Dropping it fails the calls that wait.
pub(crate) struct Open<'a>(&'a Shortcut);

impl Shortcut {
    pub fn open(&self, up: mpsc::Sender<SessionRequest>) -> Open<'_> {
        *self.session() = Some(Session { up, last_id: 0, waiting: BTreeMap::new() });
        Open(self)
    }

    pub async fn call(&self, request: call::Request) -> Option<Answer> {
        let (answer, answered) = oneshot::channel();
        {
            let mut session = self.session();
            let session = session.as_mut()?;
            session.last_id += 1;
            let call = Call { id: session.last_id, request: Some(request) };
            let has_room = session.up.capacity() > session.up.max_capacity() / 2;
            if !has_room || call.encoded_len() > LARGEST_CALL_BYTES {
                return None;
            }
            let message = Some(session_request::Message::Call(call.into()));
            session.up.try_send(SessionRequest { message }).ok()?;
            session.waiting.insert(session.last_id, answer);
        }
        timeout(PATIENCE, answered).await.ok()?.ok()
    }

    fn session(&self) -> MutexGuard<'_, Option<Session>> {
        self.0.lock().expect("no holder of the session panics")
    }
}

impl Open<'_> {
    pub fn finish(&self, CallResult { id, answer }: CallResult) {
        let waiting = self.0.session().as_mut().and_then(|session| session.waiting.remove(&id));
        if let Some((waiting, answer)) = waiting.zip(answer) {
            waiting.send(answer).ok();
        }
    }
}

impl Drop for Open<'_> {
    fn drop(&mut self) {
        *self.0.session() = None;
    }
}
