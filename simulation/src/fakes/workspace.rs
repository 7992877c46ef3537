//! git and commands for a worker. They take time, and at times they fail.

use std::ops::RangeInclusive;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use async_trait::async_trait;
use bytes::Bytes;
use gateraft_proto::v1::{
    self, Assignment, Check, DevStep, DiffSubject, Finding, RecordSpendRequest, Revision,
};
use gateraft_statemachine::{Incarnation, Token};
use gateraft_worker::{AgentEnd, AgentRun, Bench, Host, Job, Liaison, Push, Rebase, Work};
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use crate::scenarios::{BLOCKER_PROJECT, Next};
use crate::workload::attempt_ref;
use crate::world::{World, world};

pub(super) struct SimHost;

fn token_in(token: v1::Token) -> Token {
    Token { cluster: Incarnation(token.cluster), sequence: token.sequence }
}

#[async_trait]
impl Host for SimHost {
    async fn open(
        &self,
        assignment: &Assignment,
        stop: CancellationToken,
    ) -> Result<Box<dyn Bench>> {
        let token = token_in(assignment.token.context("the assignment has no token")?);
        world().saw_step_start(token, assignment);
        Ok(Box::new(SimBench {
            token,
            assignment: assignment.clone(),
            stop,
            commit: String::new(),
            base_commit: String::new(),
            requests: 0,
            rate_limits: 0,
        }))
    }

    fn unreported_spend(&self) -> Vec<RecordSpendRequest> {
        let world = world();
        let unended = world
            .sightings
            .costs
            .iter()
            .filter(|(token, _)| !world.sightings.ended.contains(token));
        let report = |(token, &total_micros): (&Token, &u64)| {
            let attempt = world
                .history
                .attempts
                .get(token)
                .filter(|a| a.worker.name.as_str() == world.current)?;
            let attempt = attempt_ref(&attempt.task, *token);
            Some(RecordSpendRequest { attempt, total_micros, partial: true })
        };
        unended.filter_map(report).collect()
    }

    fn forget_spend(&self, token: v1::Token) {
        world().sightings.ended.insert(token_in(token));
    }

    async fn read_log(&self, _: v1::Token, _: u64) -> Result<Bytes> {
        bail!("simulated commands have no output")
    }

    async fn read_diff(&self, subject: DiffSubject, _: u64) -> Result<Bytes> {
        world().saw_source_use(&subject.project, "a diff");
        bail!("simulated commits have no content")
    }

    async fn list_refs(&self, project: &str, _: &str, pattern: &str) -> Result<Vec<String>> {
        world().saw_source_use(project, "a sweep");
        pass(2..=60).await;
        let mut world = world();
        ensure!(world.faults_have_ended || !world.goes_wrong(0.05), "the remote hung up");
        let fits = |name: &&String| {
            pattern.strip_suffix('*').map_or(*name == pattern, |start| name.starts_with(start))
        };
        Ok(world.remote.refs.keys().filter(fits).cloned().collect())
    }

    async fn delete_refs(&self, _: &str, _: &str, refs: &[String]) -> Result<()> {
        pass(2..=60).await;
        let mut world = world();
        for name in refs {
            world.saw_ref_deleted(name);
            world.remote.refs.remove(name);
        }
        Ok(())
    }
}

pub(super) struct SimBench {
    pub token: Token,
    assignment: Assignment,
    pub stop: CancellationToken,
    commit: String,
    base_commit: String,
    /// How often its agents have asked for a permission.
    pub requests: u32,
    pub rate_limits: u32,
}

impl World {
    /// Whether a command or git goes wrong by itself. In a scenario, none does.
    pub(super) fn goes_wrong(&mut self, probability: f64) -> bool {
        self.scenario.is_none() && self.chance(probability)
    }
}

async fn pass(milliseconds: RangeInclusive<u64>) {
    let time = world().between(milliseconds);
    sleep(Duration::from_millis(time)).await;
}

async fn reach_remote() -> Result<()> {
    pass(2..=60).await;
    ensure!(!world().goes_wrong(0.01), "the remote hung up");
    Ok(())
}

impl SimBench {
    /// Most commands are short, and some outlast several leases.
    pub(super) async fn run_command(&self) -> Result<()> {
        let time = {
            let mut world = world();
            let is_blocker =
                self.assignment.task.as_ref().is_some_and(|task| task.project == BLOCKER_PROJECT);
            let lease = world.setup.lease;
            if is_blocker || world.goes_wrong(0.06) { lease..=lease * 3 } else { 100..=900 }
        };
        let ran = self.stop.run_until_cancelled(pass(time)).await;
        ran.or_else(|| {
            world().saw_command_stopped(self.token);
            None
        })
        .context("stopped")
    }

    /// What a check or a reviewer makes of the commit.
    pub(super) fn passes(&self, gate: &str) -> Result<bool> {
        let mut world = world();
        // A broken tool stays broken for a commit, so that some tasks use up their tries.
        let is_broken = world.scenario.is_none() && self.commit[..10].ends_with("17");
        ensure!(!is_broken && !world.goes_wrong(0.03), "the tool crashed");
        let fails = match world.scenario.as_ref().map(|scenario| scenario.next) {
            Some(next) => next == Next::Correct && self.commit[..10].parse() == Ok(1),
            None => world.chance(0.25),
        };
        if !fails {
            world.sightings.passed.insert((self.commit.clone(), gate.into()));
        }
        Ok(!fails)
    }

