//! Fake git and commands for a worker. They take time, and at times they fail.

use std::ops::RangeInclusive;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use async_trait::async_trait;
use gateraft_proto::Client;
use gateraft_proto::v1::{Assignment, Failure, Revision, assignment};
use gateraft_statemachine::{AttemptId, Status};
use gateraft_worker::{AgentEnd, AgentJob, AgentReporter, AgentRun, Workspace};
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use super::agent::run_fake_agent;
use super::mistakes;
use super::remote::RemoteError;
use crate::scenarios::{BLOCKER_PROJECT, Subject};
use crate::world::{World, world};

pub(super) struct SimWorkspace {
    pub attempt_id: AttemptId,
    pub assignment: Assignment,
    pub stop: CancellationToken,
    client: Client,
    pub commit: String,
    pub base_commit: String,
    pub stack_top: Option<String>,
    /// How often its agents have asked for a permission.
    pub requests: u32,
    pub rate_limits: u32,
    /// Whether the agent's last work holds a secret, and how often its work has.
    pub holds_secret: bool,
    pub secrets_found: u32,
}

impl World {
    pub(super) fn push_to_ref(&mut self, attempt_id: AttemptId, git_ref: String, commit: String) {
        if self.history.state().running(attempt_id).is_none() {
            self.remote.late_refs.insert(git_ref.clone());
        }
        self.remote.refs.insert(git_ref, commit);
    }

    /// Lets a push that has stalled get through, once its time has come, a task in doubt has been
    /// cancelled, or the faults have ended.
    pub fn end_stalled_push(&mut self) {
        let state = self.history.state();
        let in_doubt = state.doubtful_pushes().flat_map(|push| &push.changes);
        let is_cancelled = |key| state.task(key).is_ok_and(|it| it.status() == Status::Cancelled);
        // With a forge it takes its time, so that the polls can come first.
        let is_late = in_doubt.map(|(key, _)| key).any(is_cancelled) && !self.has_forge()
            || self.faults_have_ended && self.scenario.is_none();
        let now = self.now;
        if let Some(push) = self.remote.stalled.take_if(|push| push.until <= now || is_late)
            && self.remote.tip() == push.landing.base_commit
        {
            self.coverage.count("late push: it reached the base");
            self.move_base(&push.landing);
        }
    }

    pub(super) fn move_base(&mut self, Revision { commit, base_commit, .. }: &Revision) {
        let commits = self.remote.commits_on(base_commit, commit);
        self.saw_base_move(&commits);
        self.remote.base.extend(commits);
    }

    fn is_remote_away(&self) -> bool {
        self.now < self.remote.away_until
    }

    /// Whether a command or git goes wrong by itself. In a scenario, none does.
    pub(super) fn fails_by_chance(&mut self, probability: f64) -> bool {
        self.scenario.is_none() && self.chance(probability)
    }
}

pub(super) async fn wait(milliseconds: RangeInclusive<u64>) {
    let time = world().between(milliseconds);
    sleep(Duration::from_millis(time)).await;
}

pub(super) async fn reach_remote() -> Result<()> {
    wait(2..=60).await;
    world().end_stalled_push();
    ensure!(!world().is_remote_away(), RemoteError::Away);
    ensure!(!world().fails_by_chance(0.01), "the remote hung up");
    Ok(())
}

impl SimWorkspace {
    pub(super) fn new(
        attempt_id: AttemptId,
        assignment: Assignment,
        stop: CancellationToken,
        client: Client,
    ) -> Self {
        let (commit, base_commit) = (String::new(), String::new());
        Self {
            attempt_id,
            assignment,
            stop,
            client,
            commit,
            base_commit,
            stack_top: None,
            requests: 0,
            rate_limits: 0,
            holds_secret: false,
            secrets_found: 0,
        }
    }

    pub(super) async fn make_mistake_by_chance(&self) -> Result<()> {
        let mistake = mistakes::make_by_chance(&self.client, self.attempt_id, &self.assignment);
        self.stop.run_until_cancelled(mistake).await.context("stopped")?
    }

