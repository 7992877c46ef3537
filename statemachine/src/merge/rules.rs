//! From a person's command to merge, to the change on the base branch.
//!
//! Only a `merge` step pushes to the base, and only the commit in the task's `landing`. While one
//! is recorded, the base may hold it or come to hold it, so the task cannot be changed.

use std::sync::Arc;

use super::tasks::{unchanged, wrong_status};
use crate::{
    Action, Correction, Ending, EventKind, Merge, MergeResult, Origin, Outcome, Phase, Rejection,
    Reply, Revision, State, StepKind, Task, TaskKey, Token, limits,
};

impl State {
    /// `seen` is the commit that the person means, or its start.
    pub(super) fn merge(&mut self, key: &TaskKey, seen: Option<&str>) -> Outcome {
        let mut task = self.edit(key)?;
        let is_under_way = task.merge.is_some() || task.phase == Phase::Done;
        if !is_under_way && !task.is_mergeable() {
            return wrong_status(&task, "merged");
        }
        let asked_at = task.merge.as_ref().map(|merge| &merge.asked_at);
        let mut commits = task.commit().into_iter().chain(asked_at);
        if let Some(seen) = seen.filter(|seen| !commits.any(|c| c.as_str().starts_with(seen))) {
            let at = task.commit().cloned();
            return Err(Rejection::MovedOn { task: key.clone(), seen: seen.into(), at });
        }
        if is_under_way {
            return unchanged(&task);
        }
        self.join_line(&mut task);
        self.changed(task)
    }

    pub(super) fn join_line(&mut self, task: &mut Task) {
        let Some(asked_at) = task.commit().cloned() else { return };
        // The approvals hold under settings that differ in other ways, such as a mended address.
        let (own, current) = (self.pipeline_of(task), self.projects[&task.key.project].current());
        if task.phase != Phase::AwaitingUser
            && own.gates == current.gates
            && own.base == current.base
            && (task.pull_request().is_none() || own.shares_pull_requests_with(current))
        {
            self.adopt_pipeline(task);
        }
        self.last_merge_number += 1;
        task.record(self.now, EventKind::MergeRequested { commit: asked_at.clone() });
        let (base, number) = (self.pipeline_of(task).target(), self.last_merge_number);
        task.merge = Some(Merge { base, number, asked_at, updates: 0 });
        // The project may have got its `[github]` because a push was refused.
        if self.goes_by_pull_request(task)
            && task.pull_request().is_none()
            && task.landing.is_none()
        {
            return self.enqueue_publish(task);
        }
        self.enqueue(task, Action::Merge, None);
    }

    /// Fixes the one commit that this merge may push.
    pub(super) fn record_landing(&mut self, key: &TaskKey, landing: Revision) -> Outcome {
        let token = landing.token;
        let (mut task, ending) = self.reporting(key, token, |step| *step == StepKind::Merge)?;
        if ending.is_some() {
            return Err(Rejection::StaleToken { task: key.clone(), token });
        }
        match &task.landing {
            Some(recorded) if *recorded == landing => {}
            Some(_) => {
                return Err(Rejection::WrongCommit { task: key.clone(), commit: landing.commit });
            }
            None => {
                task.record(self.now, EventKind::Landing { commit: landing.commit.clone() });
                task.landing = Some(landing);
                self.store(task);
            }
        }
        Ok(Reply::Done)
    }

