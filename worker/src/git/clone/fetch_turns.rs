//! The order of a clone's fetches. They take turns, so that nothing is downloaded twice, but none
//! waits long for one that hangs.
//!
//! One fetch may pass a silent one. If that falls silent too, the remote is at fault, and the fetches
//! behind fail at once. Their steps then wait for the remote without holding a slot.

use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard};
use std::time::Duration;

use tokio::sync::Notify;
use tokio::time::{Instant, sleep, timeout};

use crate::git::failure::GitFailure;
use crate::git::stall::{Progress, StallLimit};

/// The silence after which a fetch may be passed.
const PASS_AFTER: Duration = Duration::from_secs(3);
/// The silence of the running fetches after which no other waits for them.
const GIVE_UP_AFTER: Duration = Duration::from_secs(8);
/// The silence after which a fetch is ended. It doubles with each fetch that was ended lately, since a
/// large repository's server may need longer to begin.
const FIRST_STALL_TIME: Duration = Duration::from_secs(30);
const MOST_DOUBLINGS: usize = 5;
const LATELY: Duration = Duration::from_secs(60 * 60);
/// More than the signs of life of a server that never begins.
const PROGRESS_BYTES: u64 = 1024;
const LOOK_EVERY: Duration = Duration::from_millis(250);

#[derive(Default)]
pub(super) struct FetchTurns {
    /// Held by the first fetch that waits.
    queue: tokio::sync::Mutex<()>,
    fetches: Mutex<Fetches>,
    ended: Notify,
}

#[derive(Default)]
struct Fetches {
    begun: u64,
    running: BTreeMap<u64, Progress>,
    /// When the latest stalled fetches were ended.
    stalls: Vec<Instant>,
    /// Whether the last fetch that ended had stalled. Then none may pass another.
    is_stalling: bool,
}

/// The right to fetch, until it is dropped.
pub(super) struct Turn<'a> {
    turns: &'a FetchTurns,
    number: u64,
    pub limit: StallLimit,
}

impl Fetches {
    /// How long all running fetches have been silent, if there are any.
    fn silence(&self) -> Option<Duration> {
        self.running.values().map(Progress::silence).min()
    }

    fn stall_limit(&mut self) -> StallLimit {
        self.stalls.retain(|ended| ended.elapsed() < LATELY);
        let time = FIRST_STALL_TIME * (1 << self.stalls.len().min(MOST_DOUBLINGS));
        StallLimit { time, bytes: PROGRESS_BYTES, progress: Progress::new() }
    }
}

impl FetchTurns {
    pub async fn take(&self) -> Result<Turn<'_>, GitFailure> {
        let _first = self.queue.lock().await;
        loop {
            if let Some(turn) = self.try_take()? {
                return Ok(turn);
            }
            timeout(LOOK_EVERY, self.ended.notified()).await.ok();
        }
    }

    /// A turn, if no fetch runs or waits.
    pub fn take_if_free(&self) -> Option<Turn<'_>> {
        let _first = self.queue.try_lock().ok()?;
        let is_free = self.fetches().running.is_empty();
        is_free.then(|| self.try_take().ok()?)?
    }

    /// The limit for a git that asks the remote something, and needs no turn.
    pub fn stall_limit(&self) -> StallLimit {
        self.fetches().stall_limit()
    }

    /// Completes when the running fetches have been silent for so long that none would wait for them.
    pub async fn until_silent(&self) -> GitFailure {
        loop {
            sleep(LOOK_EVERY).await;
            if let Some(silence) = self.fetches().silence().filter(|it| *it >= GIVE_UP_AFTER) {
                return GitFailure::stall("fetch", silence);
            }
        }
    }

    fn try_take(&self) -> Result<Option<Turn<'_>>, GitFailure> {
        let mut fetches = self.fetches();
        let may_pass = fetches.running.len() == 1 && !fetches.is_stalling;
        match fetches.silence() {
            None => {}
            Some(silence) if silence >= PASS_AFTER && may_pass => {}
            Some(silence) if silence >= GIVE_UP_AFTER => {
                return Err(GitFailure::stall("fetch", silence));
            }
            Some(_) => return Ok(None),
        }
        fetches.begun += 1;
        let (number, limit) = (fetches.begun, fetches.stall_limit());
        fetches.running.insert(number, limit.progress.clone());
        Ok(Some(Turn { turns: self, number, limit }))
    }

    fn fetches(&self) -> MutexGuard<'_, Fetches> {
        self.fetches.lock().expect("no holder of the fetches panics")
    }
}

impl Turn<'_> {
    /// Whether a later fetch has passed this one, or this one an earlier. Both may have written a ref.
    pub fn has_had_company(&self) -> bool {
        let fetches = self.turns.fetches();
        fetches.begun > self.number || fetches.running.len() > 1
    }
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        let mut fetches = self.turns.fetches();
        fetches.running.remove(&self.number);
        let has_stalled = self.limit.progress.silence() >= self.limit.time;
        // One that was passed by a fetch that has ended says nothing of the remote as it is now.
        fetches.is_stalling =
            has_stalled && (fetches.begun == self.number || !fetches.running.is_empty());
        fetches.stalls.extend(has_stalled.then(Instant::now));
        self.turns.ended.notify_one();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    async fn timed<T>(work: impl Future<Output = T>) -> (T, u64) {
        let began = Instant::now();
        (work.await, began.elapsed().as_secs())
    }

    #[tokio::test(start_paused = true)]
    async fn a_fetch_waits_for_one_that_makes_progress_and_passes_one_that_hangs() {
        let turns = FetchTurns::default();
        let first = turns.take().await.unwrap();
        let download = async {
            for _ in 0..100 {
                sleep(Duration::from_secs(1)).await;
                first.limit.progress.note();
            }
        };

        let ((second, waited), ()) = tokio::join!(timed(turns.take()), download);

        assert!(waited == 103 && first.has_had_company());
        drop(second);
        assert_eq!(timed(turns.take()).await.1, 0);
    }

    #[tokio::test(start_paused = true)]
    async fn a_remote_that_hangs_holds_two_fetches_and_then_one_which_gets_longer() {
        let turns = FetchTurns::default();
        let hanging = (turns.take().await.unwrap(), turns.take().await.unwrap());
        for expected in [8, 0] {
            let (refused, waited) = timed(turns.take()).await;
            assert!(refused.is_err_and(|it| it.is_of_network()) && waited == expected);
        }

        sleep(FIRST_STALL_TIME).await;
        drop(hanging);

        let probe = turns.take().await.unwrap();
        assert_eq!(probe.limit.time, FIRST_STALL_TIME * 4);
        assert!(turns.take().await.is_err());
        sleep(LATELY).await;
        assert_eq!(turns.stall_limit().time, FIRST_STALL_TIME);
    }
}
