//! What workers report apart from verdicts: commits, failures and spend.

use crate::{
    Answer, Ending, EventKind, Failure, Money, Origin, Outcome, Place, Rejection, Reply, Revision,
    State, Step, StepKind, Task, TaskKey, Token, limits,
};

impl State {
    /// The task of a report, and how its attempt has ended, if it has. An attempt without an ending
    /// is the one that owns the task's step.
    pub(super) fn reporting(
        &self,
        key: &TaskKey,
        token: Token,
        fits: impl Fn(&StepKind) -> bool,
    ) -> Result<(Task, Option<Ending>), Rejection> {
        let task = self.edit(key)?;
        let attempt =
            task.attempt(token).ok_or(Rejection::StaleToken { task: key.clone(), token })?;
        if !fits(&attempt.step) {
            return Err(Rejection::WrongStep { token, step: attempt.step.clone() });
        }
        let ending = attempt.ending.clone();
        Ok((task, ending))
    }

    /// Stores a task that has taken an attempt's result, with the answer that any retry will get.
    pub(super) fn answer(
        &mut self,
        mut task: Task,
        token: Token,
        ending: fn(Answer) -> Ending,
    ) -> Outcome {
        let next_action = task.step().map(|step| step.kind.clone());
        let answer = Answer { status: task.status(), next_action };
        if let Some(attempt) = task.attempt_mut(token) {
            attempt.ending = Some(ending(answer.clone()));
        }
        self.store(task);
        Ok(Reply::Answer(answer))
    }

    /// Fixes the commit that a submitted branch stands for, before the first check runs.
    pub(super) fn pin_revision(&mut self, key: &TaskKey, revision: Revision) -> Outcome {
        let token = revision.token;
        let (mut task, ending) = self.reporting(key, token, StepKind::is_gate)?;
        if ending.is_some() {
            return Err(Rejection::StaleToken { task: key.clone(), token });
        }
        match &task.revision {
            Some(pinned) if *pinned == revision => {}
            Some(_) => {
                return Err(Rejection::WrongCommit { task: key.clone(), commit: revision.commit });
            }
            None => {
                task.record(self.now, EventKind::Pinned { commit: revision.commit.clone() });
                task.accept(revision, self.pipeline_of(&task));
                self.store(task);
            }
        }
        Ok(Reply::Done)
    }

    /// Accepts the agent's commit. No earlier approval covers it, so it starts at the first gate.
    pub(super) fn record_revision(&mut self, key: &TaskKey, revision: Revision) -> Outcome {
        let token = revision.token;
        let (mut task, ending) = self.reporting(key, token, StepKind::is_dev)?;
        match ending {
            None => {}
            Some(Ending::Revision(first)) => return Ok(Reply::Answer(first)),
            Some(_) => return Err(Rejection::StaleToken { task: key.clone(), token }),
        }
        task.record(self.now, EventKind::Revised { commit: revision.commit.clone() });
        task.accept(revision, self.pipeline_of(&task));
        task.request = None;
        self.end_crash_streak(&task);
        self.enqueue_first_gate(&mut task);
        self.answer(task, token, Ending::Revision)
    }

    /// A step without a result neither approves nor spends a correction.
    pub(super) fn record_failure(
        &mut self,
        key: &TaskKey,
        token: Token,
        failure: Failure,
        reason: String,
    ) -> Outcome {
        let fits = |step: &StepKind| match failure {
            Failure::Infra => true,
            Failure::Postponed { .. } => matches!(step, StepKind::Publish | StepKind::Merge),
            Failure::OverBudget => step.is_dev() || step.is_gate(),
            Failure::AgentCrashed | Failure::AgentFailed => step.is_dev(),
        };
        let (mut task, ending) = self.reporting(key, token, fits)?;
        let (step, running) = match (ending, task.step(), self.running(token)) {
            (None, Some(step), Some(running)) => (step.clone(), running),
            (Some(Ending::Failure(first)), ..) => return Ok(Reply::Answer(first)),
            _ => return Err(Rejection::StaleToken { task: key.clone(), token }),
        };
        let action = running.action.clone();
        let (kind, since) = (step.kind.clone(), self.now);
        let delayed = |delay_ms| Place::Delayed { failed: token, since, delay_ms };
        match (failure, limits::RETRY_DELAYS_MS.get(step.failures as usize)) {
            (Failure::OverBudget, _) => self.block(&mut task, Origin::Budget, reason),
            (Failure::AgentFailed, _) => {
                self.end_crash_streak(&task);
                self.block(&mut task, Origin::Agent, reason);
            }
            (Failure::AgentCrashed, _) => {
                self.bury_agent(&mut task, &reason);
                let crashes = step.crashes + 1;
                if crashes >= limits::CRASHES_PER_STEP {
                    let reason = format!("{kind} crashed its agent {crashes} times: {reason}");
                    self.block(&mut task, Origin::Agent, reason);
                } else {
                    let step = Step { place: delayed(limits::RETRY_DELAYS_MS[0]), crashes, ..step };
                    self.await_dispatch(&mut task, step, action, None);
                }
            }
            (Failure::Postponed { retry_after_ms }, _) => {
                let [first, longest] = limits::POSTPONEMENT_MS;
                let backoff = (first << step.postponements.min(20)).min(longest);
                let wait_ms = retry_after_ms.clamp(backoff, limits::LONGEST_RETRY_AFTER_MS);
                if step.postponements >= limits::KEPT_POSTPONEMENTS {
                    task.attempts.remove(task.attempts.len() - 2);
                }
                task.record(self.now, EventKind::Postponed { step: kind, reason, wait_ms });
                let postponements = step.postponements.saturating_add(1);
                let step = Step { place: delayed(wait_ms), postponements, ..step };
                self.await_dispatch(&mut task, step, action, None);
            }
            (Failure::Infra, Some(&delay_ms)) => {
                task.record(self.now, EventKind::Failed { step: kind, reason });
                let step = Step { place: delayed(delay_ms), failures: step.failures + 1, ..step };
                self.await_dispatch(&mut task, step, action, None);
            }
            (Failure::Infra, None) => {
                let reason =
                    format!("{kind} reached no result in {} tries: {reason}", step.failures + 1);
                self.block(&mut task, Origin::Infra, reason);
            }
        }
        self.answer(task, token, Ending::Failure)
    }

    /// Money is spent whether or not the work is accepted, so a superseded attempt may report too.
    pub(super) fn record_spend(
        &mut self,
        key: &TaskKey,
        token: Token,
        total: Money,
        partial: bool,
    ) -> Outcome {
        let (mut task, _) = self.reporting(key, token, |_| true)?;
        if let Some(attempt) = task.attempt_mut(token) {
            let micros = total.micros.saturating_sub(attempt.cost.unwrap_or_default().micros);
            // Reports may come out of order, and the one that is not partial was the last.
            attempt.cost_is_partial =
                partial && (attempt.cost_is_partial || attempt.cost.is_none());
            attempt.cost = attempt.cost.max(Some(total));
            if micros > 0 {
                let now = self.now;
                self.project_mut(&key.project).add_spend(now, Money { micros });
            }
        }
        self.enforce_ceilings(&mut task);
        self.store(task);
        Ok(Reply::Done)
    }
}
