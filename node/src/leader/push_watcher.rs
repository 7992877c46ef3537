//! Has a worker look whether each push that was given up has reached its base after all, and writes
//! to the log once the base has left that push's parent.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::time::Duration;

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use gateraft_guards::guard;
use gateraft_proto::v1 as pb;
use gateraft_statemachine::{Command, DoubtfulPush};
use prost::Message;
use tokio::time::{Instant, sleep_until};
use tonic::Status;

use super::Leader;
use crate::errors;
use crate::replica::Replica;

const INTERVAL: Duration = Duration::from_secs(1);
/// The pause between two looks is this share of the time for which the push has been watched.
const PAUSE_PER_AGE: u32 = 10;
const LONGEST_PAUSE: Duration = Duration::from_secs(5 * 60);
const TIME_LIMIT: Duration = Duration::from_secs(10 * 60);
const LOOKS_IN_FLIGHT: usize = 8;

/// The watch on one push.
struct Watch {
    since: Instant,
    /// `None` while a look is under way.
    next_look: Option<Instant>,
    looks: usize,
}

pub(super) async fn run(replica: &Replica, leader: &Leader) -> Infallible {
    let (mut watches, mut looks) = (BTreeMap::<_, Watch>::new(), FuturesUnordered::new());
    let mut next_tick = Instant::now() + INTERVAL;
    loop {
        tokio::select! {
            biased;
            Some(key) = looks.next() => {
                watches.entry(key).and_modify(|watch| {
                    let pause = (watch.since.elapsed() / PAUSE_PER_AGE).min(LONGEST_PAUSE);
                    watch.next_look = Some(Instant::now() + pause);
                });
            }
            () = sleep_until(next_tick) => {
                let (now, mut known) = (Instant::now(), std::mem::take(&mut watches));
                next_tick = now + INTERVAL;
                for push in replica.view().doubtful_pushes().filter(|_| guard!("doubtful-push-is-watched")) {
                    let key = (push.project.clone(), push.commit.clone());
                    let new = Watch { since: now, next_look: Some(now), looks: 0 };
                    let watch = watches.entry(key.clone()).or_insert(known.remove(&key).unwrap_or(new));
                    if watch.next_look.take_if(|at| *at <= now && looks.len() < LOOKS_IN_FLIGHT).is_some() {
                        watch.looks += 1;
                        let look = look(replica, leader, push.clone(), watch.looks);
                        looks.push(async move {
                            if let Err(status) = look.await {
                                tracing::warn!(project = %key.0, "cannot see whether a push has landed: {}", status.message());
                            }
                            key
                        });
                    }
                }
            }
        }
    }
}

/// Has the worker whose turn it is look for the push, and logs the outcome once that is known.
async fn look(
    replica: &Replica,
    leader: &Leader,
    push: DoubtfulPush,
    turn: usize,
) -> Result<(), Status> {
    let DoubtfulPush { project, repo, base, commit, parent, .. } = push;
    let able = {
        let state = replica.view();
        let project = state.project(&project).map_err(errors::rejected)?;
        leader.workers_with(&state, &state.needs_of_look_at_push(project))
    };
    let Some(link) = leader.link_in_turn(&able, turn) else { return Ok(()) };
    let question = pb::DoubtfulPush {
        branch: Some(pb::BaseBranch { project: project.to_string(), repo, base: base.to_string() }),
        commit: commit.to_string(),
        parent: parent.to_string(),
    };
    let answer = link.ask(pb::read::Subject::DoubtfulPush(question), 0, TIME_LIMIT).await?;
    if let Some(has_landed) = pb::PushOutcome::decode(answer).map_err(errors::internal)?.has_landed
    {
        leader.propose(Command::NotePush { project, commit, has_landed }).await?.ok();
    }
    Ok(())
}
