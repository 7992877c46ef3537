//! The results that workers report for the merge line, and the rules for a task that merges alone.
//!
//! Such a task's `merge` step pushes only the commit in its `landing`. While that is set, the commit
//! may be on the base or on its way there, so the task cannot be changed.

use gateraft_guards::{guard, planted};

use crate::{
    Action, AttemptId, BlockOrigin, Ending, GateName, MergeResult, Outcome, Phase, Reason,
    Rejection, Reply, Revision, State, StepKind, Task, TaskEventKind, TaskKey,
};

impl State {
    /// Records the one commit that this merge may push.
    pub(crate) fn record_landing(&mut self, key: &TaskKey, landing: Revision) -> Outcome {
        let attempt_id = landing.attempt_id;
        let (mut task, ending) =
            self.reported_attempt(key, attempt_id, |step| *step == StepKind::Merge)?;
        if ending.is_some() && guard!("landing-from-owner") {
            return Err(Rejection::StaleAttempt { task: key.clone(), attempt_id });
        }
        match &task.landing {
            _ if self.lands_candidate(&task) => {
                return Err(Rejection::WrongCommit { task: key.clone(), commit: landing.commit });
            }
            Some(recorded) if *recorded == landing => {}
            Some(_) if guard!("one-landing") => {
                return Err(Rejection::WrongCommit { task: key.clone(), commit: landing.commit });
            }
            _ => {
                task.record(self.now, TaskEventKind::Landing { commit: landing.commit.clone() });
                task.landing = Some(landing);
                self.store(task);
            }
        }
        Ok(Reply::Done)
    }

    pub(crate) fn record_merge(
        &mut self,
        key: &TaskKey,
        attempt_id: AttemptId,
        result: MergeResult,
    ) -> Outcome {
        use MergeResult::*;
        let fits = |step: &StepKind| match &result {
            Landed { .. } | Refused(_) | BaseMoved => *step == StepKind::Merge,
            Rebased(revision) if revision.attempt_id != attempt_id => false,
            Rebased(_) | Conflict(_) => matches!(step, StepKind::Merge | StepKind::Rebase),
            Built { .. } => *step == StepKind::BuildCandidate,
            LandedLate(_) => matches!(step, StepKind::Merge | StepKind::BuildCandidate),
            Clash(_) => matches!(step, StepKind::FindClash { .. }),
        };
        let (mut task, ending) = self.reported_attempt(key, attempt_id, fits)?;
        match ending {
            None => {}
            Some(Ending::Superseded) if planted!("merge-result-from-owner") => {}
            Some(Ending::Merge(first)) if guard!("merge-result-repeat") => {
                return Ok(Reply::Answer(first));
            }
            Some(_) => return Err(Rejection::StaleAttempt { task: key.clone(), attempt_id }),
        }
        if task.revision.is_none() && !matches!(result, Rebased(_)) {
            return Err(Rejection::WrongStep { attempt_id, step: StepKind::Rebase });
        }
        let is_in_doubt = |commit| {
            self.doubtful_pushes().any(|it| it.project == key.project && it.commit == commit)
        };
        let (mut landed, mut landed_late) = (vec![key.clone()], None);
        match (result, self.lands_candidate(&task)) {
            (Built { parent, commits, is_one_by_one }, _) => {
                self.take_built(&mut task, attempt_id, parent, commits, is_one_by_one)?
            }
            (Clash(clash), _) => self.take_clash(&mut task, clash),
            (LandedLate(commit), false) if is_in_doubt(commit.clone()) => {
                if let Some((base, mut line)) = self.edit_line(&task) {
                    line.build.take_if(|build| build.tasks[0] == *key);
                    self.store_line(&base, line);
                }
                self.enqueue(&mut task, Action::Merge, None);
                landed_late = Some(commit);
            }
            (Landed { by_others: false }, true) => {
                let links = self.line_of(&task).into_iter().flat_map(|line| line.landing());
                landed = links.map(|link| link.task.clone()).collect();
                self.land_candidate(&mut task);
            }
            (BaseMoved, true) => self.start_over(&mut task),
            (Refused(reason), _) => self.take_refusal(&mut task, attempt_id, reason),
            (Landed { by_others }, false) => {
                task.merged_as = task.landing.take().filter(|_| !by_others).map(|it| it.commit);
                task.record(self.now, TaskEventKind::Merged { commit: task.merged_as.clone() });
                self.set_inactive_phase(&mut task, Phase::Done);
            }
            (Rebased(revision), false) => self.take_rebased(&mut task, revision),
            (Conflict(diagnosis), false) => self.take_conflict(&mut task, diagnosis),
            _ => return Err(Rejection::WrongStep { attempt_id, step: StepKind::Merge }),
        }
        let answer = self.store_result(task, attempt_id, Ending::Merge);
        landed.iter().for_each(|key| self.start_dependents(key));
        landed_late.iter().for_each(|commit| drop(self.note_push(&key.project, commit, true)));
        answer
    }

