//! A second, much smaller model of a task, kept from the commands that were accepted. It shares no
//! code with the state machine, and works out each next step by itself, so a wrong rule there cannot
//! hide here.

mod bare;
mod comparison;
mod course;
mod edits;
mod line;
mod order;
mod requests;
mod stack;

use gateraft_statemachine::{
    Answer, AttemptId, Budget, Command, Decision, Failure, MergeResult, Outcome, Rejection, Reply,
    RescueCause, State, StepKind, TaskKey, Verdict, WorkerId,
};

pub(super) use self::course::Rest;
use self::course::{Course, Progress};
use super::history::{Attempt, History};
use super::spend::SpendModel;
use crate::params::OLD;
use crate::world::World;

/// What the model expects of one task.
pub(super) struct TaskModel {
    pub course: Course,
    pub after: Vec<TaskKey>,
    budget: Budget,
    priority: i32,
    /// How many attempts the cluster had made when it was submitted.
    attempts_before: usize,
    spend: SpendModel,
    /// Where its step stood after the command before this one, and since which term.
    last_progress: (Progress, u64),
    /// Whether it was approved, in line or done, when the tasks above it were last brought in step.
    was_approved: bool,
    /// How many updates, unblocks, answers and retries people have made.
    restarts: usize,
    /// How many of the task's events have been compared.
    events_seen: u64,
    /// The cluster's age when it became done or cancelled.
    pub finished_at: Option<u64>,
}

impl History {
    pub fn is_pending_since_before(&self, task: &TaskKey, term: u64) -> bool {
        let progress = self.task_models.get(task).map(|task_model| &task_model.last_progress);
        self.state().gate_state(task).is_some()
            && matches!(progress, Some((Progress::Pending(_), since)) if *since < term)
    }

    pub(super) fn cost(&self, attempt_id: AttemptId) -> Option<u64> {
        match self.task_models.get(&self.attempts.get(&attempt_id)?.task) {
            Some(task_model) => task_model.spend.reported(attempt_id),
            None => self.bare_costs.get(&attempt_id).copied(),
        }
    }

    pub(super) fn owns_its_step(&self, attempt_id: AttemptId) -> bool {
        if self.task_models.is_empty() {
            return self.state().running(attempt_id).is_some();
        }
        self.task_models.values().any(|task_model| task_model.course.owner() == Some(attempt_id))
    }

    pub(super) fn course(&mut self, task: &TaskKey) -> Result<&mut Course, String> {
        Ok(&mut self.task_model(task)?.course)
    }

    fn task_model(&mut self, task: &TaskKey) -> Result<&mut TaskModel, String> {
        self.task_models.get_mut(task).ok_or(format!("{task} was never submitted"))
    }

    fn start(&mut self, task: &TaskKey) -> Result<(), String> {
        let has_open_dependency = self.has_open_dependency(task);
        self.course(task).map(|course| course.start(has_open_dependency))
    }

    /// Starts the tasks whose last dependency is done.
    fn start_dependents(&mut self) -> Result<(), String> {
        let waiting = self.task_models.iter().filter(|(_, it)| it.course.rests(Rest::Dependencies));
        Vec::from_iter(waiting.map(|(task, _)| task.clone()))
            .iter()
            .try_for_each(|task| self.start(task))
    }

    /// Takes the step from each attempt whose worker `is_meant`, and returns how many there were.
    pub(super) fn hand_back(&mut self, is_meant: impl Fn(&WorkerId) -> bool) -> usize {
        let is_theirs = |attempt_id| is_meant(&self.attempts[&attempt_id].worker);
        let courses = self.task_models.values_mut().map(|task_model| &mut task_model.course);
        let theirs = courses.filter(|course| course.owner().is_some_and(is_theirs));
        theirs.map(|course| course.take_back(false)).count()
    }
}

