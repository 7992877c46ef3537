//! Following many tasks, for `task wait` and `task merge --wait`.

pub mod backlog;
pub mod exit_status;
pub mod merges;

use std::time::Duration;

use tokio::time::{Instant, sleep};

use crate::output::terminal::{self, Format};

/// The pause between two looks is this share of the time so far, within these bounds.
const PAUSE_PER_WAIT: u32 = 100;
const PAUSE: [Duration; 2] = [Duration::from_millis(50), Duration::from_secs(1)];

/// The time since a command began to follow its tasks.
pub struct Clock {
    began: Instant,
    timeout: Option<Duration>,
    format: Format,
}

impl Clock {
    /// Starts the clock. Progress is printed only if the format is text.
    pub fn start(timeout: Option<Duration>, format: Format) -> Self {
        Self { began: Instant::now(), timeout, format }
    }

    fn is_over(&self) -> bool {
        self.timeout.is_some_and(|timeout| self.began.elapsed() >= timeout)
    }

    async fn pause(&self) {
        sleep((self.began.elapsed() / PAUSE_PER_WAIT).clamp(PAUSE[0], PAUSE[1])).await;
    }

    /// Prints a line of progress. Errors are ignored: the exit status must tell the outcome even if
    /// the pipe is closed.
    fn say(&self, text: &str) {
        if self.format == Format::Text {
            let time = terminal::age(self.began.elapsed().as_millis() as u64);
            terminal::line(&format!("{time:>8}  {}", terminal::one_line(text))).ok();
        }
    }
}
