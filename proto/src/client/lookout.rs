//! Learning from another replica that the one in use has been left behind.
//!
//! A frozen replica, like a dead machine, closes no connection, and keepalive takes seconds to find
//! it out. So while a call waits, a second replica is asked to tell of each new leader. If the first
//! does not know that leader too, the call goes elsewhere.

use std::future::pending;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, MutexGuard};
use std::time::Duration;

use futures::FutureExt;
use futures::future::{BoxFuture, WeakShared};
use tokio::time::{sleep, timeout};
use tonic::Status;

use super::Client;
use crate::v1::admin_service_client::AdminServiceClient;
use crate::v1::{AwaitLeaderRequest, AwaitLeaderResponse};

/// Most calls are answered within this time, and so need no lookout.
pub(super) const USUAL_ANSWER: Duration = Duration::from_millis(100);
/// How long a replica has to show that it knows a leader of which another has told.
const FIRST_GRACE: Duration = Duration::from_millis(50);
/// The pause after no other replica has answered.
const ROUND_PAUSE: Duration = Duration::from_millis(500);

/// The watch over one endpoint.
#[derive(Default)]
pub(super) struct Lookout(Mutex<Watch>);

#[derive(Default)]
struct Watch {
    /// The search that all waiting calls share. It ends with the last of them.
    running: Option<WeakShared<BoxFuture<'static, usize>>>,
    /// The last term that the endpoint has failed to know, and how often. Each failure doubles its
    /// grace, so that a replica which is only far away is not left again and again.
    missed: (u64, u32),
}

impl Lookout {
    fn watch(&self) -> MutexGuard<'_, Watch> {
        self.0.lock().expect("no holder of the watch panics")
    }
}

impl Watch {
    fn misses_of(&self, term: u64) -> u32 {
        if self.missed.0 == term { self.missed.1 } else { 0 }
    }
}

/// The error of a try that was given up for a newer leader.
pub(super) fn left_behind() -> Status {
    Status::deadline_exceeded("no answer, and another replica leads")
}

impl Client {
    /// Completes when the cluster has a leader that this endpoint does not know. Later calls then go
    /// elsewhere. It is for whoever holds a stream open, since a call does this by itself.
    pub async fn until_left_behind(&self, endpoint: usize) -> Status {
        sleep(USUAL_ANSWER).await;
        self.look_out(endpoint).await;
        left_behind()
    }

    /// As [`Self::until_left_behind`], but it starts at once, and returns the endpoint to use.
    pub(super) fn look_out(&self, endpoint: usize) -> impl Future<Output = usize> + use<> {
        let mut watch = self.shared.endpoints[endpoint].lookout.watch();
        let running = watch.running.as_ref().and_then(WeakShared::upgrade);
        running.filter(|search| search.peek().is_none()).unwrap_or_else(|| {
            let search = self.clone().search(endpoint).boxed().shared();
            watch.running = search.downgrade();
            search
        })
    }

    async fn search(self, endpoint: usize) -> usize {
        let (endpoints, mut known_term) = (&self.shared.endpoints, 0);
        if endpoints.len() == 1 {
            return pending().await;
        }
        loop {
            for witness in (1..endpoints.len()).map(|step| (endpoint + step) % endpoints.len()) {
                while let Ok(news) = self.await_leader(witness, known_term).await {
                    let leader = endpoints.iter().position(|it| it.address == news.address);
                    if leader != Some(endpoint) && !self.knows(endpoint, news.term).await {
                        let better = leader.unwrap_or(witness);
                        self.shared.preferred.store(better, Relaxed);
                        return better;
                    }
                    known_term = news.term;
                }
            }
            sleep(ROUND_PAUSE).await;
        }
    }

    /// Whether the endpoint soon shows that it knows this term's leader. A refusal will do, since a
    /// call that it refuses or drops does not wait.
    async fn knows(&self, endpoint: usize, term: u64) -> bool {
        let lookout = &self.shared.endpoints[endpoint].lookout;
        let misses = lookout.watch().misses_of(term);
        let grace = FIRST_GRACE.saturating_mul(2u32.saturating_pow(misses));
        let has_answered =
            timeout(grace, self.await_leader(endpoint, term.saturating_sub(1))).await.is_ok();
        if !has_answered {
            lookout.watch().missed = (term, misses + 1);
        }
        has_answered
    }

    async fn await_leader(
        &self,
        endpoint: usize,
        after_term: u64,
    ) -> Result<AwaitLeaderResponse, Status> {
        let mut stub = AdminServiceClient::new(self.shared.endpoints[endpoint].channel.clone());
        Ok(stub
            .await_leader(self.authorized(AwaitLeaderRequest { after_term }))
            .await?
            .into_inner())
    }
}