impl World {
    pub(super) fn model_command(
        &mut self,
        term: u64,
        command: &Command,
        outcome: &Outcome,
        before: &State,
    ) -> Result<(), String> {
        if let Command::Client { id, request, .. } = command {
            return self.model_request(id, request, outcome, before);
        }
        if self.has_forge() {
            return self.follow_without_models(command, outcome, before);
        }
        match (command, outcome) {
            (_, Err(rejection)) => self.check_refusal(command, rejection)?,
            (Command::Assign { task, worker }, Ok(Reply::Assigned(attempt_id))) => {
                self.model_assignment(term, task, worker, *attempt_id)?;
            }
            (_, Ok(Reply::Answer(answer))) => self.model_result(command, answer, before)?,
            (Command::PinRevision { task, revision }, Ok(_)) => {
                self.owned_course(task, revision.attempt_id, "the pin")?.pin();
            }
            (Command::RecordLanding { task, landing }, Ok(_)) => {
                self.owned_course(task, landing.attempt_id, "the landing")?.may_land = true;
                self.check_landing(task, landing.commit.as_str())?;
            }
            (Command::NotePush { commit, has_landed, .. }, Ok(_)) => {
                self.model_late_push(commit, *has_landed, before)?
            }
            (Command::RaiseFormat { .. }, Ok(_)) if before.format() == OLD => {
                let all = self.history.task_models.iter();
                let in_doubt = all.filter(|(_, it)| it.course.may_land && !it.course.is_in_line());
                self.history.in_doubt_at_barrier = in_doubt.map(|(key, _)| key.clone()).collect();
            }
            (Command::RecordSpend { task, attempt_id, total, partial }, Ok(_)) => {
                let task_model = self.history.task_model(task)?;
                if task_model.spend.report(*attempt_id, *total, *partial) {
                    self.coverage.count("spend: a late report replaced an assumed cost");
                } else if task_model.course.owner() != Some(*attempt_id) && before.format() > OLD {
                    task_model.spend.assume(*attempt_id);
                }
            }
            (Command::Suspend { attempt_id, number, cause, .. }, Ok(_)) => {
                self.model_suspension(*attempt_id, *number, cause);
            }
            (Command::Rescue { attempt_id, cause, .. }, Ok(_)) => {
                self.coverage.count(match cause {
                    RescueCause::Silent => "rescue: owner silent",
                    RescueCause::Replaced => "rescue: owner restarted",
                });
                let task =
                    self.history.attempts.get(attempt_id).ok_or("no such attempt")?.task.clone();
                self.owned_course(&task, *attempt_id, "a rescue")?.take_back(true);
            }
            (Command::SignOff { worker }, Ok(_)) => {
                for _ in 0..self.history.hand_back(|owner| owner == worker) {
                    self.coverage.count("rescue: step handed back");
                }
            }
            (Command::Expire, Ok(_)) => self.model_expiry(before)?,
            _ => {}
        }
        Ok(())
    }

    fn check_may_assign(
        &self,
        task: &TaskKey,
        worker: &WorkerId,
        attempt_id: AttemptId,
    ) -> Result<(), String> {
        let newest = self.history.attempts.last_key_value().map(|(newest, _)| *newest);
        require!(
            newest < Some(attempt_id),
            "P4: the attempt id {attempt_id} is not above the last"
        );
        require!(!self.history.is_paused, "a step of {task} starts while the cluster is paused");
        let is_draining = self.history.state().worker(worker).is_some_and(|row| row.draining);
        require!(!is_draining, "{} gets a step while it drains", worker.name);
        Ok(())
    }

    fn model_assignment(
        &mut self,
        term: u64,
        task: &TaskKey,
        worker: &WorkerId,
        attempt_id: AttemptId,
    ) -> Result<(), String> {
        self.check_may_assign(task, worker, attempt_id)?;
        let is_merging = |other: &TaskModel| {
            matches!(other.course.progress, Progress::Running(StepKind::Merge, _))
        };
        let is_base_busy = self.history.task_models.values().any(is_merging);
        let keeps_work = self.history.state().format() > OLD;
        let task_model = self.history.task_model(task)?;
        let step = task_model.course.assign(attempt_id, keeps_work).ok_or_else(|| {
            format!("P3: {task} is assigned, and was {:?}", task_model.course.progress)
        })?;
        if step.is_dev() {
            task_model.spend.start_dev_attempt(attempt_id);
        }
        if task_model.last_progress.1 < term && (step.is_gate() || step == StepKind::Correct) {
            self.coverage.count("rescue: dispatch_pending left by an earlier leader");
        }
        require!(step != StepKind::Merge || !is_base_busy, "{task} merges beside another task");
        self.note_attempt(task, worker, attempt_id, step)?;
        self.model_turn(task, attempt_id)
    }

    fn note_attempt(
        &mut self,
        task: &TaskKey,
        worker: &WorkerId,
        attempt_id: AttemptId,
        step: StepKind,
    ) -> Result<(), String> {
        require!(
            self.params.suits(worker.name.as_str(), &step),
            "{} lacks a label for {step}",
            worker.name
        );
        self.check_capabilities(worker, &step)?;
        let attempt = Attempt { task: task.clone(), step, worker: worker.clone(), result: None };
        self.history.attempts.insert(attempt_id, attempt);
        Ok(())
    }

    /// Whether the attempt has had a result already. If so, it must get the same answer.
    fn is_repeat(&mut self, attempt_id: AttemptId, answer: &Answer) -> Result<bool, String> {
        let Some(first) = self.history.answer(attempt_id) else { return Ok(false) };
        require!(
            first == answer,
            "P3: #{} got {first:?}, and its repeat {answer:?}",
            attempt_id.sequence
        );
        self.coverage.count("repeat: a result got its first answer");
        Ok(true)
    }

    fn note_result(&mut self, attempt_id: AttemptId, command: &Command, answer: &Answer) {
        let result = Some((command.clone(), answer.clone()));
        self.history.attempts.entry(attempt_id).and_modify(|it| it.result = result);
    }

