//! The order of a clone's fetches, and likewise of its listings of refs. They take turns, so that
//! nothing is downloaded twice, but none waits long for one that hangs.
//!
//! One git may pass a silent one. If that falls silent too, the remote is at fault, and those behind
//! fail at once. Their steps then wait for the remote without holding a slot.

use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard};
use std::time::Duration;

use tokio::sync::Notify;
use tokio::time::{Instant, sleep, timeout};

use crate::git::failure::GitFailure;
use crate::git::stall::{Progress, StallLimit};

/// The silence after which a git may be passed.
const PASS_AFTER: Duration = Duration::from_secs(3);
/// The silence of the running gits after which no other waits for them.
const GIVE_UP_AFTER: Duration = Duration::from_secs(8);
/// The silence after which a git is ended. It doubles with each git that was ended lately, since a
/// large repository's server may need longer to begin.
const FIRST_STALL_TIME: Duration = Duration::from_secs(30);
const MOST_DOUBLINGS: usize = 5;
const LATELY: Duration = Duration::from_secs(60 * 60);
/// The fewest bytes that count as progress. That is more than the signs of life of a server that
/// never begins, and less than a line of its progress.
const PROGRESS_BYTES: u64 = 64;
const LOOK_EVERY: Duration = Duration::from_millis(250);

/// The queue of the gits of one verb that reach a remote.
pub(super) struct RemoteTurns {
    verb: &'static str,
    /// Held by the first git that waits.
    queue: tokio::sync::Mutex<()>,
    gits: Mutex<Gits>,
    ended: Notify,
}

/// The gits that have a turn, and how the last ones ended.
#[derive(Default)]
struct Gits {
    begun: u64,
    running: BTreeMap<u64, Progress>,
    /// When the latest stalled gits were ended.
    stalls: Vec<Instant>,
    /// Whether the last git that ended had stalled. Then none may pass another.
    is_stalling: bool,
}

/// The right to reach the remote, until it is dropped.
pub(super) struct Turn<'a> {
    turns: &'a RemoteTurns,
    number: u64,
    pub limit: StallLimit,
}

impl Gits {
    /// How long all running gits have been silent, if there are any.
    fn silence(&self) -> Option<Duration> {
        self.running.values().map(Progress::silence).min()
    }

    fn stall_limit(&mut self) -> StallLimit {
        self.stalls.retain(|ended| ended.elapsed() < LATELY);
        let time = FIRST_STALL_TIME * (1 << self.stalls.len().min(MOST_DOUBLINGS));
        StallLimit { time, bytes: PROGRESS_BYTES, progress: Progress::default() }
    }
}

impl RemoteTurns {
    pub fn of(verb: &'static str) -> Self {
        Self { verb, queue: Default::default(), gits: Mutex::default(), ended: Notify::new() }
    }

    pub async fn take(&self) -> Result<Turn<'_>, GitFailure> {
        let _first = self.queue.lock().await;
        loop {
            if let Some(turn) = self.try_take()? {
                return Ok(turn);
            }
            timeout(LOOK_EVERY, self.ended.notified()).await.ok();
        }
    }

    /// A turn, if no git runs or waits.
    pub fn take_if_free(&self) -> Option<Turn<'_>> {
        let _first = self.queue.try_lock().ok()?;
        let is_free = self.gits().running.is_empty();
        is_free.then(|| self.try_take().ok()?)?
    }

    /// Completes when the running gits have been silent for so long that none would wait for them.
    pub async fn until_silent(&self) -> GitFailure {
        loop {
            sleep(LOOK_EVERY).await;
            if let Some(silence) = self.gits().silence().filter(|it| *it >= GIVE_UP_AFTER) {
                return GitFailure::stall(self.verb, silence);
            }
        }
    }

    fn try_take(&self) -> Result<Option<Turn<'_>>, GitFailure> {
        let mut gits = self.gits();
        let may_pass = gits.running.len() == 1 && !gits.is_stalling;
        match gits.silence() {
            None => {}
            Some(silence) if silence >= PASS_AFTER && may_pass => {}
            Some(silence) if silence >= GIVE_UP_AFTER => {
                return Err(GitFailure::stall(self.verb, silence));
            }
            Some(_) => return Ok(None),
        }
        gits.begun += 1;
        let (number, limit) = (gits.begun, gits.stall_limit());
        gits.running.insert(number, limit.progress.clone());
        Ok(Some(Turn { turns: self, number, limit }))
    }

    fn gits(&self) -> MutexGuard<'_, Gits> {
        self.gits.lock().expect("no holder of the gits panics")
    }
}

impl Turn<'_> {
    /// Whether a later git has passed this one, or this one an earlier. Both may have written a ref.
    pub fn has_overlapped(&self) -> bool {
        let gits = self.turns.gits();
        gits.begun > self.number || gits.running.len() > 1
    }
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        let mut gits = self.turns.gits();
        gits.running.remove(&self.number);
        let has_stalled = self.limit.progress.silence() >= self.limit.time;
        // One that was passed by a git that has ended says nothing of the remote as it is now.
        gits.is_stalling = has_stalled && (gits.begun == self.number || !gits.running.is_empty());
        gits.stalls.extend(has_stalled.then(Instant::now));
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

    /// A turn whose git has started.
    async fn started(turns: &RemoteTurns) -> Turn<'_> {
        let turn = turns.take().await.unwrap();
        turn.limit.progress.note();
        turn
    }

    #[tokio::test(start_paused = true)]
    async fn local_work_during_a_turn_is_no_silence_of_the_remote() {
        let turns = RemoteTurns::of("fetch");
        let first = started(&turns).await;
        first.limit.progress.end();
        let repair = async move {
            sleep(FIRST_STALL_TIME * 2).await;
            drop(first);
        };

        let ((second, waited), ()) = tokio::join!(timed(turns.take()), repair);

        assert_eq!((waited, second.unwrap().limit.time), (60, FIRST_STALL_TIME));
    }

    #[tokio::test(start_paused = true)]
    async fn a_fetch_waits_for_one_that_makes_progress_and_passes_one_that_hangs() {
        let turns = RemoteTurns::of("fetch");
        let first = started(&turns).await;
        let download = async {
            for _ in 0..100 {
                sleep(Duration::from_secs(1)).await;
                first.limit.progress.note();
            }
        };

        let ((second, waited), ()) = tokio::join!(timed(turns.take()), download);

        assert!(waited == 103 && first.has_overlapped());
        drop(second);
        assert_eq!(timed(turns.take()).await.1, 0);
    }

    #[tokio::test(start_paused = true)]
    async fn a_remote_that_hangs_holds_two_fetches_and_then_one_which_gets_longer() {
        let turns = RemoteTurns::of("fetch");
        let hanging = (started(&turns).await, started(&turns).await);
        for expected in [8, 0] {
            let (refused, waited) = timed(turns.take()).await;
            assert!(refused.is_err_and(|it| it.is_of_network()) && waited == expected);
        }

        sleep(FIRST_STALL_TIME).await;
        drop(hanging);

        let probe = started(&turns).await;
        assert_eq!(probe.limit.time, FIRST_STALL_TIME * 4);
        assert!(turns.take().await.is_err());
        sleep(LATELY).await;
        assert_eq!(turns.gits().stall_limit().time, FIRST_STALL_TIME);
    }
}
