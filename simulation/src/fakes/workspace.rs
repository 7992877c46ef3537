//! Fake git and commands for a worker. They take time, and at times they fail.

use std::ops::RangeInclusive;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use async_trait::async_trait;
use gateraft_proto::Client;
use gateraft_proto::v1::{Assignment, Failure, Revision, assignment};
use gateraft_statemachine::{AttemptId, Status};
use gateraft_worker::{
    AgentEnd, AgentJob, AgentReporter, AgentRun, Branches, Merge, PushResult, RebaseResult, Shape,
    Workspace,
};
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use super::agent::run_fake_agent;
use super::mistakes;
use super::remote::{PushFate, RemoteError, StalledPush};
use crate::faults::forge_points::ForgePoint;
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

    fn move_base(&mut self, Revision { commit, base_commit, .. }: &Revision) {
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

    async fn make_mistake_by_chance(&self) -> Result<()> {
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

    /// Pushes a commit that exists to the attempt's ref.
    async fn push_as_it_is(&self, commit: String) -> Result<Revision> {
        reach_remote().await?;
        let mut world = world();
        world.push_to_ref(self.attempt_id, self.assignment.attempt_ref.clone(), commit.clone());
        let base_commit = world.remote.parents[&commit].clone();
        Ok(Revision { commit, ..self.revision(0, base_commit) })
    }

    fn is_dev(&self) -> bool {
        matches!(self.assignment.step, Some(assignment::Step::Dev(_)))
    }

    fn is_merge(&self) -> bool {
        matches!(self.assignment.step, Some(assignment::Step::Merge(_)))
    }

    fn tip(&self) -> String {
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

#[async_trait]
impl Branches for SimWorkspace {
    async fn pin(&mut self, branch: &str, _: &[String]) -> Result<Revision> {
        let of_pull_request = world().remote.refs.get(branch).cloned();
        if let Some(commit) = of_pull_request {
            return self.push_as_it_is(commit).await;
        }
        let tip = world().remote.tip();
        let pinned = self.push_commit(0, tip).await?;
        // People submit one of a few changes, so that tasks meet each other's results.
        let mut world = world();
        let patch =
            world.scenario.is_none().then(|| format!("a person's {}", world.between(0..=2)));
        world.remote.patches.extend(patch.map(|patch| (pinned.commit.clone(), patch)));
        Ok(pinned)
    }

    async fn branch_tip(&mut self, branch: &str) -> Result<Option<String>> {
        reach_remote().await?;
        // A landing moves a branch from the head that the forge showed before the confirmation.
        if !self.is_merge() {
            world().observed.confirmed.remove(&self.attempt_id);
        }
        Ok(world().remote.refs.get(branch).cloned())
    }

    async fn move_branch(&mut self, branch: &str, from: Option<&str>, to: &Revision) -> Result<()> {
        let to = &*to.commit;
        world().saw_push(self.attempt_id);
        reach_remote().await?;
        let mut world = world();
        ensure!(world.remote.refs.get(branch).map(String::as_str) == from, "the branch has moved");
        world.remote.refs.insert(branch.into(), to.into());
        world.saw_branch_move(self.attempt_id, branch, to);
        from.iter().for_each(|from| world.saw_commit_replaced(branch, from));
        if self.is_merge() {
            world.reach_forge_point(ForgePoint::BranchMoved);
        }
        // The push can take effect and its answer be lost.
        ensure!(!world.fails_by_chance(0.03), "the remote hung up");
        Ok(())
    }

    async fn wait_for_repo(&mut self) -> bool {
        wait(100..=500).await;
        world().chance(0.5)
    }
}

#[async_trait]
impl Merge for SimWorkspace {
    async fn fetch_base(&mut self, revision: &Revision) -> Result<String> {
        self.make_mistake_by_chance().await?;
        self.fetch(revision).await?;
        world().observed.confirmed.remove(&self.attempt_id);
        Ok(self.tip())
    }

    async fn holds(&mut self, tip: &str, commit: &str) -> Result<bool> {
        Ok(world().remote.base.iter().rev().skip_while(|it| *it != tip).any(|it| it == commit))
    }

    /// Unlike git, it never notices that the base has the change, so a second landing would show.
    async fn rebase(&mut self, revision: &Revision, tip: &str, _: &str) -> Result<RebaseResult> {
        if revision.base_commit != tip && world().fails_by_chance(0.2) {
            return Ok(RebaseResult::Conflict("it fails".into()));
        }
        // A forge runs its checks only for a new commit, so there it matters that git keeps this one.
        if revision.base_commit == tip && world().has_forge() {
            return self.push_as_it_is(revision.commit.clone()).await.map(RebaseResult::Clean);
        }
        let rebased = self.push_commit(0, tip.into()).await?;
        world().remote.note_move(&revision.commit, &rebased, false);
        Ok(RebaseResult::Clean(rebased))
    }

    async fn make_landing(
        &mut self,
        revision: &Revision,
        tip: &str,
        _: &str,
    ) -> Result<Option<Revision>> {
        if revision.base_commit != tip {
            return Ok(None);
        }
        let landing = self.push_commit(1, tip.into()).await?;
        let remote = &mut world().remote;
        remote.trees.insert(landing.commit.clone(), revision.commit.clone());
        remote.note_move(&revision.commit, &landing, false);
        Ok(Some(landing))
    }

    async fn push_landing(&mut self, landing: &Revision) -> Result<PushResult> {
        world().saw_push(self.attempt_id);
        wait(20..=400).await;
        {
            let mut world = world();
            ensure!(!world.fails_by_chance(0.1), "the remote hung up");
            world.end_stalled_push();
            // A remote that refuses a commit refuses it from every attempt.
            let is_refused = world.scenario.is_none() && landing.commit[..10].ends_with('3')
                || world.params.forge.is_some_and(|forge| forge.kind.is_protected());
            // Format 1 watches no such push.
            let may_stall = self.assignment.keeps_work && !world.faults_have_ended;
            let refused = Ok(PushResult::Refused("the branch is protected".into()));
            let stalls_until = match world.remote.next_push.take() {
                _ if is_refused || world.remote.stalled.is_some() => return refused,
                Some(PushFate::Refused) => return refused,
                Some(PushFate::Stalled) => Some(u64::MAX),
                None => (may_stall && world.fails_by_chance(0.12))
                    .then(|| world.now + world.between(1_000..=12_000)),
            };
            if let Some(until) = stalls_until {
                world.remote.stalled = Some(StalledPush { until, landing: landing.clone() });
                bail!("the push has timed out");
            }
            ensure!(world.remote.tip() == landing.base_commit, "the base has moved");
            world.move_base(landing);
        }
        wait(20..=200).await;
        ensure!(!world().fails_by_chance(0.1), "the remote hung up");
        Ok(PushResult::Accepted)
    }

    async fn shape(&mut self, _: &Revision) -> Result<Shape> {
        Ok(Shape::OneCommit)
    }

    async fn make_merge(&mut self, _: &Revision, _: &str) -> Result<Revision> {
        bail!("the simulated base has a straight history")
    }

    async fn remake(&mut self, revision: &Revision, _: &str) -> Result<Revision> {
        let remade = self.push_commit(2, revision.base_commit.clone()).await?;
        world().remote.note_move(&revision.commit, &remade, false);
        Ok(remade)
    }

    async fn have_same_files(&mut self, one: &str, other: &str) -> Result<bool> {
        let remote = &world().remote;
        Ok(remote.tree_of(one) == remote.tree_of(other))
    }
}
