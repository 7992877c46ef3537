//! Has workers poll each project's forge, and writes to the log only when something has changed there.
//!
//! Like a sweep of git refs, a poll is safe to repeat or to lose, so it is not a step and takes no slot.

mod issues;
mod pull_requests;
mod visits;

use std::collections::BTreeSet;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use gateraft_proto::v1 as pb;
use gateraft_statemachine::{Abilities, ForgeConfig, Project, ProjectId, State, TaskKey};
use prost::Message;
use tokio::sync::Semaphore;
use tokio::time::{Instant, sleep, sleep_until};
use tonic::Status;

use super::{Leader, Link};
use crate::convert;
use crate::replica::Replica;

const TICK: Duration = Duration::from_secs(1);
const POLLS_IN_FLIGHT: usize = 8;
const TIME_LIMIT: Duration = Duration::from_secs(5 * 60);

/// What a poll was about, for the list of those that have failed.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Polled {
    PullRequest(TaskKey),
    Issue(TaskKey),
    /// The issues that have no task yet.
    Intake(ProjectId),
}

/// The two things of a project that are polled, each in rounds of its own.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Topic {
    PullRequests,
    Issues,
}

struct Poller<'a> {
    replica: &'a Replica,
    leader: &'a Leader,
    room: Semaphore,
}

/// Why a poll has no answer.
enum Unanswered {
    /// Every worker would meet this limit.
    RateLimited(String),
    Failed(Status),
}

impl From<Status> for Unanswered {
    fn from(status: Status) -> Self {
        Self::Failed(status)
    }
}

pub(super) async fn run(replica: &Replica, leader: &Leader) -> Infallible {
    let poller = &Poller { replica, leader, room: Semaphore::new(POLLS_IN_FLIGHT) };
    let (mut followed, mut rounds) = (BTreeSet::new(), FuturesUnordered::new());
    let mut next_tick = Instant::now() + TICK;
    loop {
        tokio::select! {
            biased;
            Some(ended) = rounds.next() => drop(followed.remove(&ended)),
            () = sleep_until(next_tick) => {
                next_tick = Instant::now() + TICK;
                let state = replica.state.borrow();
                leader.poll_problems().retain(|polled, _| match polled {
                    Polled::PullRequest(task) => state.is_watched(task),
                    Polled::Issue(TaskKey { project, .. }) | Polled::Intake(project) => {
                        followed.contains(&(project.clone(), Topic::Issues))
                    }
                });
                for (turn, (id, _)) in state.projects().enumerate() {
                    for topic in [Topic::PullRequests, Topic::Issues] {
                        let round = (id.clone(), topic);
                        if !followed.contains(&round) && has_work(&state, id, topic) {
                            followed.insert(round.clone());
                            rounds.push(poller.follow(round, turn));
                        }
                    }
                }
            }
        }
    }
}

fn has_work(state: &State, id: &ProjectId, topic: Topic) -> bool {
    match topic {
        Topic::PullRequests => state.watched(id).next().is_some(),
        Topic::Issues => {
            state.unsettled_issues(id).next().is_some() || issues::intake_of(state, id).is_some()
        }
    }
}

/// A forge's `poll_interval`.
fn interval_of(forge: Option<&ForgeConfig>) -> Duration {
    let settings = forge.and_then(|forge| convert::forge(forge).ok());
    settings.map_or(TICK, |settings| Duration::from_millis(settings.poll_interval_ms()))
}

impl Poller<'_> {
    /// Polls until there is nothing left to poll, one call at a time as GitHub asks. `turn` picks the
    /// worker, which stays the same while it succeeds, since it has the forge's answers cached.
    async fn follow(&self, round: (ProjectId, Topic), mut turn: usize) -> (ProjectId, Topic) {
        let ((project, topic), mut visits) = (&round, visits::Visits::new());
        while has_work(&self.replica.state.borrow(), project, *topic) {
            let began = Instant::now();
            let is_whole = match topic {
                Topic::PullRequests => self.poll_pull_requests(project, &mut turn).await,
                Topic::Issues => self.poll_issues(project, &mut visits, &mut turn).await,
            };
            let interval = || if is_whole { self.interval(project) } else { TICK };
            // Wait in short sleeps, so that a change of the interval takes effect at once.
            while let Some(left) = interval().checked_sub(began.elapsed()) {
                sleep(left.clamp(Duration::from_millis(1), TICK)).await;
            }
        }
        round
    }

    /// The interval of the project's newest config that has a forge.
    fn interval(&self, project: &ProjectId) -> Duration {
        let state = self.replica.state.borrow();
        let configs = state.project(project).into_iter().flat_map(Project::configs);
        interval_of(configs.filter_map(|config| config.forge.as_ref()).last())
    }

    /// Whether the project is not polled now, or is removed. A poll also writes to the forge, which a restored (so
    /// paused) cluster or a deposed leader must not.
    fn is_held(&self, state: &State, project: &ProjectId) -> bool {
        state.is_paused()
            || state.project(project).ok().is_none_or(Project::is_paused)
            || !self.replica.group.has_quorum(self.leader.term)
    }

    fn link(&self, needs: &Abilities, turn: usize) -> Option<Arc<Link>> {
        let able = self.leader.workers_with(&self.replica.state.borrow(), needs);
        self.leader.link_in_turn(&able, turn)
    }

    /// Has a worker do a poll, and returns its answer.
    async fn ask<M: Message + Default>(
        &self,
        needs: &Abilities,
        turn: usize,
        subject: pb::read::Subject,
    ) -> Result<M, Status> {
        let _room = self.room.acquire().await;
        let nobody = || Status::unavailable("no worker that may talk to the forge is connected");
        let link = self.link(needs, turn).ok_or_else(nobody)?;
        M::decode(link.ask(subject, 0, TIME_LIMIT).await?).map_err(crate::errors::internal)
    }

    /// Notes how a poll has ended, and returns its answer. After a failure, another worker has the turn.
    fn note<T>(&self, polled: Polled, end: Result<T, Unanswered>, turn: &mut usize) -> Option<T> {
        let mut problems = self.leader.poll_problems();
        let problem = match end {
            Ok(answer) => {
                problems.remove(&polled);
                return Some(answer);
            }
            Err(Unanswered::RateLimited(reason)) => reason,
            Err(Unanswered::Failed(status)) => {
                *turn += 1;
                status.message().into()
            }
        };
        if problems.insert(polled.clone(), problem.clone()).is_none() {
            match polled {
                Polled::PullRequest(task) => {
                    tracing::warn!(%task, "cannot poll the pull request: {problem}")
                }
                Polled::Issue(task) => tracing::warn!(%task, "cannot poll the issue: {problem}"),
                Polled::Intake(project) => {
                    tracing::warn!(%project, "cannot look for labelled issues: {problem}")
                }
            }
        }
        None
    }
}
