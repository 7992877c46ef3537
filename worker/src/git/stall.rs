//! Telling a git that waits on its remote in vain from one that has much to do.
//!
//! git prints no progress for some large transfers. So this looks at what its processes read, write
//! and compute.

use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use tokio::time::{Instant, sleep};

const LOOK_EVERY: Duration = Duration::from_secs(1);
/// The processor time between two looks that counts as work. Waiting takes a little too.
const WORKING_TICKS: u64 = 5;

/// When a git last made progress, while one runs.
#[derive(Clone, Default)]
pub(crate) struct Progress(Arc<Mutex<Option<Instant>>>);

/// How long a git may make no progress before it is given up.
#[derive(Clone)]
pub(crate) struct StallLimit {
    pub time: Duration,
    /// The fewest bytes between two looks that count as progress.
    pub bytes: u64,
    pub progress: Progress,
}

/// What the gits below one process have done so far.
#[derive(Clone, Copy, Default)]
struct Activity {
    bytes: u64,
    ticks: u64,
}

impl Progress {
    /// The time since the last progress.
    pub fn silence(&self) -> Duration {
        self.time().map_or(Duration::ZERO, |time| time.elapsed())
    }

    pub fn note(&self) {
        *self.time() = Some(Instant::now());
    }

    pub fn end(&self) {
        *self.time() = None;
    }

    fn time(&self) -> MutexGuard<'_, Option<Instant>> {
        self.0.lock().expect("no holder of the time panics")
    }
}

impl StallLimit {
    /// Completes when the gits below this process have made no progress for the whole time.
    pub async fn reached_by(&self, process: u32) {
        let mut before = Activity::default();
        self.progress.note();
        while self.progress.silence() < self.time {
            sleep(LOOK_EVERY).await;
            let Some(now) = activity_below(process) else {
                self.progress.note();
                continue;
            };
            if now.bytes.abs_diff(before.bytes) >= self.bytes
                || now.ticks.abs_diff(before.ticks) >= WORKING_TICKS
            {
                self.progress.note();
            }
            before = now;
        }
    }
}

/// What the gits below this process have done. `None` if the system does not tell. Other programs
/// are left out, since `ssh` has traffic of its own.
#[cfg(target_os = "linux")]
fn activity_below(root: u32) -> Option<Activity> {
    let all = procfs::process::all_processes().ok()?.flatten();
    let all = Vec::from_iter(all.filter_map(|process| process.stat().ok()));
    let (mut activity, mut parents) = (Activity::default(), vec![i32::try_from(root).ok()?]);
    procfs::process::Process::new(parents[0]).and_then(|root| root.io()).ok()?;
    while let Some(parent) = parents.pop() {
        for stat in all.iter().filter(|stat| stat.ppid == parent) {
            parents.push(stat.pid);
            let Ok(process) = procfs::process::Process::new(stat.pid) else { continue };
            let program = process.exe().unwrap_or_default();
            if program.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"git")) {
                activity.bytes += process.io().map_or(0, |io| io.rchar + io.wchar);
                activity.ticks += stat.utime + stat.stime;
            }
        }
    }
    Some(activity)
}

#[cfg(not(target_os = "linux"))]
fn activity_below(_: u32) -> Option<Activity> {
    None
}
