//! The rules from a person's command to merge until the change is on the base.
//!
//! Only a `merge` step pushes to the base, and only the commit in the task's `landing`. While that
//! is set, the commit may be on the base or on its way there, so the task cannot be changed.

use std::sync::Arc;

use gateraft_guards::{guard, planted};

use crate::task::commands::{unchanged, wrong_status};
use crate::{
    Action, AttemptId, BlockOrigin, Correction, Counted, Ending, Feature, GateName, MergeResult,
    Outcome, Phase, QueuedMerge, Reason, Rejection, Reply, Revision, State, StepKind, Task,
    TaskEventKind, TaskKey, Wanted, limits,
};

impl State {
    /// Puts an approved task in the merge line. `seen` is the id of the commit that the person
    /// means, or its first digits.
    pub(crate) fn merge(
        &mut self,
        key: &TaskKey,
        seen: Option<&str>,
        accepts_concerns: bool,
    ) -> Outcome {
        let mut task = self.edit(key)?;
        let is_under_way = task.merge.is_some() || task.phase == Phase::Done;
        if !is_under_way && !task.is_mergeable() && guard!("merge-only-approved") {
            return wrong_status(&task, Wanted::Merge);
        }
        let asked_at = task.merge.as_ref().map(|merge| &merge.asked_at);
        let mut commits = task.commit().into_iter().chain(asked_at);
        if let Some(seen) = seen.filter(|seen| !commits.any(|c| c.as_str().starts_with(seen)))
            && guard!("merge-what-was-seen")
        {
            let at = task.commit().cloned();
            return Err(Rejection::MovedOn { task: key.clone(), seen: seen.into(), at });
        }
        if is_under_way {
            return unchanged(&task);
        }
        match task.concerns().len() {
            0 => {}
            count if accepts_concerns || planted!("concern-needs-consent") => {
                task.record(self.now, TaskEventKind::ConcernsAccepted { count })
            }
            count => return Err(Rejection::Concerns { task: key.clone(), count }),
        }
        self.queue_for_merge(&mut task);
        self.store_and_reply(task)
    }

    /// Puts the task at the end of the merge line, and queues its next step. A person must have
    /// accepted its concerns.
    pub(crate) fn queue_for_merge(&mut self, task: &mut Task) {
        let Some(asked_at) = task.commit().cloned() else { return };
        // The approvals also hold under a newer config with the same gates and base, such as one
        // with a corrected address.
        let (own, current) = (self.config_of(task), self.projects[&task.key.project].current());
        if task.phase != Phase::AwaitingUser
            && own.has_gates_of(current)
            && own.base == current.base
            && (task.pull_request().is_none() || own.shares_pull_requests_with(current))
        {
            self.adopt_config(task);
        }
        self.last_merge_number += 1;
        task.record(self.now, TaskEventKind::MergeRequested { commit: asked_at.clone() });
        let (base, number) = (self.config_of(task).target(), self.last_merge_number);
        let accepted = task.concerns().into_iter().cloned().collect();
        task.merge = Some(QueuedMerge { base, number, asked_at, updates: 0, accepted });
        // The project may have gained its `[github]` table since the task was approved, because a
        // push was refused.
        if self.goes_by_pull_request(task)
            && task.pull_request().is_none()
            && task.landing.is_none()
        {
            return self.enqueue_publish(task);
        }
        self.enqueue(task, Action::Merge, None);
    }

