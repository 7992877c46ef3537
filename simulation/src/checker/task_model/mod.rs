//! A second, much smaller model of a task, kept from commands and their outcomes alone. It shares no
//! code with the state machine, so a wrong rule there cannot hide here.

mod requests;

use std::collections::BTreeMap;

use gateraft_statemachine::{
    Answer, Ceilings, Command, Decision, EventKind, GateName, MergeResult, Money, Outcome,
    Rejection, Reply, RescueCause, State, Status, StepKind, TaskKey, Token, WorkerId,
};

use super::history::{Attempt, History};
use crate::world::World;

pub(super) struct Account {
    turn: Turn,
    ceilings: Ceilings,
    costs: BTreeMap<Token, u64>,
    rejections: BTreeMap<GateName, u32>,
    /// The gate whose correction is owed. None did if a person or a conflict asked for it.
    last_rejecter: Option<GateName>,
    /// Whether a person's command to merge covers the work as it is.
    may_merge: bool,
    /// Whether a commit has been recorded for the base, and its fate has not.
    may_land: bool,
    /// How many updates, unblocks and retries people have made.
    restarts: usize,
    /// How many of the task's events are counted in the coverage table.
    events_seen: usize,
}

#[derive(Debug, PartialEq)]
enum Turn {
    /// A person has started the task, and the state machine picks the step.
    Open,
    Pending {
        step: StepKind,
        since_term: u64,
    },
    Running(Token),
    Resting,
}

impl Account {
    fn spent(&self) -> Money {
        Money { micros: self.costs.values().sum() }
    }

    /// A task whose commit may have landed can only go back to finding that out.
    fn restart(&mut self) {
        (self.turn, self.may_merge) = (Turn::Open, self.may_land);
        self.restarts += 1;
    }
}

impl History {
    pub fn is_pending_since_before(&self, task: &TaskKey, term: u64) -> bool {
        let turn = self.accounts.get(task).map(|account| &account.turn);
        self.state().gate_state(task).is_some()
            && matches!(turn, Some(Turn::Pending { since_term, .. }) if *since_term < term)
    }

    pub(super) fn cost(&self, token: Token) -> Option<u64> {
        self.accounts.get(&self.attempts.get(&token)?.task)?.costs.get(&token).copied()
    }

    pub(super) fn owns_its_step(&self, token: Token) -> bool {
        self.accounts.values().any(|account| account.turn == Turn::Running(token))
    }

    /// The account of a task that a person has changed.
    fn change(&mut self, task: &TaskKey) -> Result<&mut Account, String> {
        let account = self.account(task)?;
        require!(!account.may_land, "P8: {task} is changed while its commit may land");
        account.may_merge = false;
        Ok(account)
    }

    fn account(&mut self, task: &TaskKey) -> Result<&mut Account, String> {
        self.accounts.get_mut(task).ok_or(format!("{task} was never submitted"))
    }
}

