//! How the leader reaches a connected worker, through that worker's session.

use std::time::Duration;

use bytes::Bytes;
use gateraft_proto::v1 as pb;
use gateraft_statemachine::WorkerId;
use tokio::sync::{Notify, mpsc, oneshot};
use tokio::time::timeout;
use tonic::Status;

use crate::replica::CALL_TIMEOUT;

pub(crate) const READS_IN_FLIGHT: usize = 32;

pub(crate) type ReadAnswer = oneshot::Sender<pb::read_reply::Result>;

/// The leader's handle on one worker's session.
pub(crate) struct Link {
    pub worker: WorkerId,
    /// Wakes the session when a step has been assigned to the worker.
    pub assigned: Notify,
    reads: mpsc::Sender<(pb::Read, ReadAnswer)>,
}

impl Link {
    /// Returns the link, and the receiver from which the session takes the jobs to send to its worker.
    pub fn new(worker: WorkerId) -> (Self, mpsc::Receiver<(pb::Read, ReadAnswer)>) {
        let (reads, wanted) = mpsc::channel(READS_IN_FLIGHT);
        (Self { worker, assigned: Notify::new(), reads }, wanted)
    }

    /// Fetches a piece of output from the worker.
    pub async fn read(&self, subject: pb::read::Subject, offset: u64) -> Result<Bytes, Status> {
        self.ask(subject, offset, CALL_TIMEOUT).await
    }

    /// Has the worker do a job that is not a step, such as a poll, and returns its answer.
    pub async fn ask(
        &self,
        subject: pb::read::Subject,
        offset: u64,
        time_limit: Duration,
    ) -> Result<Bytes, Status> {
        let late = || Status::unavailable(format!("worker {} has not answered", self.worker.name));
        let (answer, answered) = oneshot::channel();
        let read = pb::Read { id: 0, offset, subject: Some(subject) };
        self.reads.try_send((read, answer)).map_err(|_| late())?;
        match timeout(time_limit, answered).await {
            Ok(Ok(pb::read_reply::Result::Data(data))) => Ok(data),
            Ok(Ok(pb::read_reply::Result::Error(error))) => {
                Err(Status::failed_precondition(format!("worker {}: {error}", self.worker.name)))
            }
            _ => Err(late()),
        }
    }
}
