//! Has workers poll the pull requests of tasks, and writes to the log only when one has changed.
//!
//! Like a sweep of git refs, a poll is safe to repeat or to lose, so it is not a step and takes no slot.

use std::collections::BTreeSet;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use gateraft_proto::v1 as pb;
use gateraft_statemachine::{Command, Project, ProjectId, State, Task, TaskKey};
use prost::Message;
use tokio::sync::Semaphore;
use tokio::time::{Instant, sleep, sleep_until};
use tonic::Status;

use super::{Leader, Link};
use crate::convert;
use crate::replica::Replica;

const TICK: Duration = Duration::from_secs(1);
/// The most polls that one project makes in each poll interval. At the default interval that is 3,600 an
/// hour, within the 5,000 calls that GitHub allows even if each poll's first call finds a change.
const POLLS_PER_INTERVAL: u32 = 30;
const POLLS_IN_FLIGHT: usize = 8;
const TIME_LIMIT: Duration = Duration::from_secs(5 * 60);

struct Poller<'a> {
    replica: &'a Replica,
    leader: &'a Leader,
    room: Semaphore,
}

pub(super) async fn run(replica: &Replica, leader: &Leader) -> Infallible {
    let poller = Poller { replica, leader, room: Semaphore::new(POLLS_IN_FLIGHT) };
    let (mut followed, mut rounds) = (BTreeSet::new(), FuturesUnordered::new());
    let mut next_tick = Instant::now() + TICK;
    loop {
        tokio::select! {
            biased;
            Some(project) = rounds.next() => drop(followed.remove(&project)),
            () = sleep_until(next_tick) => {
                next_tick = Instant::now() + TICK;
                let state = replica.state.borrow();
                leader.poll_problems().retain(|task, _| state.is_watched(task));
                for (turn, (id, _)) in state.projects().enumerate() {
                    if state.watched(id).next().is_some() && followed.insert(id.clone()) {
                        rounds.push(poller.follow(id.clone(), turn));
                    }
                }
            }
        }
    }
}

impl Poller<'_> {
    /// Polls a project's pull requests until it has none, one at a time as GitHub asks. `turn` picks the
    /// worker, which stays the same while it succeeds, since it has GitHub's answers cached.
    async fn follow(&self, project: ProjectId, mut turn: usize) -> ProjectId {
        loop {
            let began = Instant::now();
            let watched =
                |state: &State| state.watched(&project).map(|(key, _)| key.clone()).collect();
            let keys: Vec<TaskKey> = watched(&self.replica.state.borrow());
            let Some(last) = keys.last() else { return project };
            for key in &keys {
                if self.poll(key, &mut turn).await {
                    sleep(self.interval(key) / POLLS_PER_INTERVAL).await;
                }
            }
            // Wait in short sleeps, so that a change of the interval takes effect at once.
            while let Some(left) = self.interval(last).checked_sub(began.elapsed()) {
                sleep(left.clamp(Duration::from_millis(1), TICK)).await;
            }
        }
    }

    fn interval(&self, key: &TaskKey) -> Duration {
        let state = self.replica.state.borrow();
        let current = state.project(&key.project).ok().and_then(|p| p.current().github.as_ref());
        let own = || state.github_of(&*state.task(key).ok()?);
        let github = current.or_else(own).and_then(|github| convert::github(github).ok());
        github.map_or(TICK, |github| Duration::from_millis(github.poll_interval_ms()))
    }

    /// Polls one task's pull request and notes any problem. Returns whether there was anything to poll.
    async fn poll(&self, key: &TaskKey, turn: &mut usize) -> bool {
        let _room = self.room.acquire().await;
        let Some((task, order, link)) = self.prepare(key, *turn) else { return false };
        let problem = match link {
            None => Some("no worker that may talk to GitHub is connected".into()),
            Some(link) => self.look(&task, order, &link).await.unwrap_or_else(|status| {
                *turn += 1;
                Some(status.message().into())
            }),
        };
        let mut problems = self.leader.poll_problems();
        match problem {
            None => drop(problems.remove(key)),
            Some(problem) => {
                if problems.insert(key.clone(), problem.clone()).is_none() {
                    tracing::warn!(task = %key, "cannot poll the pull request: {problem}");
                }
            }
        }
        true
    }

    fn prepare(
        &self,
        key: &TaskKey,
        turn: usize,
    ) -> Option<(Arc<Task>, pb::PullRequestOrder, Option<Arc<Link>>)> {
        let state = self.replica.view();
        // A poll also writes to GitHub, which a restored (so paused) cluster or a deposed leader must not.
        let is_held = state.is_paused()
            || state.project(&key.project).is_ok_and(Project::is_paused)
            || !self.replica.group.has_quorum(self.leader.term);
        let task = state.task(key).ok().filter(|task| task.can_be_polled() && !is_held)?;
        let able = self.leader.workers_with(&state, &state.needs_of_poll(&task));
        let link =
            turn.checked_rem(able.len()).and_then(|index| self.leader.link(&able[index].name));
        Some((task.clone(), convert::pull_request_order(&state, &task).ok()?, link))
    }

    /// Has a worker read the pull request, and proposes any change that it saw. If GitHub's rate limit was
    /// hit, it returns the reason. That is not an error, since another worker would hit the limit too.
    async fn look(
        &self,
        task: &Task,
        order: pb::PullRequestOrder,
        link: &Link,
    ) -> Result<Option<String>, Status> {
        let data = link.ask(pb::read::Subject::Poll(order.into()), 0, TIME_LIMIT).await?;
        let result = pb::PollResult::decode(data).map_err(crate::errors::internal)?;
        let observed = match result.result {
            Some(pb::poll_result::Result::RateLimited(reason)) => return Ok(Some(reason)),
            Some(pb::poll_result::Result::Sighting(seen)) => {
                Some(convert::observed_pull_request(Some(seen))?)
            }
            None => None,
        };
        let as_of = task.last_event_number();
        let now = self.replica.state.borrow().task(&task.key);
        if now.is_ok_and(|now| now.observed_change(as_of, observed.as_ref()).is_some()) {
            let (task, observed) = (task.key.clone(), observed.map(Arc::new));
            let command = Command::NotePullRequest { task, as_of, observed };
            // A rejection means that the task has moved on, and the next poll will look again.
            self.leader.propose(command).await?.ok();
        }
        Ok(None)
    }
}