impl World {
    pub(super) fn book(
        &mut self,
        term: u64,
        command: &Command,
        outcome: &Outcome,
        before: &State,
    ) -> Result<(), String> {
        if let Command::Client { id, request, .. } = command {
            return self.book_request(id, request, outcome, before);
        }
        match (command, outcome) {
            (_, Err(rejection)) => self.count_refusal(rejection),
            (Command::Assign { task, worker }, Ok(Reply::Assigned(token))) => {
                self.book_assignment(term, task, worker, *token)?;
            }
            (Command::RecordGateVerdict { task, verdict }, Ok(Reply::Answer(answer))) => {
                let step = self.history.attempts.get(&verdict.token).map(|attempt| &attempt.step);
                require!(
                    step == Some(&StepKind::Gate(verdict.gate.clone())),
                    "P6: a verdict of the wrong gate is accepted"
                );
                if self.book_result(term, task, verdict.token, answer)?
                    && verdict.decision == Decision::ChangesRequested
                {
                    let account = self.history.account(task)?;
                    *account.rejections.entry(verdict.gate.clone()).or_default() += 1;
                    (account.last_rejecter, account.may_merge) =
                        (Some(verdict.gate.clone()), false);
                }
            }
            (Command::RecordRevision { task, revision }, Ok(Reply::Answer(answer))) => {
                self.book_result(term, task, revision.token, answer)?;
            }
            (Command::RecordLanding { task, landing }, Ok(_)) => {
                let account = self.history.account(task)?;
                require!(
                    account.turn == Turn::Running(landing.token),
                    "P4: a landing of {task} is taken from a superseded attempt"
                );
                account.may_land = true;
                self.history.landings.insert(landing.commit.to_string(), task.clone());
            }
            (Command::RecordMerge { task, token, result }, Ok(Reply::Answer(answer))) => {
                if !self.book_result(term, task, *token, answer)? {
                    return Ok(());
                }
                self.coverage.count(merge_row(result));
                let is_in_doubt = matches!(result, MergeResult::Refused(_))
                    && self.history.state().task(task).is_ok_and(|task| task.landing.is_some());
                let account = self.history.account(task)?;
                account.may_land = is_in_doubt;
                if let MergeResult::Conflict(_) = result {
                    (account.last_rejecter, account.may_merge) = (None, false);
                }
            }
            (Command::RecordFailure { task, token, .. }, Ok(Reply::Answer(answer))) => {
                self.book_result(term, task, *token, answer)?;
            }
            (Command::RecordSpend { task, token, total, .. }, Ok(_)) => {
                let cost = self.history.account(task)?.costs.entry(*token).or_default();
                *cost = total.micros.max(*cost);
            }
            (Command::Suspend { token, number, cause, .. }, Ok(_)) => {
                self.book_wait(*token, *number, cause);
            }
            (Command::Rescue { token, cause, .. }, Ok(_)) => {
                self.coverage.count(match cause {
                    RescueCause::Silent => "rescue: owner silent",
                    RescueCause::Replaced => "rescue: owner restarted",
                });
                require!(
                    self.take_back(term, *token)?,
                    "P4: a rescue took #{} after it had ended",
                    token.sequence
                );
            }
            (Command::SignOff { worker }, Ok(_)) => {
                let theirs =
                    self.history.attempts.iter().filter(|(_, attempt)| attempt.worker == *worker);
                for token in theirs.map(|(token, _)| *token).collect::<Vec<_>>() {
                    if self.take_back(term, token)? {
                        self.coverage.count("rescue: step handed back");
                    }
                }
            }
            _ => {}
        }
        Ok(())
    }

    fn book_assignment(
        &mut self,
        term: u64,
        task: &TaskKey,
        worker: &WorkerId,
        token: Token,
    ) -> Result<(), String> {
        let newest = self.history.attempts.last_key_value().map(|(newest, _)| *newest);
        require!(newest < Some(token), "P4: the token {token} is not above the last");
        let attempt =
            self.history.state().task(task).ok().and_then(|task| task.attempt(token).cloned());
        let step = attempt.ok_or("the task does not list its attempt")?.step.clone();
        let is_draining = self.history.state().worker(worker).is_some_and(|row| row.draining);
        require!(!is_draining, "{} gets a step while it drains", worker.name);
        require!(
            self.setup.suits(worker.name.as_str(), &step),
            "{} lacks a label for {step}",
            worker.name
        );
        let is_merge = |turn: &Turn| matches!(turn, Turn::Running(other) if self.history.attempts[other].step == StepKind::Merge);
        let is_base_busy = self.history.accounts.values().any(|other| is_merge(&other.turn));
        require!(step != StepKind::Merge || !is_base_busy, "{task} merges beside another task");
        let account = self.history.account(task)?;
        require!(
            step != StepKind::Merge || account.may_merge,
            "P8: {task} merges, and no person has asked for that"
        );
        let was_left = match std::mem::replace(&mut account.turn, Turn::Running(token)) {
            Turn::Open => false,
            Turn::Pending { step: pending, since_term } if pending == step => since_term < term,
            turn => {
                return Err(format!("P3: {step} of {task} is assigned, and the task was {turn:?}"));
            }
        };
        let Ceilings { budget, max_gate_corrections } = account.ceilings;
        let has_money = !budget.left_after(account.spent()).is_zero();
        require!(
            has_money || !self.setup.is_paid(&step),
            "P7: {step} of {task} starts on a spent budget"
        );
        let rejections =
            account.last_rejecter.as_ref().and_then(|gate| account.rejections.get(gate));
        let is_allowed = rejections.is_none_or(|count| *count <= max_gate_corrections);
        require!(is_allowed || step != StepKind::Correct, "P7: {task} is corrected past its cap");
        if was_left && (step.is_gate() || step == StepKind::Correct) {
            self.coverage.count("rescue: dispatch_pending left by an earlier leader");
        }
        self.history.attempts.insert(
            token,
            Attempt { task: task.clone(), step, worker: worker.clone(), answer: None },
        );
        Ok(())
    }

