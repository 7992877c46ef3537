//! Running a step or a job of the leader's on a thread of its own. However long it computes or
//! blocks there, the heartbeats and the other steps go on.

use std::thread;

use futures::future::BoxFuture;
use tokio::runtime::Handle;
use tokio::sync::oneshot;
use tokio_util::sync::CancellationToken;

/// The size of the thread's stack, which is what a program's main thread usually has.
const STACK_BYTES: usize = 8 * 1024 * 1024;

/// Runs `work` to its end, or until this future is dropped.
pub(crate) async fn run(work: BoxFuture<'static, ()>) {
    let (runtime, dropped) = (Handle::current(), CancellationToken::new());
    let (_stop, (running, ended)) = (dropped.clone().drop_guard(), oneshot::channel::<()>());
    let (hand_over, handed) = oneshot::channel::<BoxFuture<'static, ()>>();
    let thread = thread::Builder::new().stack_size(STACK_BYTES).spawn(move || {
        let _running = running;
        if let Ok(work) = handed.blocking_recv() {
            runtime.block_on(dropped.run_until_cancelled(work));
        }
    });
    if let Err(error) = thread {
        tracing::error!("cannot start a thread: {error}");
    }
    // Without a thread the work runs here, since only the work itself can report how it ends.
    match hand_over.send(work) {
        Ok(()) => drop(ended.await),
        Err(work) => work.await,
    }
}
