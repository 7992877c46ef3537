//! Puts commands in the Raft log. Commands that wait at the same time share one log entry.

use std::convert::Infallible;

use futures::StreamExt;
use futures::stream::FuturesOrdered;
use gateraft_guards::planted;
use gateraft_raft::{Reply, WriteError};
use gateraft_statemachine::{Command, Outcome};
use tokio::sync::{mpsc, oneshot};
use tokio::time::timeout;
use tonic::Status;

use super::dispatcher::follow_up;
use super::{Leader, assign_ahead};
use crate::errors;
use crate::replica::{CALL_TIMEOUT, Replica};

const QUEUED_COMMANDS: usize = 16 * 1024;
/// The size at which an entry takes no further command.
const ENTRY_BYTES: usize = 256 * 1024;
/// The most entries that are proposed and not yet applied. It is small, so that load makes entries
/// larger and does not add disk syncs.
const ENTRIES_IN_FLIGHT: usize = 4;

type Answer = oneshot::Sender<Result<Outcome, WriteError>>;
type Queued = mpsc::Receiver<(Command, Answer)>;

pub(super) struct Proposer {
    queue: mpsc::Sender<(Command, Answer)>,
    replica: String,
}

impl Proposer {
    /// Returns the proposer, and the receiving end of its queue, which [`run`] takes.
    pub fn new(replica: &Replica) -> (Self, Queued) {
        let (queue, queued) = mpsc::channel(QUEUED_COMMANDS);
        (Self { queue, replica: replica.group.name().into() }, queued)
    }

    /// Queues a command, and returns the future of its outcome. Commands reach the log in the order
    /// of these calls.
    pub fn queue(
        &self,
        command: Command,
    ) -> Result<impl Future<Output = Result<Outcome, Status>>, Status> {
        let (answer, answered) = oneshot::channel();
        self.queue.try_send((command, answer)).map_err(|error| match error {
            mpsc::error::TrySendError::Full(_) => {
                errors::not_applied(format!("the leader {} is overloaded", self.replica))
            }
            mpsc::error::TrySendError::Closed(_) => errors::no_quorum(&self.replica),
        })?;
        let answered = timeout(CALL_TIMEOUT, answered);
        Ok(async move {
            match answered.await {
                Ok(Ok(Ok(outcome))) => Ok(outcome),
                Ok(Ok(Err(WriteError::NotLeader))) => Err(errors::no_quorum(&self.replica)),
                _ => Err(errors::outcome_unknown(&self.replica)),
            }
        })
    }
}

/// Proposes the queued commands and sends back their outcomes. It proposes only in the leader's own term.
pub(super) async fn run(replica: &Replica, leader: &Leader, mut queued: Queued) -> Infallible {
    let mut in_flight = FuturesOrdered::new();
    loop {
        tokio::select! {
            biased;
            Some(()) = in_flight.next() => {}
            Some(first) = queued.recv(), if in_flight.len() < ENTRIES_IN_FLIGHT => {
                let (commands, answers) = fill_entry(first, &mut queued);
                if commands.is_empty() {
                    continue;
                }
                let mut entry = replica.state.borrow().entry(replica.now(), commands);
                let ahead = match in_flight.is_empty() {
                    true => assign_ahead::assignments(replica, leader, &entry),
                    false => Vec::new(),
                };
                if !ahead.is_empty() {
                    probe!(replica, Decided { term: leader.term, commands: ahead.clone() });
                    entry.commands.extend_from_slice(&ahead);
                }
                let applied = replica.group.propose(leader.term, entry.encode().into()).await;
                in_flight.push_back(async move {
                    for (command, outcome) in ahead.into_iter().zip(answer_all(answers, applied.await)) {
                        follow_up(leader, &replica.counters, command, outcome);
                    }
                });
            }
            else => std::future::pending().await,
        }
    }
}

fn fill_entry(first: (Command, Answer), queued: &mut Queued) -> (Vec<Command>, Vec<Answer>) {
    let (mut commands, mut answers, mut bytes) = (Vec::new(), Vec::new(), 0);
    let mut next = Some(first);
    while let Some((command, answer)) = next {
        // Skip a command that nobody waits for any more. If it is a rescue, it may be long out of date.
        if !answer.is_closed() || planted!("stale-command-is-dropped") {
            bytes += command.encoded_len();
            commands.push(command);
            answers.push(answer);
        }
        next = if bytes < ENTRY_BYTES { queued.try_recv().ok() } else { None };
    }
    (commands, answers)
}

/// Sends each queued command's outcome to its caller. Returns the remaining outcomes, which are
/// those of the assignments that `assign_ahead` added to the entry.
fn answer_all(
    answers: Vec<Answer>,
    applied: Result<Reply, WriteError>,
) -> impl Iterator<Item = Outcome> {
    let outcomes =
        |reply: Reply| reply.downcast::<Vec<Outcome>>().expect("the state machine replies so");
    let mut outcomes = applied.map(|reply| outcomes(reply).into_iter());
    for answer in answers {
        let outcome = match &mut outcomes {
            Ok(outcomes) => outcomes.next().ok_or(WriteError::Unknown),
            Err(error) => Err(*error),
        };
        answer.send(outcome).ok();
    }
    outcomes.unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_command_whose_caller_has_given_up_is_left_out() {
        let (queue, mut queued) = mpsc::channel(1);
        let abandoned = oneshot::channel().0;
        let (awaited, _waiting) = oneshot::channel();
        queue.try_send((Command::Expire, awaited)).ok();

        let (commands, _) = fill_entry((Command::Tick, abandoned), &mut queued);

        assert_eq!(commands, [Command::Expire]);
    }
}
