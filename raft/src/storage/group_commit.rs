//! Group commit: all writes reach the disk in order, and those that wait together share one sync.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use gateraft_guards::planted;
use tokio::sync::{mpsc, oneshot, watch};
use tokio::time::Instant;

use crate::{Batch, Disk};

/// The most writes that can wait. A full queue holds up Raft itself, so a slow disk cannot make
/// memory grow without end.
const QUEUED_WRITES: usize = 1024;
/// A disk is slow while each of its last `SLOW_SYNCS` syncs has taken over `SLOW_SYNC`.
const SLOW_SYNC: Duration = Duration::from_millis(100);
const SLOW_SYNCS: usize = 5;

type Done = Box<dyn FnOnce(io::Result<()>) + Send>;

/// A handle on the task that makes all commits to the disk.
#[derive(Clone)]
pub(crate) struct Writer {
    queue: mpsc::Sender<(Batch, Done)>,
    failure: watch::Receiver<Option<String>>,
    last_syncs: watch::Receiver<[Duration; SLOW_SYNCS]>,
}

impl Writer {
    pub fn spawn(disk: Arc<dyn Disk>) -> Self {
        let (queue, queued) = mpsc::channel(QUEUED_WRITES);
        let (failed, failure) = watch::channel(None);
        let (synced, last_syncs) = watch::channel(Default::default());
        tokio::spawn(run(disk, queued, failed, synced));
        Self { queue, failure, last_syncs }
    }

    /// The least time that the last syncs have taken, if the disk is slow.
    pub fn slow_sync(&self) -> Option<Duration> {
        slow_sync(&*self.last_syncs.borrow())
    }

    /// Completes when a write has failed, whoever made it.
    pub async fn failure(&self) -> io::Error {
        let cause = self
            .failure
            .clone()
            .wait_for(Option::is_some)
            .await
            .ok()
            .and_then(|cause| cause.clone());
        cause.map_or_else(stopped, io::Error::other)
    }

    /// Queues a batch, and calls `done` once it and all batches before it are durable.
    pub async fn queue(
        &self,
        batch: Batch,
        done: impl FnOnce(io::Result<()>) + Send + 'static,
    ) -> io::Result<()> {
        self.queue.send((batch, Box::new(done))).await.map_err(|_| stopped())
    }

    /// Queues a batch, and waits until it is durable.
    pub async fn write(&self, batch: Batch) -> io::Result<()> {
        let (sender, receiver) = oneshot::channel();
        self.queue(batch, |result| drop(sender.send(result))).await?;
        receiver.await.map_err(|_| stopped())?
    }
}

fn stopped() -> io::Error {
    io::Error::other("the log's writer has stopped")
}

fn slow_sync(last_syncs: &[Duration]) -> Option<Duration> {
    last_syncs.iter().copied().min().filter(|time| *time > SLOW_SYNC)
}

fn note_sync(last_syncs: &mut [Duration; SLOW_SYNCS], time: Duration) {
    let was_slow = slow_sync(last_syncs).is_some();
    last_syncs.rotate_right(1);
    last_syncs[0] = time;
    if let Some(time) = slow_sync(last_syncs).filter(|_| !was_slow) {
        tracing::warn!("the disk is slow: each sync takes {} ms or more", time.as_millis());
    }
}

async fn run(
    disk: Arc<dyn Disk>,
    mut queue: mpsc::Receiver<(Batch, Done)>,
    failure: watch::Sender<Option<String>>,
    last_syncs: watch::Sender<[Duration; SLOW_SYNCS]>,
) {
    let mut writes = Vec::new();
    while queue.recv_many(&mut writes, QUEUED_WRITES).await > 0 {
        let (batches, waiting): (Vec<Batch>, Vec<Done>) = writes.drain(..).unzip();
        let mut merged = Batch::new();
        batches.into_iter().for_each(|batch| merged.extend(batch));
        // After a failed sync nobody knows what the disk holds, so no later write may succeed.
        if (failure.borrow().is_none() || planted!("no-write-after-a-failure"))
            && !merged.is_empty()
        {
            let began = Instant::now();
            match disk.commit(merged).await {
                Ok(()) => last_syncs.send_modify(|last| note_sync(last, began.elapsed())),
                Err(error) => drop(failure.send_replace(Some(error.to_string()))),
            }
        }
        for done in waiting {
            done(failure.borrow().clone().map_or(Ok(()), |cause| Err(io::Error::other(cause))));
        }
    }
}
