//! How a person ends a task, or starts it again.

use std::sync::Arc;

use super::pull_requests::pull;
use crate::state::rows_of;
use crate::{
    BranchName, Budget, EventKind, Origin, Outcome, Phase, ProjectId, Rejection, Reply, State,
    Status, Task, TaskKey, limits,
};

impl State {
    pub(super) fn cancel(&mut self, key: &TaskKey) -> Outcome {
        let mut task = self.edit_unless_landing(key)?;
        match task.phase {
            Phase::Cancelled => return unchanged(&task),
            Phase::Done => return wrong_status(&task, "cancelled"),
            _ => {}
        }
        task.record(self.now, EventKind::Cancelled);
        self.settle(&mut task, Phase::Cancelled);
        self.changed(task)
    }

    pub(super) fn unblock(
        &mut self,
        key: &TaskKey,
        budget: Option<Budget>,
        max_gate_corrections: Option<u32>,
        note: Option<Arc<str>>,
    ) -> Outcome {
        let mut task = self.edit(key)?;
        let Phase::Blocked(block) = &task.phase else { return wrong_status(&task, "unblocked") };
        let for_budget = block.origin == Origin::Budget;
        Rejection::unless_room("attempts", task.attempts.len(), limits::ATTEMPTS_PER_TASK)?;
        if budget.is_some() || max_gate_corrections.is_some() {
            let ceilings =
                task.ceilings.get_or_insert(self.projects[&key.project].current().ceilings);
            ceilings.budget = budget.unwrap_or(ceilings.budget);
            ceilings.max_gate_corrections =
                max_gate_corrections.unwrap_or(ceilings.max_gate_corrections);
        }
        if for_budget && task.budget_is_spent() {
            return Err(Rejection::BudgetSpent { task: key.clone(), spent: task.spent() });
        }
        task.corrections.clear();
        task.record(self.now, EventKind::Unblocked { note: note.clone() });
        note.into_iter().for_each(|note| task.add_note(note));
        self.start(&mut task);
        self.changed(task)
    }

    /// Gates a person's branch in place of the task's work. It grants no new corrections.
    pub(super) fn update(&mut self, key: &TaskKey, branch: BranchName) -> Outcome {
        let mut task = self.edit_unless_landing(key)?;
        if task.is_final() {
            return wrong_status(&task, "updated");
        }
        if task.pull_request().is_some_and(|found| found.branch.as_ref() == Some(&branch)) {
            pull(&mut task).kept = Some(task.accepted.len());
        } else if task.spec.pull_request.is_some()
            || task.pull.as_ref().is_some_and(|pull| pull.is_watched && pull.kept.is_some())
        {
            return Err(Rejection::FollowsPullRequest(key.clone()));
        } else if let Some(pull) = &mut task.pull {
            pull.kept = None;
        }
        (task.revision, task.request, task.wants_rebase) = (None, None, false);
        task.source_branch = Some(branch.clone());
        task.record(self.now, EventKind::Updated { branch });
        self.start(&mut task);
        self.changed(task)
    }

    /// Gates the task's work again, on the base and the settings as they are now.
    pub(super) fn retry(&mut self, key: &TaskKey) -> Outcome {
        let mut task = self.edit(key)?;
        if task.is_final() || task.merge.is_some() || task.phase == Phase::Backlog {
            return wrong_status(&task, "retried");
        }
        if task.running().is_some() && task.step().is_some_and(|step| step.kind.is_dev()) {
            return wrong_status(&task, "retried until its agent's run has ended");
        }
        Rejection::unless_room("attempts", task.attempts.len(), limits::ATTEMPTS_PER_TASK)?;
        self.refund_correction(&mut task);
        // The new base may no longer conflict. If it does, the rebase says so afresh.
        task.request.take_if(|request| request.rebases);
        task.wants_rebase = task.landing.is_none() && task.revision.is_some();
        task.record(self.now, EventKind::Retried);
        self.start(&mut task);
        self.changed(task)
    }

    /// Leaves out a task that has used up its attempts.
    pub(super) fn retry_blocked(&mut self, project: &ProjectId) -> Outcome {
        self.project(project)?;
        let rows = rows_of(&self.tasks, project, None);
        let blocked = rows.filter(|(_, row)| row.status() == Status::Blocked);
        let keys: Vec<TaskKey> = blocked.map(|(key, _)| key.clone()).collect();
        Ok(Reply::Count(keys.iter().filter(|key| self.retry(key).is_ok()).count() as u32))
    }

    /// Takes a person's word that the base holds the change.
    pub(super) fn mark_done(&mut self, key: &TaskKey) -> Outcome {
        let mut task = self.edit(key)?;
        match task.phase {
            Phase::Done => return unchanged(&task),
            // After a restore, a task in any step may have been merged since the backup.
            _ if self.paused && !task.is_final() && task.running().is_none() => {}
            // GitHub may be out of reach for good.
            Phase::Active(ref step) if step.postponements > 0 && task.revision.is_some() => {}
            Phase::Blocked(_) if task.accepted.is_empty() => {
                return wrong_status(
                    &task,
                    "marked done without a commit; if the base has the work, `task update \
                     --branch` with the base gives it one",
                );
            }
            Phase::AwaitingUser | Phase::ChangesRequested(_) | Phase::Blocked(_) => {}
            _ => return wrong_status(&task, "marked done"),
        }
        task.landing = None;
        task.record(self.now, EventKind::Done);
        self.settle(&mut task, Phase::Done);
        let outcome = self.changed(task);
        self.start_dependents(key);
        outcome
    }

    pub(super) fn edit_unless_landing(&self, key: &TaskKey) -> Result<Task, Rejection> {
        let task = self.edit(key)?;
        match &task.landing {
            Some(landing) => {
                Err(Rejection::Landing { task: key.clone(), commit: landing.commit.clone() })
            }
            None => Ok(task),
        }
    }

    pub(super) fn changed(&mut self, task: Task) -> Outcome {
        let status = task.status();
        self.store(task);
        Ok(Reply::Task { status, changed: true })
    }
}

pub(super) fn unchanged(task: &Task) -> Outcome {
    Ok(Reply::Task { status: task.status(), changed: false })
}

pub(super) fn wrong_status(task: &Task, wanted: &str) -> Outcome {
    Err(Rejection::WrongStatus {
        task: task.key.clone(),
        status: task.status(),
        wanted: wanted.into(),
    })
}