    /// Ends an attempt with its result, unless that is a repeat.
    fn model_result(
        &mut self,
        command: &Command,
        answer: &Answer,
        before: &State,
    ) -> Result<(), String> {
        let (task, attempt_id) = command.attempt().ok_or("an answer to no attempt")?;
        if self.is_repeat(attempt_id, answer)? {
            return Ok(());
        }
        let course = self.owned_course(task, attempt_id, "the result")?;
        match command {
            Command::RecordGateVerdict { verdict, .. } => {
                self.model_verdict(task, verdict, answer)?
            }
            Command::RecordRevision { .. } => course.revise(),
            Command::RecordMerge { result, .. } => {
                course.end_merge(result);
                self.coverage.count(merge_row(result));
                self.model_candidates_result(task, result, before)?;
                self.history.start_dependents()?;
            }
            Command::RecordFailure { failure, .. } => {
                course.fail(*failure);
                if *failure == Failure::CannotStack {
                    self.await_landing_below(task)?;
                }
                self.check_failure(attempt_id)?;
            }
            _ => return Err("a task without a forge has a pull request".into()),
        }
        self.note_result(attempt_id, command, answer);
        if self.history.ran_at_barrier.contains(&attempt_id) {
            self.coverage.count("upgrade: a step ran on through the barrier");
        }
        Ok(())
    }

    /// Whether a red base is this task's to mend is left to [`super::red_base`].
    fn model_verdict(
        &mut self,
        task: &TaskKey,
        verdict: &Verdict,
        answer: &Answer,
    ) -> Result<(), String> {
        let (gate, next) = (&verdict.gate, answer.next_action.as_ref());
        let is_stacked = self.history.unlanded_dependencies(task).next().is_some();
        let course = self.history.course(task)?;
        let step = course.step().filter(|step| step.gate() == Some(gate));
        if step.is_some_and(StepKind::is_for_candidate) {
            let is_approved = verdict.decision == Decision::Approved;
            course.judge_candidate(gate, next, is_approved);
            if !is_approved || !verdict.evidence.concerns.is_empty() {
                course.note_failed_candidate();
            }
            self.coverage.count(if is_approved {
                "candidate: passed a gate"
            } else {
                "candidate: failed"
            });
            return Ok(());
        }
        require!(
            step.is_some_and(StepKind::is_gate),
            "P6: a verdict of the wrong gate is accepted"
        );
        let looks = course.is_in_line() && matches!(next, Some(StepKind::FindClash { .. }));
        match (verdict.decision, &verdict.evidence.red_base) {
            (Decision::Approved, _) => course.approve(gate, &verdict.evidence.concerns),
            (Decision::ChangesRequested, None) if looks => course.look_for_clash(gate),
            (Decision::ChangesRequested, None) => course.send_back(gate),
            (Decision::ChangesRequested, Some(_)) if is_stacked => {
                self.await_landing_below(task)?
            }
            (Decision::ChangesRequested, Some(red)) if red.has_moved => course.leave_red_base(),
            (Decision::ChangesRequested, Some(_)) => course.rest(Rest::Base),
        }
        Ok(())
    }

    /// The course of a task whose step this attempt must own, for `what` to be accepted.
    fn owned_course(
        &mut self,
        task: &TaskKey,
        attempt_id: AttemptId,
        what: &str,
    ) -> Result<&mut Course, String> {
        let course = self.history.course(task)?;
        require!(
            course.owner() == Some(attempt_id),
            "P4: {what} of #{} is accepted, and {task} was {:?}",
            attempt_id.sequence,
            course.progress
        );
        Ok(course)
    }

    /// Requires that a refused command is not the repeat of an accepted result.
    fn check_refusal(&mut self, command: &Command, rejection: &Rejection) -> Result<(), String> {
        self.count_refusal(rejection);
        let Some((task, attempt_id)) = command.attempt() else { return Ok(()) };
        let first = self.history.attempts.get(&attempt_id).and_then(|it| it.result.as_ref());
        require!(
            first.is_none_or(|(first, _)| first != command) || self.history.has_expired(task),
            "P3: the result of #{} is accepted, and its repeat refused",
            attempt_id.sequence
        );
        Ok(())
    }

    fn count_refusal(&mut self, rejection: &Rejection) {
        self.coverage.count(match rejection {
            Rejection::StaleAttempt { .. } => "refusal: superseded attempt",
            Rejection::WrongStep { .. } => "refusal: wrong gate",
            Rejection::WrongCommit { .. } => "refusal: wrong commit",
            Rejection::WrongStatus { .. } => "refusal: wrong status",
            Rejection::Landing { .. } => "refusal: a change to a task that may land",
            Rejection::Concerns { .. } => "concern: a merge was refused",
            Rejection::Outdated(_) => "refusal: a leader's outdated decision",
            Rejection::NoSuchPermission(_) => "refusal: an answer to a void request",
            _ => "refusal: other",
        });
    }
}

pub(super) fn merge_row(result: &MergeResult) -> &'static str {
    match result {
        MergeResult::Landed { .. } => "merge: landed",
        MergeResult::Rebased(_) => "merge: brought up to date",
        MergeResult::Conflict(_) => "merge: conflict",
        MergeResult::Refused(_) => "merge: refused by the remote",
        MergeResult::Built { .. } => "candidate: built",
        MergeResult::BaseMoved => "candidate: the base had moved",
        MergeResult::LandedLate(_) => "late push: a step found it on the base",
        MergeResult::Clash(_) => "merge: a clash was looked for",
    }
}