    /// Runs a command. Most are short, and some outlast several leases.
    pub(super) async fn run_command(&self) -> Result<()> {
        let time = {
            let mut world = world();
            let is_blocker =
                self.assignment.task.as_ref().is_some_and(|task| task.project == BLOCKER_PROJECT);
            let lease = world.params.lease;
            if world.scenario.is_none() && world.faults_have_ended {
                // With no fault left to meet, a longer one would only cost time.
                20..=250
            } else if matches!(
                world.scenario.as_ref().map(|it| it.subject),
                Some(Subject::Forge(..))
            ) && self.is_dev()
            {
                // A poll then sees each task at work.
                1_500..=1_500
            } else if world.has_forge() && world.fails_by_chance(0.7) {
                // A task has further to go here, and must get there while the faults last.
                20..=200
            } else if is_blocker || world.fails_by_chance(0.06) {
                lease..=lease * 3
            } else {
                100..=900
            }
        };
        let run = async {
            wait(time).await;
            while self.is_qa() && world().holds_qa {
                wait(100..=100).await;
            }
        };
        let ran = self.stop.run_until_cancelled(run).await;
        ran.or_else(|| {
            world().saw_command_stopped(self.attempt_id);
            None
        })
        .context("stopped")
    }

    fn is_qa(&self) -> bool {
        let Some(assignment::Step::Gate(step)) = &self.assignment.step else { return false };
        step.gate.as_ref().is_some_and(|gate| gate.name == "qa")
    }

    /// A commit of this attempt. `number` tells an attempt's commits apart.
    pub(super) fn revision(&self, number: usize, base_commit: String) -> Revision {
        let commit = format!("{:010}{number:030}", self.attempt_id.sequence);
        Revision {
            commit,
            base_commit,
            git_ref: self.assignment.attempt_ref.clone(),
            earlier_repo: None,
        }
    }

    /// Makes a commit and pushes it to the attempt's ref.
    pub(super) async fn push_commit(&self, number: usize, base_commit: String) -> Result<Revision> {
        reach_remote().await?;
        let revision = self.revision(number, base_commit);
        let Revision { commit, base_commit, git_ref, .. } = revision.clone();
        let mut world = world();
        world.push_to_ref(self.attempt_id, git_ref, commit.clone());
        world.remote.parents.insert(commit, base_commit);
        Ok(revision)
    }

    fn is_dev(&self) -> bool {
        matches!(self.assignment.step, Some(assignment::Step::Dev(_)))
    }

    pub(super) fn tip(&self) -> String {
        self.stack_top.clone().unwrap_or_else(|| world().remote.tip())
    }

    /// Fetches a revision. Its ref may be gone only if this attempt has lost its step, or if it is
    /// a branch of the forge's queue.
    pub(super) async fn fetch(&self, Revision { commit, git_ref, .. }: &Revision) -> Result<()> {
        reach_remote().await?;
        let mut world = world();
        let tip = world.remote.refs.get(git_ref);
        let is_there = tip.is_some_and(|tip| world.remote.history(tip).any(|it| it == commit));
        let is_ours = !git_ref.starts_with("refs/heads/gh-readonly-queue/");
        if !is_there && is_ours && world.history.state().running(self.attempt_id).is_some() {
            world.fail(format!("the remote does not hold {commit} at {git_ref}"));
        }
        is_there.then_some(()).context("no such ref")
    }
}

#[async_trait]
impl Workspace for SimWorkspace {
    async fn check_out(&mut self, revision: Option<&Revision>) -> Result<()> {
        self.make_mistake_by_chance().await?;
        let Some(revision) = revision else {
            reach_remote().await?;
            self.base_commit = self.tip();
            return Ok(());
        };
        (self.commit, self.base_commit) = (revision.commit.clone(), revision.base_commit.clone());
        self.fetch(revision).await
    }

    async fn run_agent(&mut self, job: AgentJob<'_>, reporter: &dyn AgentReporter) -> AgentRun {
        let cost_is_known = !world().fails_by_chance(0.1);
        let spent_before = reporter.spent();
        let end = run_fake_agent(self, job, reporter, cost_is_known).await;
        if !cost_is_known {
            world().saw_run_of_unknown_cost(self.attempt_id, spent_before);
        }
        AgentRun {
            end: end.unwrap_or_else(|error| AgentEnd::Crashed(error.to_string())),
            cost_is_known,
        }
    }

    async fn classify(&mut self, error: &anyhow::Error) -> Failure {
        match error.downcast_ref() {
            Some(RemoteError::Away) => Failure::RemoteOutage,
            Some(RemoteError::Refuses) => Failure::PushRefused,
            None => Failure::Infra,
        }
    }

    fn mask(&self, text: &str) -> String {
        text.into()
    }

    fn note(&mut self, line: &str) {
        world().saw_step_end(self.attempt_id, line);
    }

    async fn close(self: Box<Self>) {}
}
