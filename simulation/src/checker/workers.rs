//! What workers saw and did.

use std::collections::{BTreeMap, BTreeSet};

use gateraft_proto::v1::{Assignment, assignment};
use gateraft_statemachine::{StepKind, Token};

use crate::setup::Setup;
use crate::world::World;

/// One run of a worker's process.
#[derive(Default)]
pub(super) struct Life {
    pub incarnation: u64,
    sent_at: BTreeMap<u64, u64>,
    /// When it sent the newest heartbeat that was acknowledged.
    pub lease_from: Option<u64>,
    pub held: BTreeSet<Token>,
}

impl World {
    pub fn saw_worker_start(&mut self, incarnation: u64) {
        self.sightings.lives.insert(self.current.clone(), Life { incarnation, ..Life::default() });
    }

    /// Whether the worker that runs under this name, or has just ended, was drained.
    pub fn was_drained(&self, name: &str) -> bool {
        let life = self.sightings.lives.get(name);
        life.is_some_and(|life| self.sightings.drained.contains(&life.incarnation))
    }

    pub fn saw_heartbeat_sent(&mut self, sequence: u64) {
        let now = self.now;
        self.life().sent_at.insert(sequence, now);
    }

    pub fn saw_heartbeat_acknowledged(&mut self, sequence: u64) {
        self.timeline.fold_in([self.now, sequence]);
        let life = self.life();
        life.lease_from = life.sent_at.get(&sequence).copied().max(life.lease_from);
    }

    pub fn saw_step_start(&mut self, token: Token, assignment: &Assignment) {
        self.tell(format_args!("takes #{}", token.sequence));
        self.life().held.insert(token);
        let verdict = self.check_step_start(token, assignment);
        self.judge(verdict);
        assignment.task.iter().for_each(|task| self.saw_source_use(&task.project, "a step"));
    }

    /// A worker reaches for a project's repository.
    pub fn saw_source_use(&mut self, project: &str, purpose: &str) {
        if self.setup.is_labelled(project) {
            self.coverage.count(format!("label: {purpose} needed one"));
            if Setup::labels_of(&self.current).is_empty() {
                self.violate(format!("{} lacks {project}'s label for {purpose}", self.current));
            }
        }
    }

    pub fn saw_command_stopped(&mut self, token: Token) {
        if self.sightings.stopping.contains(&self.current) {
            return;
        }
        self.coverage.count("revocation: a running command was stopped");
        if self.history.state().running(token).is_some() {
            self.violate(format!("P5: #{} was stopped while it owned its step", token.sequence));
        }
    }

    pub fn saw_branch_move(&mut self, token: Token, branch: &str, commit: &str) {
        self.tell(format_args!("moves {branch} to {}", &commit[..10]));
        let verdict = self.check_branch_move(token, branch, commit);
        self.judge(verdict);
    }

    /// `line` is what the worker writes in the attempt's log.
    pub fn saw_step_end(&mut self, token: Token, line: &str) {
        if !["reported", "the cluster refused", "stopped"].iter().any(|end| line.starts_with(end)) {
            return;
        }
        self.life().held.remove(&token);
        self.sightings.ended.insert(token);
        if line.starts_with("the cluster refused") {
            self.coverage.count("refusal: a worker's result");
        }
        let verdict = self.check_step_end(token, line);
        self.judge(verdict);
    }

    fn life(&mut self) -> &mut Life {
        self.sightings.lives.get_mut(&self.current).expect("a worker is running")
    }

    fn check_step_start(&mut self, token: Token, assignment: &Assignment) -> Result<(), String> {
        let (number, incarnation) = (token.sequence, self.life().incarnation);
        require!(self.sightings.started.insert(token), "P3: #{number} runs a second time");
        let committed = self
            .history
            .attempts
            .get(&token)
            .ok_or(format!("#{number} is delivered uncommitted"))?;
        let is_owner = committed.worker.name.as_str() == self.current
            && committed.worker.incarnation.0 == incarnation;
        require!(is_owner, "P4: #{number} is delivered to a process that does not own it");
        let step = match &assignment.step {
            Some(assignment::Step::Gate(step)) => {
                step.gate.as_ref().and_then(|gate| gate.name.parse().ok()).map(StepKind::Gate)
            }
            Some(assignment::Step::Dev(step)) => match &step.correction {
                Some(correction) => {
                    correction.diagnosis.contains("it fails").then_some(StepKind::Correct)
                }
                None => Some(StepKind::Write),
            },
            Some(assignment::Step::Publish(_)) => Some(StepKind::Publish),
            Some(assignment::Step::Rebase(_)) => Some(StepKind::Rebase),
            Some(assignment::Step::Merge(_)) => Some(StepKind::Merge),
            None => None,
        };
        let task = assignment.task.as_ref().map(ToString::to_string);
        let fits =
            step.as_ref() == Some(&committed.step) && task == Some(committed.task.to_string());
        require!(fits, "#{number} is delivered as another step than was committed");
        Ok(())
    }

    fn check_branch_move(&self, token: Token, branch: &str, commit: &str) -> Result<(), String> {
        let key = &self.history.attempts.get(&token).ok_or("no such attempt")?.task;
        require!(branch == key.task.branch(), "P8: {key} moves the branch {branch}");
        let task = self.history.state().task(key).map_err(|error| error.to_string())?;
        let is_accepted = task.accepted.iter().any(|accepted| accepted.commit.as_str() == commit);
        require!(is_accepted, "P4: {branch} is moved to a commit that was never accepted");
        self.check_passed(commit)
    }

    /// Every gate's check has really run on this commit, and passed.
    pub(super) fn check_passed(&self, commit: &str) -> Result<(), String> {
        for &gate in self.setup.gates {
            require!(
                self.sightings.passed.contains(&(commit.into(), gate.into())),
                "P6: {gate} never passed {commit}"
            );
        }
        Ok(())
    }

    fn check_step_end(&self, token: Token, line: &str) -> Result<(), String> {
        let number = token.sequence;
        let told = line.strip_prefix("reported; the task is ");
        let recorded = self.history.answer(token).map(|answer| answer.status.to_string());
        require!(
            told == recorded.as_deref(),
            "P3: the worker of #{number} was told {line:?}, and the log has {recorded:?}"
        );
        let (cost, booked) = (self.sightings.costs.get(&token).copied(), self.history.cost(token));
        require!(
            cost.is_none() || cost == booked,
            "P7: #{number} cost {cost:?}, and the log has {booked:?}"
        );
        Ok(())
    }
}
