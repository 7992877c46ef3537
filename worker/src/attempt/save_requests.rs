//! The leader's requests for a draft, which come just before a person stops an agent.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use tokio::sync::{Mutex, mpsc, oneshot};

const WAITING_REQUESTS: usize = 4;

/// A request. Dropping it answers it.
pub(super) type SaveRequest = oneshot::Sender<()>;

/// The end at which requests are made.
#[derive(Clone)]
pub(crate) struct SaveRequester {
    has_files: Arc<AtomicBool>,
    requests: mpsc::Sender<SaveRequest>,
}

/// The attempt's end. A request that it does not take is answered when the attempt ends.
pub(super) struct SaveRequests {
    has_files: Arc<AtomicBool>,
    requests: Mutex<mpsc::Receiver<SaveRequest>>,
}

pub(super) fn channel() -> (SaveRequester, SaveRequests) {
    let (has_files, (sender, receiver)) =
        (Arc::<AtomicBool>::default(), mpsc::channel(WAITING_REQUESTS));
    let requester = SaveRequester { has_files: has_files.clone(), requests: sender };
    (requester, SaveRequests { has_files, requests: receiver.into() })
}

impl SaveRequester {
    /// Returns once the attempt has saved its agent's files or has ended, and at once if it has no files yet.
    pub async fn save(&self) {
        let (request, answered) = oneshot::channel();
        if self.has_files.load(Ordering::Relaxed) && self.requests.try_send(request).is_ok() {
            answered.await.ok();
        }
    }
}

impl SaveRequests {
    /// Notes that the agent has its worktree.
    pub fn open(&self) {
        self.has_files.store(true, Ordering::Relaxed);
    }

    pub async fn next(&self) -> Option<SaveRequest> {
        self.requests.lock().await.recv().await
    }
}
