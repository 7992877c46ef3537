//! Packs the commands that wait together into one log entry.

use std::convert::Infallible;

use futures::StreamExt;
use futures::stream::FuturesOrdered;
use gateraft_raft::{Reply, WriteError};
use gateraft_statemachine::{Command, Entry, Outcome};
use tokio::sync::{mpsc, oneshot};
use tokio::time::timeout;
use tonic::Status;

use super::dispatcher::follow_up;
use super::{Leader, foresight};
use crate::errors;
use crate::node::{CALL_TIMEOUT, Node};

const QUEUED_COMMANDS: usize = 16 * 1024;
/// An entry takes no further command once it is this large.
const ENTRY_BYTES: usize = 256 * 1024;
/// With few in flight, entries grow under load in place of the number of syncs.
const ENTRIES_IN_FLIGHT: usize = 4;

type Answer = oneshot::Sender<Result<Outcome, WriteError>>;
type Queued = mpsc::Receiver<(Command, Answer)>;

pub(super) struct Proposer {
    queue: mpsc::Sender<(Command, Answer)>,
    replica: String,
}

impl Proposer {
    /// [`run`] takes the other end.
    pub fn new(node: &Node) -> (Self, Queued) {
        let (queue, queued) = mpsc::channel(QUEUED_COMMANDS);
        (Self { queue, replica: node.group.name().into() }, queued)
    }

    /// Commands reach the log in the order of these calls.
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

/// It proposes only ever in the leader's own term.
pub(super) async fn run(node: &Node, leader: &Leader, mut queued: Queued) -> Infallible {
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
                let version = node.state.borrow().version();
                let mut entry = Entry { version, at: node.now(), commands };
                let ahead = match in_flight.is_empty() {
                    true => foresight::assignments(node, leader, &entry),
                    false => Vec::new(),
                };
                if !ahead.is_empty() {
                    probe!(node, Decided { term: leader.term, commands: ahead.clone() });
                    entry.commands.extend_from_slice(&ahead);
                }
                let applied = node.group.propose(leader.term, entry.encode().into()).await;
                in_flight.push_back(async move {
                    for (command, outcome) in ahead.into_iter().zip(answer_all(answers, applied.await)) {
                        follow_up(leader, &node.meters, command, outcome);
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
        // Nobody waits for this one any more. If it is a rescue, its reason may be long past.
        if !answer.is_closed() {
            bytes += command.encoded_len();
            commands.push(command);
            answers.push(answer);
        }
        next = if bytes < ENTRY_BYTES { queued.try_recv().ok() } else { None };
    }
    (commands, answers)
}

/// Returns the outcomes of the commands that nobody has queued.
fn answer_all(
    answers: Vec<Answer>,
    applied: Result<Reply, WriteError>,
) -> impl Iterator<Item = Outcome> {
    let outcomes = |reply: Reply| reply.downcast::<Vec<Outcome>>().expect("the store replies so");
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
