//! Has a worker look at the base branch of each project in which tasks wait for a red base, and
//! writes to the log only when one of them can go on.
//!
//! Like a poll of a pull request, a look is safe to repeat or to lose, so it is not a step.

use std::collections::BTreeSet;
use std::convert::Infallible;
use std::time::Duration;

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use gateraft_proto::v1 as pb;
use gateraft_statemachine::{Command, ProjectId};
use tokio::time::{Instant, sleep, sleep_until};
use tonic::Status;

use super::Leader;
use crate::replica::Replica;
use crate::{convert, errors};

const INTERVAL: Duration = Duration::from_secs(1);
/// The pause after a look, as a multiple of the time that it took, so that a distant remote is asked
/// less often.
const PAUSE_PER_WORK: u32 = 20;
const LONGEST_PAUSE: Duration = Duration::from_secs(30);
const TIME_LIMIT: Duration = Duration::from_secs(2 * 60);

pub(super) async fn run(replica: &Replica, leader: &Leader) -> Infallible {
    let (mut watched, mut looks) = (BTreeSet::new(), FuturesUnordered::new());
    let (mut next_tick, mut turn) = (Instant::now() + INTERVAL, 0);
    loop {
        tokio::select! {
            biased;
            Some(project) = looks.next() => drop(watched.remove(&project)),
            () = sleep_until(next_tick) => {
                next_tick = Instant::now() + INTERVAL;
                for id in replica.view().projects_awaiting_base() {
                    if watched.insert(id.clone()) {
                        turn += 1;
                        looks.push(look_and_pause(replica, leader, id.clone(), turn));
                    }
                }
            }
        }
    }
}

async fn look_and_pause(
    replica: &Replica,
    leader: &Leader,
    id: ProjectId,
    turn: usize,
) -> ProjectId {
    let began = Instant::now();
    if let Err(status) = look(replica, leader, &id, turn).await {
        tracing::warn!(project = %id, "cannot see whether the red base has moved: {}", status.message());
    }
    sleep((began.elapsed() * PAUSE_PER_WORK).min(LONGEST_PAUSE)).await;
    id
}

/// Has the worker whose turn it is read the base's tip, and logs that if a task can go on.
async fn look(
    replica: &Replica,
    leader: &Leader,
    id: &ProjectId,
    turn: usize,
) -> Result<(), Status> {
    let state = replica.view();
    let project = state.project(id).map_err(errors::rejected)?;
    let config = project.current();
    let able = leader.workers_with(&state, &state.needs_of_look_at_base(project));
    let Some(link) = leader.link_in_turn(&able, turn) else { return Ok(()) };
    let branch = pb::BaseBranch {
        project: id.to_string(),
        repo: config.repo.clone(),
        base: config.base.to_string(),
    };
    let tip = link.ask(pb::read::Subject::BaseTip(branch), 0, TIME_LIMIT).await?;
    let tip = convert::parse(&String::from_utf8_lossy(&tip))?;
    if replica.view().has_news_of_base(id, &tip, replica.now()) {
        leader.propose(Command::NoteBase { project: id.clone(), tip }).await?.ok();
    }
    Ok(())
}
