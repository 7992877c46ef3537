//! What all reports of an attempt share, and the reports of commits.

use std::sync::Arc;

use gateraft_guards::{guard, planted};

use crate::{
    Answer, AttemptId, Ending, Feature, Outcome, Rejection, Reply, Revision, State, StepKind, Task,
    TaskEventKind, TaskKey,
};

impl State {
    /// A copy of the task that a report is for, and how the attempt has ended. An attempt without
    /// an ending owns the task's step. The report is refused unless `fits` accepts the attempt's
    /// step.
    pub(crate) fn reported_attempt(
        &self,
        key: &TaskKey,
        attempt_id: AttemptId,
        fits: impl Fn(&StepKind) -> bool,
    ) -> Result<(Task, Option<Ending>), Rejection> {
        let task = self.edit(key)?;
        let attempt = task
            .attempt(attempt_id)
            .ok_or(Rejection::StaleAttempt { task: key.clone(), attempt_id })?;
        if !fits(&attempt.step) && guard!("report-fits-step") {
            return Err(Rejection::WrongStep { attempt_id, step: attempt.step.clone() });
        }
        let ending = attempt.ending.clone();
        Ok((task, ending))
    }

    /// Stores a task after an attempt's result was accepted, with the answer that any retry will
    /// get.
    pub(crate) fn store_result(
        &mut self,
        mut task: Task,
        attempt_id: AttemptId,
        ending: fn(Answer) -> Ending,
    ) -> Outcome {
        let next_action = task.step().map(|step| step.kind.clone());
        let answer = Answer { status: task.status(), next_action };
        if let Some(attempt) = task.attempt_mut(attempt_id) {
            attempt.ending = Some(ending(answer.clone()));
        }
        if !matches!(ending(answer.clone()), Ending::Failure(_)) {
            self.end_outages_behind(&task, attempt_id, None);
        }
        self.store(task);
        Ok(Reply::Answer(answer))
    }

    /// Records the commit that a submitted branch is at, before the first check runs.
    pub(crate) fn pin_revision(&mut self, key: &TaskKey, revision: Revision) -> Outcome {
        let attempt_id = revision.attempt_id;
        let (mut task, ending) = self.reported_attempt(key, attempt_id, StepKind::is_gate)?;
        if ending.is_some() && guard!("pin-from-owner") {
            return Err(Rejection::StaleAttempt { task: key.clone(), attempt_id });
        }
        if task.pull_request().is_some_and(|it| it.branch.is_none() && it.head != revision.commit)
            && self.has(Feature::Forges)
            && guard!("fork-runs-what-was-allowed")
        {
            return Err(Rejection::WrongCommit { task: key.clone(), commit: revision.commit });
        }
        match &task.revision {
            Some(pinned) if *pinned == revision => {}
            Some(_) if guard!("pin-once") => {
                return Err(Rejection::WrongCommit { task: key.clone(), commit: revision.commit });
            }
            _ => {
                task.record(self.now, TaskEventKind::Pinned { commit: revision.commit.clone() });
                task.accept(revision, self.config_of(&task));
                self.store(task);
            }
        }
        Ok(Reply::Done)
    }

    /// Accepts the agent's commit. No earlier approval covers it, so it starts at the first gate.
    pub(crate) fn record_revision(
        &mut self,
        key: &TaskKey,
        revision: Revision,
        summary: Option<Arc<str>>,
    ) -> Outcome {
        let attempt_id = revision.attempt_id;
        let (mut task, ending) = self.reported_attempt(key, attempt_id, StepKind::is_dev)?;
        match ending {
            None => {}
            Some(Ending::Superseded) if planted!("revision-from-owner") => {}
            Some(Ending::Revision(first)) if guard!("revision-repeat") => {
                return Ok(Reply::Answer(first));
            }
            Some(_) => return Err(Rejection::StaleAttempt { task: key.clone(), attempt_id }),
        }
        task.record(self.now, TaskEventKind::Revised { commit: revision.commit.clone() });
        task.accept(revision, self.config_of(&task));
        task.pending_correction = None;
        if planted!("corrections-outlive-revisions") {
            task.corrections.clear();
        }
        task.drop_drafts();
        if let Some(summary) = summary {
            task.extras().summaries.push((attempt_id, summary));
        }
        self.end_crash_streak(&task);
        self.enqueue_first_gate(&mut task);
        self.store_result(task, attempt_id, Ending::Revision)
    }
}
