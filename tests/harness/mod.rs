//! What the tests share. Each test gets a folder with a git remote, replicas, workers, and files
//! that control its scripts.

mod checks;
mod cluster;
mod full_disk;
mod http;
mod json;
mod process;
mod projects;
#[allow(dead_code, reason = "only the tests that run a release need it")]
mod release;
mod repo;
mod tasks;

use std::time::{Duration, Instant};

pub use checks::push_to_main;
pub use cluster::{Cluster, ENDLESS_LEASE, LEASE};
pub use http::{Receiver, cookie_from, exchange, get, get_signed_in, get_with};
pub use json::{events, findings, items, text, verdicts};
pub use process::{Output, Port, Process, gateraft, install, is_alive, shell};
pub use repo::{Repo, git};

/// How long a test waits for a condition. It is long enough for a loaded machine, so that no test
/// passes or fails by its speed.
pub const DEADLINE: Duration = Duration::from_secs(90);

#[track_caller]
pub fn eventually<T>(what: &str, look: impl FnMut() -> Option<T>) -> T {
    within(DEADLINE, what, look)
}

/// As [`eventually`], for work that can take minutes on a sound machine.
#[track_caller]
pub fn within<T>(deadline: Duration, what: &str, mut look: impl FnMut() -> Option<T>) -> T {
    let started = Instant::now();
    loop {
        if let Some(found) = look() {
            return found;
        }
        assert!(started.elapsed() < deadline, "waited in vain for {what}");
        // Most looks start a process, so a long wait looks less often.
        let pause = started.elapsed() / 4;
        std::thread::sleep(pause.clamp(Duration::from_millis(50), Duration::from_millis(250)));
    }
}

#[track_caller]
pub fn until(what: &str, mut holds: impl FnMut() -> bool) {
    eventually(what, || holds().then_some(()));
}