    /// Records the one commit that this merge may push.
    pub(crate) fn record_landing(&mut self, key: &TaskKey, landing: Revision) -> Outcome {
        let attempt_id = landing.attempt_id;
        let (mut task, ending) =
            self.reported_attempt(key, attempt_id, |step| *step == StepKind::Merge)?;
        if ending.is_some() && guard!("landing-from-owner") {
            return Err(Rejection::StaleAttempt { task: key.clone(), attempt_id });
        }
        match &task.landing {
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
        let fits = |step: &StepKind| match &result {
            MergeResult::Landed { .. } | MergeResult::Refused(_) => *step == StepKind::Merge,
            MergeResult::Rebased(revision) if revision.attempt_id != attempt_id => false,
            _ => matches!(step, StepKind::Merge | StepKind::Rebase),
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
        if task.revision.is_none() && !matches!(result, MergeResult::Rebased(_)) {
            return Err(Rejection::WrongStep { attempt_id, step: StepKind::Rebase });
        }
        let landing = task.landing.take();
        match result {
            MergeResult::Landed { by_others } => {
                task.merged_as = landing.filter(|_| !by_others).map(|landing| landing.commit);
                task.record(self.now, TaskEventKind::Merged { commit: task.merged_as.clone() });
                self.set_inactive_phase(&mut task, Phase::Done);
            }
            MergeResult::Rebased(revision) => self.take_rebased(&mut task, revision),
            MergeResult::Conflict(diagnosis) => {
                let base = &self.config_of(&task).base;
                let conflict = |diagnosis| Reason::Conflict { base: base.clone(), diagnosis };
                let reason = self.reason_to_store(conflict(Some(diagnosis.clone())));
                let correction =
                    self.correction(GateName::merge(), conflict(None), Reason::Text(diagnosis));
                task.record(self.now, TaskEventKind::Conflict { reason });
                self.request_correction(&mut task, correction);
            }
            MergeResult::Refused(reason) => {
                // Only a push keeps its landing commit. If a pull request is merged late, a poll
                // finds that.
                let is_push = task.pull_request().is_none();
                task.landing = landing.filter(|it| {
                    is_push && may_still_be_pushing(&task, it) && guard!("landing-stays-in-doubt")
                });
                self.block(&mut task, BlockOrigin::Infra, Reason::Text(reason));
            }
        }
        let answer = self.store_result(task, attempt_id, Ending::Merge);
        self.start_dependents(key);
        answer
    }

    /// Makes a rebased commit the task's work. No approval covers it, so it goes through every
    /// gate.
    fn take_rebased(&mut self, task: &mut Task, revision: Revision) {
        if let Some(merge) = &mut task.merge {
            merge.updates += 1;
            if merge.updates > limits::UPDATES_PER_MERGE && guard!("updates-of-a-merge") {
                let reason = Reason::BaseKeptMoving {
                    base: merge.base.branch.clone(),
                    updates: limits::UPDATES_PER_MERGE,
                };
                return self.block(task, BlockOrigin::Infra, reason);
            }
        }
        let (commit, base_commit) = (revision.commit.clone(), revision.base_commit.clone());
        let is_pin = task.revision.is_none();
        let event = match task.commit() {
            None => TaskEventKind::Pinned { commit },
            Some(old) if *old == commit => TaskEventKind::UpToDate,
            Some(_) => TaskEventKind::Rebased { commit, base_commit },
        };
        task.record(self.now, event);
        task.accept(revision, self.config_of(task));
        // An attempt has only one ref. If it used that to pin a branch, the next attempt does the
        // rebase.
        task.wants_rebase = is_pin && task.pending_correction.is_none();
        self.resume(task);
    }

    pub(crate) fn request_changes(&mut self, key: &TaskKey, comment: Arc<str>) -> Outcome {
        let mut task = self.edit_unless_landing(key)?;
        if !task.is_mergeable() {
            return wrong_status(&task, Wanted::RequestChanges);
        }
        Rejection::unless_room(Counted::Attempts, task.attempts.len(), limits::ATTEMPTS_PER_TASK)?;
        self.return_with_comment(&mut task, comment);
        self.store_and_reply(task)
    }

    /// Sends approved work back with a person's comment, which also becomes a note for later
    /// prompts.
    pub(crate) fn return_with_comment(&mut self, task: &mut Task, comment: Arc<str>) {
        let Some(commit) = task.commit() else { return };
        let reason = Reason::PersonAskedForChanges { commit: commit.clone() };
        let correction =
            self.correction(GateName::user(), reason, Reason::Text(comment.to_string()));
        task.record(self.now, TaskEventKind::SentBack { comment: comment.clone() });
        task.add_note(comment);
        if self.has(Feature::Drafts) {
            task.writing().request = Some(correction.clone());
        }
        self.request_correction(task, correction);
    }

    /// Queues a correction for a person's comment or a conflict. It counts against no gate's cap.
    /// It cannot loop, since each follows a person's command and its result waits for a person
    /// again.
    fn request_correction(&mut self, task: &mut Task, correction: Arc<Correction>) {
        task.merge.take_if(|_| guard!("correction-leaves-the-line"));
        task.wants_rebase = false;
        task.pending_correction = Some(correction);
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
