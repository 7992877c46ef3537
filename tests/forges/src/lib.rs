//! Forges to test against. [`Forge`] is what people and outside CI do on one, and what a test reads
//! from it. [`github::FakeGitHub`] is a stand-in for GitHub, and [`gitea::Gitea`] is the real Gitea.
//!
//! Each holds the private repository `acme/shop`, and these accounts:
//!
//! | Account | Access |
//! |---|---|
//! | `bot`, which is gateraft's | write |
//! | `ada` | write |
//! | `bo` | admin, and no protection stops him |
//! | `eve` | read |
//!
//! This crate knows nothing of gateraft. A method panics if the forge refuses what it is asked.

mod api;
mod calls;
mod forge;
mod git;
pub mod gitea;
pub mod github;
pub mod http;
mod port;

use std::time::{Duration, Instant};

pub use api::{Api, Fault, Hold};
pub use calls::{Call, Calls};
pub use forge::*;

/// How long a forge may take over anything. It is long enough for a loaded machine.
const DEADLINE: Duration = Duration::from_secs(90);

/// Tries until there is no error, and panics with the last one at the deadline.
#[track_caller]
fn retry<T>(what: &str, mut attempt: impl FnMut() -> Result<T, String>) -> T {
    let started = Instant::now();
    loop {
        match attempt() {
            Ok(found) => return found,
            Err(cause) => {
                assert!(started.elapsed() < DEADLINE, "waited in vain for {what}: {cause}")
            }
        }
        std::thread::sleep(Duration::from_millis(50));
    }
}

#[track_caller]
fn text(value: &serde_json::Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("{value} is no string"))
}
