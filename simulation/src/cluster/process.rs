//! A running program, with its own scheduler and its own monotonic clock.

use std::time::Duration;

use tokio::runtime::{Builder, Runtime};
use tokio::sync::oneshot;
use tokio_util::sync::CancellationToken;

use super::network::{HostSockets, socket_pair};
use super::programs::Program;

/// One run of a program. Dropping it is a crash: no code of the program runs again.
pub struct Process {
    runtime: Runtime,
    exit: oneshot::Receiver<Result<(), String>>,
    /// Cancelled to send SIGTERM.
    pub terminate: CancellationToken,
    /// The time that has passed since it was paused, while it is.
    pub paused: Option<Duration>,
}

impl Process {
    pub fn start(name: &str, program: Program, seed: u64) -> (Self, HostSockets) {
        let mut builder = Builder::new_current_thread();
        #[cfg(tokio_unstable)]
        builder.rng_seed(tokio::runtime::RngSeed::from_bytes(&seed.to_le_bytes()));
        let runtime = builder
            .enable_time()
            .start_paused(true)
            .on_thread_start(|| {
                panic!("a program has started a thread, so its run cannot be repeated")
            })
            .build()
            .expect("it needs nothing of the system");
        let (host_sockets, sockets) = socket_pair();
        let (exited, exit) = oneshot::channel();
        let terminate = CancellationToken::new();
        let main = program.run(name.into(), seed, sockets, terminate.clone());
        runtime.spawn(async move { exited.send(main.await).ok() });
        (Self { runtime, exit, terminate, paused: None }, host_sockets)
    }

    /// Lets `tick` pass. Returns how the program ended, if it has.
    pub fn step(&mut self, tick: Duration) -> Option<Result<(), String>> {
        match &mut self.paused {
            Some(missed) => *missed += tick,
            None => self.runtime.block_on(async { tokio::time::sleep(tick).await }),
        }
        self.exit.try_recv().ok()
    }

    /// Ends a pause. The process finds that its clock has jumped, and that its timers are due.
    pub fn resume(&mut self) {
        if let Some(missed) = self.paused.take() {
            self.runtime.block_on(tokio::time::advance(missed));
        }
    }
}