    pub(super) fn record_merge(
        &mut self,
        key: &TaskKey,
        token: Token,
        result: MergeResult,
    ) -> Outcome {
        let fits = |step: &StepKind| match &result {
            MergeResult::Landed { .. } | MergeResult::Refused(_) => *step == StepKind::Merge,
            MergeResult::Rebased(revision) if revision.token != token => false,
            _ => matches!(step, StepKind::Merge | StepKind::Rebase),
        };
        let (mut task, ending) = self.reporting(key, token, fits)?;
        match ending {
            None => {}
            Some(Ending::Merge(first)) => return Ok(Reply::Answer(first)),
            Some(_) => return Err(Rejection::StaleToken { task: key.clone(), token }),
        }
        if task.revision.is_none() && !matches!(result, MergeResult::Rebased(_)) {
            return Err(Rejection::WrongStep { token, step: StepKind::Rebase });
        }
        let landing = task.landing.take();
        match result {
            MergeResult::Landed { by_others } => {
                task.merged_as = landing.filter(|_| !by_others).map(|landing| landing.commit);
                task.record(self.now, EventKind::Merged { commit: task.merged_as.clone() });
                self.settle(&mut task, Phase::Done);
            }
            MergeResult::Rebased(revision) => self.take_rebased(&mut task, revision),
            MergeResult::Conflict(diagnosis) => {
                let correction = Correction::from_conflict(self.pipeline_of(&task), diagnosis);
                let reason = format!("{}: {}", correction.reason, correction.diagnosis);
                task.record(self.now, EventKind::Conflict { reason });
                self.ask_for(&mut task, correction.into());
            }
            MergeResult::Refused(reason) => {
                // A poll finds a pull request that is merged late.
                let is_push = task.pull_request().is_none();
                task.landing = landing.filter(|it| is_push && may_still_be_pushing(&task, it));
                self.block(&mut task, Origin::Infra, reason);
            }
        }
        let answer = self.answer(task, token, Ending::Merge);
        self.start_dependents(key);
        answer
    }

    /// No approval covers the new commit, so it goes through every gate.
    fn take_rebased(&mut self, task: &mut Task, revision: Revision) {
        if let Some(merge) = &mut task.merge {
            merge.updates += 1;
            if merge.updates > limits::UPDATES_PER_MERGE {
                let reason = format!(
                    "{} moved on each of the {} times that the change was gated again",
                    merge.base.branch,
                    limits::UPDATES_PER_MERGE
                );
                return self.block(task, Origin::Infra, reason);
            }
        }
        let (commit, base_commit) = (revision.commit.clone(), revision.base_commit.clone());
        let is_pin = task.revision.is_none();
        let event = match task.commit() {
            None => EventKind::Pinned { commit },
            Some(old) if *old == commit => EventKind::UpToDate,
            Some(_) => EventKind::Rebased { commit, base_commit },
        };
        task.record(self.now, event);
        task.accept(revision, self.pipeline_of(task));
        // An attempt has one ref, so the one that pins a branch leaves the rebase to the next.
        task.wants_rebase = is_pin;
        self.resume(task);
    }

    pub(super) fn request_changes(&mut self, key: &TaskKey, comment: Arc<str>) -> Outcome {
        let mut task = self.edit_unless_landing(key)?;
        if !task.is_mergeable() {
            return wrong_status(&task, "sent back");
        }
        Rejection::unless_room("attempts", task.attempts.len(), limits::ATTEMPTS_PER_TASK)?;
        self.return_with_comment(&mut task, comment);
        self.changed(task)
    }

    pub(super) fn return_with_comment(&mut self, task: &mut Task, comment: Arc<str>) {
        let Some(commit) = task.commit() else { return };
        let correction = Correction::from_person(commit, &comment);
        task.record(self.now, EventKind::SentBack { comment: comment.clone() });
        task.add_note(comment);
        self.ask_for(task, correction.into());
    }

    /// A correction that no gate asked for. It counts against no gate's cap, since each follows a
    /// person's command, and what the agent makes of it waits for a person again.
    fn ask_for(&mut self, task: &mut Task, correction: Arc<Correction>) {
        (task.merge, task.wants_rebase) = (None, false);
        task.request = Some(correction);
        self.resume(task);
    }
}

/// A refusal says nothing of the push of the attempt before, if that never learned its outcome.
fn may_still_be_pushing(task: &Task, landing: &Revision) -> bool {
    task.attempts.iter().nth_back(1).is_some_and(|before| {
        before.token >= landing.token && !matches!(before.ending, Some(Ending::Merge(_)))
    })
}
