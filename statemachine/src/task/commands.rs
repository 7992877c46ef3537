//! How a person ends a task, or starts it again.

use std::sync::Arc;

use gateraft_guards::guard;

use crate::pull_request::rules::tracked;
use crate::state::rows_of;
use crate::{
    Block, BlockOrigin, BranchName, Budget, Feature, Outcome, Phase, ProjectId, Reason, Rejection,
    Reply, State, Step, StepKind, Task, TaskEventKind, TaskKey, Wanted,
};

impl State {
    pub(crate) fn cancel(&mut self, key: &TaskKey) -> Outcome {
        let mut task = self.edit_unless_landing(key)?;
        match task.phase {
            Phase::Cancelled => return unchanged(&task),
            Phase::Done => return wrong_status(&task, Wanted::Cancel),
            _ => {}
        }
        self.set_cancelled(&mut task);
        self.store_and_reply(task)
    }

    /// Starts a blocked task again, with its counts of corrections reset and any new ceilings. A
    /// task that waits for a red base is sent back to mend it.
    pub(crate) fn unblock(
        &mut self,
        key: &TaskKey,
        budget: Option<Budget>,
        max_gate_corrections: Option<u32>,
        note: Option<Arc<str>>,
        fresh: bool,
    ) -> Outcome {
        let mut task = self.edit(key)?;
        let for_budget = match &task.phase {
            Phase::Blocked(block) => block.origin == BlockOrigin::Budget,
            Phase::AwaitingBase(_) => false,
            _ => return wrong_status(&task, Wanted::Unblock),
        };
        task.check_room_for_attempt()?;
        if budget.is_some() || max_gate_corrections.is_some() {
            let ceilings = task.fix_ceilings(self.projects[&key.project].current().ceilings);
            ceilings.budget = budget.unwrap_or(ceilings.budget);
            ceilings.max_gate_corrections =
                max_gate_corrections.unwrap_or(ceilings.max_gate_corrections);
        }
        if for_budget && task.budget_is_spent() && guard!("unblock-needs-money") {
            return Err(Rejection::BudgetSpent { task: key.clone(), spent: task.spent() });
        }
        task.corrections.clear();
        task.record(self.now, TaskEventKind::Unblocked { note: note.clone() });
        if let Some(note) = note {
            task.add_note(note);
            task.reopen_finished_work();
        }
        self.drop_draft_if(fresh, &mut task);
        if let Some(wait) = task.base_wait().cloned() {
            self.mend_base(&mut task, &wait.failure);
        } else {
            self.distrust_free_failures(&mut task);
            self.go_on_with_correction(&mut task);
            self.start(&mut task);
        }
        self.store_and_reply(task)
    }

    /// Starts a task again whose agent has asked a question. Every later prompt holds the question
    /// and the answer. The counts of corrections stay.
    pub(crate) fn answer(&mut self, key: &TaskKey, text: Arc<str>) -> Outcome {
        let mut task = self.edit(key)?;
        let Phase::Blocked(Block { origin: BlockOrigin::Question, reason: Reason::Text(question) }) =
            &task.phase
        else {
            return wrong_status(&task, Wanted::Answer);
        };
        task.check_room_for_attempt()?;
        task.add_note(format!("Question: {question}\nAnswer: {text}").into());
        task.record(self.now, TaskEventKind::Answered { text });
        self.go_on_with_correction(&mut task);
        self.start(&mut task);
        self.store_and_reply(task)
    }

    fn drop_draft_if(&self, fresh: bool, task: &mut Task) {
        if fresh {
            if task.draft().is_some() {
                task.record(self.now, TaskEventKind::DraftDropped);
            }
            task.drop_drafts();
        }
    }

    /// Gates a person's branch in place of the task's work. The counts of corrections stay.
    pub(crate) fn update(&mut self, key: &TaskKey, branch: BranchName) -> Outcome {
        let mut task = self.edit_unless_landing(key)?;
        if task.is_final() {
            return wrong_status(&task, Wanted::Update);
        }
        if task.pull_request().is_some_and(|found| found.branch.as_ref() == Some(&branch)) {
            tracked(&mut task).kept = Some(task.accepted.len());
        } else if task.spec.pull_request.is_some()
            || task
                .tracked
                .as_ref()
                .is_some_and(|tracked| tracked.is_watched && tracked.kept.is_some())
        {
            return Err(Rejection::FollowsPullRequest(key.clone()));
        } else if let Some(tracked) = &mut task.tracked {
            tracked.kept = None;
        }
        (task.revision, task.pending_correction, task.wants_rebase) = (None, None, false);
        task.drop_drafts();
        task.close_request();
        if self.has(Feature::Forges) && guard!("update-answers-reviews") {
            task.tracked.iter_mut().for_each(|tracked| tracked.answered = tracked.reviews.len());
        }
        task.withdraw_early_merge();
        task.source_branch = Some(branch.clone());
        task.record(self.now, TaskEventKind::Updated { branch });
        self.distrust_free_failures(&mut task);
        self.start(&mut task);
        self.store_and_reply(task)
    }