    /// Returns whether this is the result's first time.
    fn book_result(
        &mut self,
        term: u64,
        task: &TaskKey,
        token: Token,
        answer: &Answer,
    ) -> Result<bool, String> {
        if let Some(first) = self.history.answer(token) {
            require!(
                first == answer,
                "P3: #{} got {first:?}, and its repeat {answer:?}",
                token.sequence
            );
            self.coverage.count("repeat: a result got its first answer");
            return Ok(false);
        }
        let Account { turn, may_merge, .. } = self.history.account(task)?;
        *may_merge &= answer.status != Status::Blocked;
        require!(
            *turn == Turn::Running(token),
            "P4: the result of #{} is accepted, and {task} was {turn:?}",
            token.sequence
        );
        *turn = answer
            .next_action
            .clone()
            .map_or(Turn::Resting, |step| Turn::Pending { step, since_term: term });
        self.history
            .attempts
            .entry(token)
            .and_modify(|attempt| attempt.answer = Some(answer.clone()));
        Ok(true)
    }

    /// Returns whether the attempt still had its step.
    fn take_back(&mut self, term: u64, token: Token) -> Result<bool, String> {
        let Attempt { task, step, .. } =
            self.history.attempts.get(&token).ok_or("no such attempt")?.clone();
        let turn = &mut self.history.account(&task)?.turn;
        let had_it = *turn == Turn::Running(token);
        if had_it {
            *turn = Turn::Pending { step, since_term: term };
        }
        Ok(had_it)
    }

    fn count_refusal(&mut self, rejection: &Rejection) {
        self.coverage.count(match rejection {
            Rejection::StaleToken { .. } => "refusal: stale token",
            Rejection::WrongStep { .. } => "refusal: wrong gate",
            Rejection::WrongStatus { .. } => "refusal: wrong status",
            Rejection::Landing { .. } => "refusal: a change to a task that may land",
            Rejection::Outdated(_) => "refusal: a leader's outdated decision",
            Rejection::NoSuchApproval(_) => "refusal: an answer to a void request",
            _ => "refusal: other",
        });
    }

    /// Compares each account with its task.
    pub(super) fn audit(&mut self) -> Result<(), String> {
        let state = self.history.state().clone();
        for (key, account) in &mut self.history.accounts {
            let task = state.task(key).map_err(|_| format!("P1: {key} is lost"))?;
            let owner = if let Turn::Running(token) = account.turn { Some(token) } else { None };
            require!(
                task.running() == owner,
                "P4: {key} is run by {:?}, not by {owner:?}",
                task.running()
            );
            require!(
                task.spent() == account.spent(),
                "P7: {key} has spent {}, not {}",
                account.spent(),
                task.spent()
            );
            let keeps_ceilings =
                task.ceilings.map_or(task.attempts.is_empty(), |own| own == account.ceilings);
            require!(keeps_ceilings, "P7: {key} has the ceilings {:?}", task.ceilings);
            let kinds = task.events.iter().map(|event| &event.kind);
            let restarts = kinds.clone().filter(|kind| {
                matches!(
                    kind,
                    EventKind::Updated { .. } | EventKind::Unblocked { .. } | EventKind::Retried
                )
            });
            require!(
                restarts.count() == account.restarts,
                "a request on {key} has taken effect twice"
            );
            for kind in kinds.skip(std::mem::replace(&mut account.events_seen, task.events.len())) {
                if let EventKind::Blocked(block) = kind {
                    self.coverage.count(format!("block: {}", block.origin));
                }
            }
        }
        Ok(())
    }
}

pub(super) fn merge_row(result: &MergeResult) -> &'static str {
    match result {
        MergeResult::Landed { .. } => "merge: landed",
        MergeResult::Rebased(_) => "merge: brought up to date",
        MergeResult::Conflict(_) => "merge: conflict",
        MergeResult::Refused(_) => "merge: refused by the remote",
    }
}