    fn take_conflict(&mut self, task: &mut Task, diagnosis: String) {
        task.landing = None;
        let base = &self.config_of(task).base;
        let conflict = |diagnosis| Reason::Conflict { base: base.clone(), diagnosis };
        let reason = self.reason_to_store(conflict(Some(diagnosis.clone())));
        let correction =
            self.correction(GateName::merge(), conflict(None), Reason::Text(diagnosis));
        task.record(self.now, TaskEventKind::Conflict { reason });
        task.count_conflict();
        self.request_correction(task, correction);
    }

    fn take_refusal(&mut self, task: &mut Task, attempt_id: AttemptId, reason: String) {
        let landing = task.landing.take();
        if let Some(landing) = landing.clone()
            && task.has_unanswered_push(landing.attempt_id, Some(attempt_id))
            && guard!("refused-push-stays-in-doubt")
        {
            self.doubt_own_push(task, landing);
        }
        // Only a push keeps its landing commit. If a pull request is merged late, a poll finds that.
        let is_push = task.pull_request().is_none();
        task.landing = landing.filter(|it| {
            is_push && may_still_be_pushing(task, it) && guard!("landing-stays-in-doubt")
        });
        self.block(task, BlockOrigin::Infra, Reason::Text(reason));
    }

    /// Makes a rebased commit the task's work. No approval covers it, so it goes through every
    /// gate.
    fn take_rebased(&mut self, task: &mut Task, revision: Revision) {
        task.landing = None;
        if let Some(reason) = task.count_update() {
            return self.block(task, BlockOrigin::Infra, reason);
        }
        let (commit, base_commit) = (revision.commit.clone(), revision.base_commit.clone());
        let is_pin = task.revision.is_none();
        let event = match task.commit() {
            None => TaskEventKind::Pinned { commit },
            Some(old) if *old == commit => TaskEventKind::UpToDate,
            Some(_) => TaskEventKind::Rebased { commit, base_commit },
        };
        task.record(self.now, event);
        if task.step().is_some_and(|step| step.kind == StepKind::Merge) {
            task.forget_stood_on();
            self.follow_base(task, &revision);
        }
        task.accept(revision, self.config_of(task));
        // An attempt has only one ref. If it used that to pin a branch, the next attempt does the
        // rebase.
        task.wants_rebase = is_pin && task.pending_correction.is_none();
        self.resume(task);
    }
}

/// Whether the previous attempt may still be pushing the landing commit, because it never reported
/// a result. The landing commit must then be kept, though the latest attempt was refused.
fn may_still_be_pushing(task: &Task, landing: &Revision) -> bool {
    task.attempts.iter().nth_back(1).is_some_and(|before| {
        before.attempt_id >= landing.attempt_id && !matches!(before.ending, Some(Ending::Merge(_)))
    })
}