    /// Gates the task's work again, on the base and the config as they are now.
    pub(crate) fn retry(&mut self, key: &TaskKey, fresh: bool) -> Outcome {
        let mut task = self.edit(key)?;
        if task.is_final() || task.merge.is_some() || task.phase == Phase::Backlog {
            return wrong_status(&task, Wanted::Retry);
        }
        if task.running().is_some()
            && task.step().is_some_and(|step| step.kind.is_dev())
            && guard!("no-retry-during-a-run")
        {
            return wrong_status(&task, Wanted::RetryDuringRun);
        }
        task.check_room_for_attempt()?;
        self.drop_draft_if(fresh, &mut task);
        if self.holder_of(&task).is_some_and(|holder| !self.can_take(holder, &task)) {
            // The task has said that it waits for that worker, so the person gives up on it.
            task.extras().held = None;
        }
        if task.holds_finished_work() {
            self.go_on_with_correction(&mut task);
        } else {
            self.refund_correction(&mut task);
            // The work may pass on the new base, or not conflict with it.
            task.drop_repeatable_correction();
            task.wants_rebase = task.landing.is_none() && task.revision.is_some();
        }
        task.record(self.now, TaskEventKind::Retried);
        if guard!("retry-runs-afresh") {
            self.distrust_all_runs(&mut task);
        }
        self.start(&mut task);
        self.store_and_reply(task)
    }

    /// Retries every blocked task of the project, except those that have used up their attempts, or
    /// wait for an answer or for a person to read a fork's commit.
    pub(crate) fn retry_blocked(&mut self, project: &ProjectId) -> Outcome {
        self.project(project)?;
        let rows = rows_of(&self.tasks, project, None);
        let blocked = rows.filter(|(_, row)| {
            let phase = row.plain().map(|task| &task.phase);
            matches!(phase, Some(Phase::Blocked(block)) if block.origin != BlockOrigin::Question)
                && !row.plain().is_some_and(Task::awaits_fork_consent)
        });
        let keys: Vec<TaskKey> = blocked.map(|(key, _)| key.clone()).collect();
        Ok(Reply::Count(keys.iter().filter(|key| self.retry(key, false).is_ok()).count() as u32))
    }

    /// Marks a task done, because a person says that the base holds its change.
    pub(crate) fn mark_done(&mut self, key: &TaskKey) -> Outcome {
        let mut task = self.edit(key)?;
        match task.phase {
            Phase::Done => return unchanged(&task),
            // After a restore, a task in any step may have been merged since the backup.
            _ if self.paused && !task.is_final() && task.running().is_none() => {}
            // The forge may be out of reach for good.
            Phase::Active(Step {
                kind: StepKind::Publish | StepKind::Merge,
                postponements: 1..,
                ..
            }) if task.revision.is_some() => {}
            Phase::Blocked(_) if task.accepted.is_empty() => {
                return wrong_status(&task, Wanted::MarkDoneWithoutCommit);
            }
            Phase::AwaitingUser | Phase::ChangesRequested(_) | Phase::Blocked(_) => {}
            _ => return wrong_status(&task, Wanted::MarkDone),
        }
        task.landing = None;
        task.record(self.now, TaskEventKind::Done);
        self.set_inactive_phase(&mut task, Phase::Done);
        let outcome = self.store_and_reply(task);
        self.start_dependents(key);
        outcome
    }

    /// A copy of a task to change, unless its commit may be on the base already.
    pub(crate) fn edit_unless_landing(&self, key: &TaskKey) -> Result<Task, Rejection> {
        let task = self.edit(key)?;
        match self.landing_of(&task).cloned() {
            Some(commit) if guard!("frozen-while-landing") => {
                Err(Rejection::Landing { task: key.clone(), commit })
            }
            _ => Ok(task),
        }
    }

    pub(crate) fn store_and_reply(&mut self, task: Task) -> Outcome {
        let status = task.status();
        self.store(task);
        Ok(Reply::Task { status, changed: true })
    }
}

/// The reply to a command that found the task as it wanted it.
pub(crate) fn unchanged(task: &Task) -> Outcome {
    Ok(Reply::Task { status: task.status(), changed: false })
}

pub(crate) fn wrong_status(task: &Task, wanted: Wanted) -> Outcome {
    Err(Rejection::WrongStatus { task: task.key.clone(), status: task.status(), wanted })
}
