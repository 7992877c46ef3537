//! Checks of what workers are told, and of what they do.

use std::collections::{BTreeMap, BTreeSet};

use gateraft_proto::v1::{Assignment, assignment};
use gateraft_statemachine::{AttemptId, StepKind};

use crate::params::Params;
use crate::world::World;

/// One run of a worker's process.
#[derive(Default)]
pub(super) struct WorkerProcess {
    pub incarnation: u64,
    sent_at: BTreeMap<u64, u64>,
    /// When it sent the newest heartbeat that was acknowledged.
    pub lease_from: Option<u64>,
    acknowledged_at: u64,
    pub held: BTreeSet<AttemptId>,
}

impl World {
    pub fn saw_worker_start(&mut self, incarnation: u64, is_limited: bool) {
        self.observed.limited.extend(is_limited.then_some(incarnation));
        self.observed.worker_processes.insert(
            self.current.clone(),
            WorkerProcess { incarnation, ..WorkerProcess::default() },
        );
    }

    /// Whether the worker that runs under this name, or has just ended, was drained.
    pub fn was_drained(&self, name: &str) -> bool {
        let worker_process = self.observed.worker_processes.get(name);
        worker_process.is_some_and(|worker_process| {
            self.observed.drained.contains(&worker_process.incarnation)
        })
    }

    /// When a leader last acknowledged a heartbeat of the worker.
    pub fn last_acknowledgement(&self, worker: &str) -> u64 {
        self.observed.worker_processes[worker].acknowledged_at
    }

    pub fn saw_heartbeat_sent(&mut self, sequence: u64) {
        let now = self.now;
        self.worker_process().sent_at.insert(sequence, now);
    }

    pub fn saw_heartbeat_acknowledged(&mut self, sequence: u64) {
        self.timeline.add_to_hash([self.now, sequence]);
        let (now, worker_process) = (self.now, self.worker_process());
        worker_process.acknowledged_at = now;
        worker_process.lease_from =
            worker_process.sent_at.get(&sequence).copied().max(worker_process.lease_from);
        let incarnation = worker_process.incarnation;
        self.check(self.check_may_connect(incarnation));
    }

    pub fn saw_step_start(&mut self, attempt_id: AttemptId, assignment: &Assignment) {
        self.log(format_args!("takes #{}", attempt_id.sequence));
        self.worker_process().held.insert(attempt_id);
        if let Some(assignment::Step::Dev(_)) = assignment.step {
            self.saw_dev_step_start(attempt_id, assignment.keeps_work);
        }
        let result = self.check_step_start(attempt_id, assignment);
        self.check(result);
        assignment.task.iter().for_each(|task| self.saw_source_use(&task.project, "a step"));
    }

    /// Notes that the running worker uses a project's repository.
    pub fn saw_source_use(&mut self, project: &str, purpose: &str) {
        if self.params.is_labelled(project) {
            self.coverage.count(format!("label: {purpose} needed one"));
            if Params::labels_of(&self.current).is_empty() {
                self.fail(format!("{} lacks {project}'s label for {purpose}", self.current));
            }
        }
    }

    pub fn saw_command_stopped(&mut self, attempt_id: AttemptId) {
        if self.observed.stopping.contains(&self.current) {
            return;
        }
        self.coverage.count("revocation: a running command was stopped");
        if self.history.state().running(attempt_id).is_some() {
            self.fail(format!("P5: #{} was stopped while it owned its step", attempt_id.sequence));
        }
    }

    /// Notes that an attempt's work has held a secret for the `count`th time.
    pub fn saw_secret_found(&mut self, attempt_id: AttemptId, count: u32, corrections: u32) {
        self.coverage.count("agent: its work held a secret");
        if count > corrections + 1 {
            self.fail(format!("P7: #{} corrects a secret past its cap", attempt_id.sequence));
        }
    }

    /// Requires that an attempt which is about to move a branch has first confirmed that it owns its step.
    pub fn saw_push(&mut self, attempt_id: AttemptId) {
        if !self.observed.confirmed.contains(&attempt_id) {
            self.fail(format!("P4: #{} pushes unconfirmed", attempt_id.sequence));
        }
    }

    pub fn saw_branch_move(&mut self, attempt_id: AttemptId, branch: &str, commit: &str) {
        self.log(format_args!("moves {branch} to {}", &commit[..10]));
        let result = self.check_branch_move(attempt_id, branch, commit);
        self.check(result);
    }

