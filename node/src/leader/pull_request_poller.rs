//! Has workers look at the pull requests of tasks, and puts only news in the log.
//!
//! Like a sweep, a poll is safe to repeat or to lose, so it is no step and takes no slot.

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
use crate::node::Node;

const TICK: Duration = Duration::from_secs(1);
/// For each project. At the default interval that is 3,600 an hour, of the 5,000 calls that GitHub
/// allows, even if the first call of each finds a change.
const POLLS_PER_INTERVAL: u32 = 30;
const POLLS_IN_FLIGHT: usize = 8;
const TIME_LIMIT: Duration = Duration::from_secs(5 * 60);

struct Poller<'a> {
    node: &'a Node,
    leader: &'a Leader,
    room: Semaphore,
}

pub(super) async fn run(node: &Node, leader: &Leader) -> Infallible {
    let poller = Poller { node, leader, room: Semaphore::new(POLLS_IN_FLIGHT) };
    let (mut followed, mut rounds) = (BTreeSet::new(), FuturesUnordered::new());
    let mut next_tick = Instant::now() + TICK;
    loop {
        tokio::select! {
            biased;
            Some(project) = rounds.next() => drop(followed.remove(&project)),
            () = sleep_until(next_tick) => {
                next_tick = Instant::now() + TICK;
                let state = node.state.borrow();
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
    /// Polls one pull request at a time, as GitHub asks, until the project has none. `turn` picks
    /// the worker, which stays the same while it succeeds, since it has the cache.
    async fn follow(&self, project: ProjectId, mut turn: usize) -> ProjectId {
        loop {
            let began = Instant::now();
            let watched =
                |state: &State| state.watched(&project).map(|(key, _)| key.clone()).collect();
            let keys: Vec<TaskKey> = watched(&self.node.state.borrow());
            let Some(last) = keys.last() else { return project };
            for key in &keys {
                if self.poll(key, &mut turn).await {
                    sleep(self.interval(key) / POLLS_PER_INTERVAL).await;
                }
            }
            // In short sleeps, so that a new interval counts at once.
            while let Some(left) = self.interval(last).checked_sub(began.elapsed()) {
                sleep(left.clamp(Duration::from_millis(1), TICK)).await;
            }
        }
    }

    fn interval(&self, key: &TaskKey) -> Duration {
        let state = self.node.state.borrow();
        let current = state.project(&key.project).ok().and_then(|p| p.current().github.as_ref());
        let own = || Some(state.github_of(&*state.task(key).ok()?)?.poll_interval_ms);
        current
            .map(|github| github.poll_interval_ms)
            .or_else(own)
            .map_or(TICK, Duration::from_millis)
    }

    /// Returns whether there was anything to poll.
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
        let state = self.node.view();
        // A poll writes to GitHub, which a restored cluster or a deposed leader must not.
        let is_held = state.is_paused()
            || state.project(&key.project).is_ok_and(Project::is_paused)
            || !self.node.group.has_quorum(self.leader.term);
        let task = state.task(key).ok().filter(|task| task.can_be_polled() && !is_held)?;
        let present = &state.project(&key.project).ok()?.current().labels;
        let able = self.leader.workers_with(&state, &(&state.labels_for_remote(&task) | present));
        let link =
            turn.checked_rem(able.len()).and_then(|index| self.leader.link(&able[index].name));
        Some((task.clone(), convert::pull_request_order(&state, &task)?, link))
    }

    /// The answer is a rate limit's reason, if there is one. Another worker would meet that too.
    async fn look(
        &self,
        task: &Task,
        order: pb::PullRequestOrder,
        link: &Link,
    ) -> Result<Option<String>, Status> {
        let data = link.ask(pb::read::Subject::Poll(order.into()), 0, TIME_LIMIT).await?;
        let result = pb::PollResult::decode(data).map_err(crate::errors::internal)?;
        let sighting = match result.result {
            Some(pb::poll_result::Result::RateLimited(reason)) => return Ok(Some(reason)),
            Some(pb::poll_result::Result::Sighting(seen)) => Some(convert::sighting(Some(seen))?),
            None => None,
        };
        let as_of = task.last_event_number();
        let now = self.node.state.borrow().task(&task.key);
        if now.is_ok_and(|now| now.news(as_of, sighting.as_ref()).is_some()) {
            let (task, sighting) = (task.key.clone(), sighting.map(Arc::new));
            let command = Command::NoteSighting { task, as_of, sighting };
            command.validate().map_err(crate::errors::invalid)?;
            // If it is refused, the task has moved on, and the next poll judges afresh.
            self.leader.propose(command).await?.ok();
        }
        Ok(None)
    }
}