    /// Each attempt makes commits of its own. `number` tells them apart.
    async fn hand_off(&self, number: u8, base_commit: String) -> Result<Revision> {
        reach_remote().await?;
        let commit = format!("{:010}{number:030}", self.token.sequence);
        let git_ref = self.assignment.attempt_ref.clone();
        let mut world = world();
        if world.history.state().running(self.token).is_none() {
            world.remote.late_refs.insert(git_ref.clone());
        }
        world.remote.refs.insert(git_ref.clone(), commit.clone());
        world.remote.parents.insert(commit.clone(), base_commit.clone());
        Ok(Revision { commit, base_commit, git_ref, earlier_repo: None })
    }

    /// An attempt that has lost its step may find that its refs have been swept.
    async fn fetch(&self, Revision { commit, git_ref, .. }: &Revision) -> Result<()> {
        reach_remote().await?;
        let mut world = world();
        let is_there = world.remote.refs.get(git_ref) == Some(commit);
        if !is_there && world.history.state().running(self.token).is_some() {
            world.violate(format!("the remote does not hold {commit} at {git_ref}"));
        }
        is_there.then_some(()).context("no such ref")
    }
}

#[async_trait]
impl Bench for SimBench {
    async fn pin(&mut self, _: &str, _: &[String]) -> Result<Revision> {
        let tip = world().remote.tip();
        self.hand_off(0, tip).await
    }

    async fn check_out(&mut self, revision: Option<&Revision>) -> Result<()> {
        let Some(revision) = revision else {
            reach_remote().await?;
            self.base_commit = world().remote.tip();
            return Ok(());
        };
        (self.commit, self.base_commit) = (revision.commit.clone(), revision.base_commit.clone());
        self.fetch(revision).await
    }

    async fn check_out_on_base(&mut self, revision: &Revision) -> Result<()> {
        self.base_commit = self.fetch_base(revision).await?;
        Ok(())
    }

    async fn run_agent(&mut self, job: Job<'_>, liaison: &Liaison<'_>) -> AgentRun {
        let cost_is_known = !world().goes_wrong(0.1);
        let end = self.play_agent(job, liaison, cost_is_known).await;
        AgentRun {
            end: end.unwrap_or_else(|error| AgentEnd::Crashed(error.to_string())),
            cost_is_known,
        }
    }

    async fn commit(&mut self, _: &DevStep) -> Result<Work> {
        self.hand_off(0, self.base_commit.clone()).await.map(Work::Committed)
    }

    async fn changed_paths(&mut self, _: &Revision) -> Result<Vec<String>> {
        bail!("simulated commits have no content")
    }

    async fn run_check(&mut self, gate: &str, check: &Check) -> Result<Vec<Finding>> {
        self.run_command().await?;
        let finding =
            Finding { check: check.name.clone(), message: "it fails".into(), ..Default::default() };
        Ok(if self.passes(gate)? { Vec::new() } else { vec![finding] })
    }

    async fn outwait_repo(&mut self) -> bool {
        pass(100..=500).await;
        world().chance(0.5)
    }

    async fn branch_tip(&mut self, branch: &str) -> Result<Option<String>> {
        reach_remote().await?;
        Ok(world().remote.refs.get(branch).cloned())
    }

    async fn move_branch(&mut self, branch: &str, from: Option<&str>, to: &str) -> Result<()> {
        reach_remote().await?;
        let mut world = world();
        ensure!(world.remote.refs.get(branch).map(String::as_str) == from, "the branch has moved");
        world.remote.refs.insert(branch.into(), to.into());
        world.saw_branch_move(self.token, branch, to);
        // The push can take effect and its answer be lost.
        ensure!(!world.goes_wrong(0.03), "the remote hung up");
        Ok(())
    }

    async fn fetch_base(&mut self, revision: &Revision) -> Result<String> {
        self.fetch(revision).await?;
        Ok(world().remote.tip())
    }

    async fn holds(&mut self, tip: &str, revision: &Revision) -> Result<bool> {
        let base = &world().remote.base;
        Ok(base.iter().rev().skip_while(|commit| *commit != tip).any(|c| *c == revision.commit))
    }

    /// Unlike git, it never notices that the base has the change, so a second landing would show.
    async fn rebase(&mut self, revision: &Revision, tip: &str, _: &str) -> Result<Rebase> {
        if revision.base_commit != tip && world().goes_wrong(0.2) {
            return Ok(Rebase::Conflict("it fails".into()));
        }
        self.hand_off(0, tip.into()).await.map(Rebase::Clean)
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
        let landing = self.hand_off(1, tip.into()).await?;
        world().remote.trees.insert(landing.commit.clone(), revision.commit.clone());
        Ok(Some(landing))
    }

    async fn push_landing(&mut self, landing: &Revision) -> Result<Push> {
        pass(20..=400).await;
        {
            let mut world = world();
            ensure!(!world.goes_wrong(0.1), "the remote hung up");
            // A remote that refuses a commit refuses it from every attempt.
            if world.scenario.is_none() && landing.commit[..10].ends_with('3') {
                return Ok(Push::Refused("the branch is protected".into()));
            }
            ensure!(world.remote.tip() == landing.base_commit, "the base has moved");
            world.saw_base_move(self.token, &landing.commit);
            world.remote.base.push(landing.commit.clone());
        }
        pass(20..=200).await;
        ensure!(!world().goes_wrong(0.1), "the remote hung up");
        Ok(Push::Accepted)
    }

    fn mask(&self, text: &str) -> String {
        text.into()
    }

    fn note(&mut self, line: &str) {
        world().saw_step_end(self.token, line);
    }

    async fn close(self: Box<Self>) {}
}
