//! Group commit: all writes reach the disk in order, and those that wait together share one sync.

use std::io;
use std::sync::Arc;

use tokio::sync::{mpsc, oneshot, watch};

use crate::{Batch, Disk};

/// The most writes that can wait. A full queue holds up Raft itself, so a slow disk cannot make
/// memory grow without end.
const QUEUED_WRITES: usize = 1024;

type Done = Box<dyn FnOnce(io::Result<()>) + Send>;

/// A handle on the task that makes all commits to the disk.
#[derive(Clone)]
pub(crate) struct Writer {
    queue: mpsc::Sender<(Batch, Done)>,
    failure: watch::Receiver<Option<String>>,
}

impl Writer {
    pub fn spawn(disk: Arc<dyn Disk>) -> Self {
        let (queue, queued) = mpsc::channel(QUEUED_WRITES);
        let (failed, failure) = watch::channel(None);
        tokio::spawn(run(disk, queued, failed));
        Self { queue, failure }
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

async fn run(
    disk: Arc<dyn Disk>,
    mut queue: mpsc::Receiver<(Batch, Done)>,
    failure: watch::Sender<Option<String>>,
) {
    let mut writes = Vec::new();
    while queue.recv_many(&mut writes, QUEUED_WRITES).await > 0 {
        let (batches, waiting): (Vec<Batch>, Vec<Done>) = writes.drain(..).unzip();
        let mut merged = Batch::new();
        batches.into_iter().for_each(|batch| merged.extend(batch));
        // After a failed sync nobody knows what the disk holds, so no later write may succeed.
        if failure.borrow().is_none()
            && !merged.is_empty()
            && let Err(error) = disk.commit(merged).await
        {
            failure.send_replace(Some(error.to_string()));
        }
        for done in waiting {
            done(failure.borrow().clone().map_or(Ok(()), |cause| Err(io::Error::other(cause))));
        }
    }
}
