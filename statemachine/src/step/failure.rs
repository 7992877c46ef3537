//! What follows an attempt that has reached no result: a new try, a wait or a block.

use gateraft_guards::guard;

use crate::outage::provider_of;
use crate::{
    AttemptId, BlockOrigin, Ending, Failure, Outcome, Reason, Rejection, Reply, Service, State,
    Step, StepKind, StepState, Task, TaskEventKind, TaskKey, limits,
};

impl State {
    /// Tries a failed step again, or blocks its task. A failure never counts as an approval, and
    /// uses up no correction.
    pub(crate) fn record_failure(
        &mut self,
        key: &TaskKey,
        attempt_id: AttemptId,
        failure: Failure,
        reason: String,
    ) -> Outcome {
        let fits = |step: &StepKind| match failure {
            Failure::Infra | Failure::RemoteOutage | Failure::PushRefused => true,
            Failure::Postponed { .. } => {
                matches!(step, StepKind::Publish | StepKind::Merge | StepKind::BuildCandidate)
            }
            Failure::OverBudget | Failure::ProviderOutage { .. } => {
                provider_of(step, false).is_some()
            }
            Failure::CannotStack => step.is_dev() || *step == StepKind::Rebase,
            Failure::AgentCrashed | Failure::AgentFailed | Failure::Question => step.is_dev(),
        };
        let (mut task, ending) = self.reported_attempt(key, attempt_id, fits)?;
        let (step, running) = match (ending, task.step(), self.running(attempt_id)) {
            (None, Some(step), Some(running)) => (step.clone(), running),
            (Some(Ending::Failure(first)), ..) if guard!("failure-repeat") => {
                return Ok(Reply::Answer(first));
            }
            _ => return Err(Rejection::StaleAttempt { task: key.clone(), attempt_id }),
        };
        let action = running.action.clone();
        let (kind, since) = (step.kind.clone(), self.now);
        let delayed = |delay_ms| StepState::Delayed { failed: attempt_id, since, delay_ms };
        let outage = match failure {
            Failure::RemoteOutage => Some((Service::Remote, 0)),
            Failure::ProviderOutage { retry_after_ms } => {
                provider_of(&kind, task.is_by_fallback(attempt_id)).zip(Some(retry_after_ms))
            }
            _ => None,
        };
        self.end_outages_behind(&task, attempt_id, outage.as_ref().map(|(service, _)| service));
        match (failure, limits::RETRY_DELAYS_MS.get(step.failures as usize)) {
            (Failure::OverBudget, _) => {
                self.block(&mut task, BlockOrigin::Budget, Reason::Text(reason))
            }
            (Failure::AgentFailed, _) => {
                self.end_crash_streak(&task);
                self.block(&mut task, BlockOrigin::Agent, Reason::Text(reason));
            }
            (Failure::Question, _) => {
                self.end_crash_streak(&task);
                // Work that was finished without the answer is of no use.
                task.extras().unheard.clear();
                self.block(&mut task, BlockOrigin::Question, Reason::Text(reason));
            }
            (Failure::PushRefused, _) => {
                self.give_up(&mut task, Reason::PushRefused { cause: reason })
            }
            (Failure::CannotStack, _) => self.await_landing_below(&mut task, reason),
            (Failure::RemoteOutage | Failure::ProviderOutage { .. }, _) => {
                if let Some((service, retry_after_ms)) = outage {
                    self.meet_outage(&mut task, attempt_id, service, retry_after_ms, &reason);
                }
                if step.postponements >= limits::KEPT_POSTPONEMENTS {
                    task.forget_attempt_before_last();
                }
                if kind.is_dev() {
                    // The task then takes the project's current config with its next agent.
                    self.release_agent(&mut task);
                }
                let postponements = step.postponements.saturating_add(1);
                let step = Step { state: StepState::Queued, postponements, ..step };
                self.await_dispatch(&mut task, step, action, None);
            }
            (Failure::AgentCrashed, _) => {
                self.remove_crashed_agent(&mut task, &reason);
                let crashes = step.crashes + 1;
                if crashes >= limits::CRASHES_PER_STEP && guard!("crashes-of-a-step") {
                    let reason = Reason::AgentKeptCrashing { step: kind, crashes, cause: reason };
                    self.block(&mut task, BlockOrigin::Agent, reason);
                } else {
                    let step = Step { state: delayed(limits::RETRY_DELAYS_MS[0]), crashes, ..step };
                    self.await_dispatch(&mut task, step, action, None);
                }
            }
            (Failure::Postponed { retry_after_ms }, _) => {
                let backoff = limits::doubled_wait(limits::POSTPONEMENT_MS, step.postponements);
                let wait_ms = retry_after_ms.clamp(backoff, limits::LONGEST_RETRY_AFTER_MS);
                if step.postponements >= limits::KEPT_POSTPONEMENTS {
                    task.attempts.remove(task.attempts.len() - 2);
                }
                task.record(self.now, TaskEventKind::Postponed { step: kind, reason, wait_ms });
                let postponements = step.postponements.saturating_add(1);
                let step = Step { state: delayed(wait_ms), postponements, ..step };
                self.await_dispatch(&mut task, step, action, None);
            }
            (Failure::Infra, Some(&delay_ms)) => {
                task.record(self.now, TaskEventKind::Failed { step: kind, reason });
                let step = Step {
                    state: delayed(delay_ms),
                    failures: step.failures + u32::from(guard!("tries-of-a-step")),
                    ..step
                };
                self.await_dispatch(&mut task, step, action, None);
            }
            (Failure::Infra, None) => {
                let reason =
                    Reason::NoResult { step: kind, tries: step.failures + 1, cause: reason };
                self.give_up(&mut task, reason);
            }
        }
        self.store_result(task, attempt_id, Ending::Failure)
    }
}

impl Task {
    /// Forgets the attempt before the running one if it failed and left nothing, so that no outage
    /// uses up the task's attempts.
    fn forget_attempt_before_last(&mut self) {
        let Some(index) = self.attempts.len().checked_sub(2) else { return };
        let attempt = &self.attempts[index];
        let attempt_id = attempt.attempt_id;
        let drafts = self.draft().into_iter().chain(self.pushed_draft());
        let revisions =
            drafts.map(|draft| &draft.revision).chain(&self.revision).chain(&self.landing);
        if matches!(attempt.ending, Some(Ending::Failure(_)))
            && attempt.counted_cost().unwrap_or_default().micros == 0
            && revisions.into_iter().all(|revision| revision.attempt_id != attempt_id)
        {
            self.attempts.remove(index);
            self.extras().by_fallback.retain(|other| *other != attempt_id);
        }
    }
}