    /// Takes a line of the attempt's log, and checks the attempt if the line ends it.
    pub fn saw_step_end(&mut self, attempt_id: AttemptId, line: &str) {
        if line.starts_with("no result") {
            self.observed.failing.insert(attempt_id);
        }
        if !["reported", "the cluster refused", "stopped"].iter().any(|end| line.starts_with(end)) {
            return;
        }
        self.worker_process().held.remove(&attempt_id);
        self.observed.ended.insert(attempt_id);
        if line.starts_with("the cluster refused") {
            self.coverage.count("refusal: a worker's result");
        }
        let result = self.check_step_end(attempt_id, line);
        self.check(result);
    }

    fn worker_process(&mut self) -> &mut WorkerProcess {
        self.observed.worker_processes.get_mut(&self.current).expect("a worker is running")
    }

    fn check_step_start(
        &mut self,
        attempt_id: AttemptId,
        assignment: &Assignment,
    ) -> Result<(), String> {
        let (number, incarnation) = (attempt_id.sequence, self.worker_process().incarnation);
        require!(self.observed.started.insert(attempt_id), "P3: #{number} runs a second time");
        let committed = self
            .history
            .attempts
            .get(&attempt_id)
            .ok_or(format!("#{number} is delivered uncommitted"))?;
        let is_owner = committed.worker.name.as_str() == self.current
            && committed.worker.incarnation.0 == incarnation;
        require!(is_owner, "P4: #{number} is delivered to a process that does not own it");
        let step = match &assignment.step {
            Some(assignment::Step::Gate(step)) => {
                let gate = step.gate.as_ref().and_then(|gate| gate.name.parse().ok());
                gate.map(|gate| match &step.candidate {
                    Some(it) => {
                        StepKind::GateCandidate { gate, reviews: it.reviewed_parent.is_some() }
                    }
                    None => StepKind::Gate(gate),
                })
            }
            Some(assignment::Step::Build(_)) => Some(StepKind::BuildCandidate),
            Some(assignment::Step::Clash(step)) => {
                let gate = step.gate.as_ref().and_then(|it| it.gate.as_ref()?.name.parse().ok());
                gate.map(|gate| StepKind::FindClash { gate, has_agent: true })
            }
            Some(assignment::Step::Dev(step)) => match &step.correction {
                Some(correction) => {
                    let says_why = ["it fails", "text has changed"]
                        .iter()
                        .any(|it| correction.diagnosis.contains(it));
                    says_why.then_some(StepKind::Correct)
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

    fn check_branch_move(
        &self,
        attempt_id: AttemptId,
        branch: &str,
        commit: &str,
    ) -> Result<(), String> {
        let attempt = self.history.attempts.get(&attempt_id).ok_or("no such attempt")?;
        if attempt.step == StepKind::Merge && self.has_forge() {
            return self.check_offer(attempt_id, branch, commit);
        }
        let key = &attempt.task;
        require!(branch == key.task.branch(), "P8: {key} moves the branch {branch}");
        let task = self.history.task(key)?;
        let is_accepted = task.accepted.iter().any(|accepted| accepted.commit.as_str() == commit);
        require!(is_accepted, "P4: {branch} is moved to a commit that was never accepted");
        self.check_may_publish(commit)
    }

    fn check_step_end(&self, attempt_id: AttemptId, line: &str) -> Result<(), String> {
        let number = attempt_id.sequence;
        if self.history.has_expired(&self.history.attempts[&attempt_id].task) {
            return Ok(());
        }
        let told = line.strip_prefix("reported; the task is ");
        let recorded = self.history.answer(attempt_id).map(|answer| answer.status.to_string());
        // After a mistake, the log has the leader's failure, and the worker a refusal.
        let was_failed = told.is_none() && self.observed.mistakes.contains_key(&attempt_id);
        require!(
            was_failed || told == recorded.as_deref(),
            "P3: the worker of #{number} was told {line:?}, and the log has {recorded:?}"
        );
        let (cost, recorded) =
            (self.observed.costs.get(&attempt_id).copied(), self.history.cost(attempt_id));
        require!(
            cost.is_none() || cost == recorded,
            "P7: #{number} cost {cost:?}, and the log has {recorded:?}"
        );
        Ok(())
    }
}
