//! Which runs of a check overlap on this worker. Two sound changes can fail each other, as when their
//! tests bind one port, so a run can also ask to be alone.

use std::collections::BTreeMap;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Mutex, Weak};

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

/// The number of permits for one check's runs, which is more than a worker has slots. A run takes
/// one, or all of them to be alone.
const RUNS: u32 = 1 << 16;

/// The runs of each project's checks, by the names of both.
#[derive(Clone, Default)]
pub(crate) struct Turns(Arc<Mutex<BTreeMap<[String; 2], Weak<Runs>>>>);

struct Runs {
    room: Arc<Semaphore>,
    started: AtomicU64,
    ended: AtomicU64,
}

/// One run, until this is dropped.
pub(super) struct Turn {
    runs: Arc<Runs>,
    ended_before: u64,
    _room: OwnedSemaphorePermit,
}

impl Turns {
    /// Waits until no run wants to be alone or, with `is_alone`, until no other is under way.
    pub(super) async fn take(&self, project: &str, check: &str, is_alone: bool) -> Turn {
        let runs = self.runs_of([project, check].map(Into::into));
        let room = runs.room.clone().acquire_many_owned(if is_alone { RUNS } else { 1 }).await;
        let ended_before = runs.ended.load(SeqCst);
        runs.started.fetch_add(1, SeqCst);
        Turn { runs, ended_before, _room: room.expect("it is never closed") }
    }

    fn runs_of(&self, names: [String; 2]) -> Arc<Runs> {
        let mut all = self.0.lock().expect("no holder of the turns panics");
        all.get(&names).and_then(Weak::upgrade).unwrap_or_else(|| {
            let room = Semaphore::new(RUNS as usize).into();
            let runs = Arc::new(Runs { room, started: 0.into(), ended: 0.into() });
            all.retain(|_, runs| runs.strong_count() > 0);
            all.insert(names, Arc::downgrade(&runs));
            runs
        })
    }
}

impl Turn {
    /// Whether another run has been under way at any time since this one began.
    pub fn has_overlapped(&self) -> bool {
        self.runs.started.load(SeqCst) > self.ended_before + 1
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        self.runs.ended.fetch_add(1, SeqCst);
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    #[tokio::test]
    async fn only_runs_of_one_check_overlap_and_one_that_is_alone_waits_for_them() {
        let turns = Turns::default();
        let first = turns.take("shop", "tests", false).await;
        let apart = turns.take("shop", "lint", true).await;
        assert!(!first.has_overlapped() && !apart.has_overlapped());

        assert!(turns.take("shop", "tests", false).await.has_overlapped());
        assert!(first.has_overlapped());
        assert!(turns.take("shop", "tests", true).now_or_never().is_none());

        drop(first);
        let alone = turns.take("shop", "tests", true).await;
        assert!(turns.take("shop", "tests", false).now_or_never().is_none());
        assert!(!alone.has_overlapped());
    }
}
