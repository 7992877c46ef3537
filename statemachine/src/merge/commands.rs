//! A person's commands on approved work: to merge it, or to send it back.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use gateraft_guards::{guard, planted};

use crate::state::rows_of;
use crate::task::commands::{unchanged, wrong_status};
use crate::{
    Action, Correction, Feature, GateName, Outcome, Phase, ProjectId, QueuedMerge, Reason,
    Rejection, Reply, State, StepKind, Task, TaskEventKind, TaskId, TaskKey, Wanted, Way, limits,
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
        if !is_under_way && !task.takes_merge() && guard!("merge-only-approved") {
            return wrong_status(&task, Wanted::Merge);
        }
        let asked_at = task.merge.as_ref().map(|merge| &merge.asked_at);
        let mut commits = task
            .commit()
            .into_iter()
            .chain(asked_at)
            .chain(task.approved.iter().filter(|_| task.is_refreshing()));
        if let Some(seen) = seen.filter(|seen| !commits.any(|c| c.as_str().starts_with(seen)))
            && guard!("merge-what-was-seen")
        {
            let at = task.commit().cloned();
            return Err(Rejection::MovedOn { task: key.clone(), seen: seen.into(), at });
        }
        if is_under_way {
            return unchanged(&task);
        }
        if let Some(below) = self.dependency_out_of_line(&task)
            && guard!("merge-from-the-bottom")
        {
            return Err(Rejection::MergeBelowFirst {
                task: key.clone(),
                below: below.task.clone(),
            });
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

    /// Puts all of these tasks in line or none, each after those of them that it comes after.
    /// `seen` has the commits that the person means, for those of the tasks that they have looked at.
    pub(crate) fn merge_named(
        &mut self,
        project: &ProjectId,
        ids: &[TaskId],
        seen: &BTreeMap<TaskId, String>,
    ) -> Outcome {
        self.project(project)?;
        let (mut copy, mut merged) = (self.clone(), Vec::new());
        for key in self.lowest_first(project, ids)? {
            let reply = copy.merge(&key, seen.get(&key.task).map(String::as_str), false)?;
            merged.push((key.task, reply));
        }
        *self = copy;
        Ok(Reply::Merges { merged, left: Vec::new() })
    }

    /// These tasks, each after those of them that it comes after.
    fn lowest_first(&self, project: &ProjectId, ids: &[TaskId]) -> Result<Vec<TaskKey>, Rejection> {
        let named = BTreeSet::from_iter(ids);
        let sorted = self.with_all_below(project, ids)?.into_iter().filter(|id| named.contains(id));
        Ok(sorted.map(|task| TaskKey { project: project.clone(), task }).collect())
    }

    /// Puts each task of the project that waits for a merge in line, oldest first. The reply also has
    /// those that were in line already, and those that need a closer look.
    pub(crate) fn merge_all(&mut self, project: &ProjectId) -> Outcome {
        self.project(project)?;
        let rows = rows_of(&self.tasks, project, None).map(|(_, row)| row);
        let open = rows.filter(|row| !row.status().is_final());
        let ready = open.map(|row| row.task()).filter(|it| it.takes_merge() || it.merge.is_some());
        let (mut ready, mut merged, mut left) = (Vec::from_iter(ready), Vec::new(), Vec::new());
        ready.sort_by_key(|task| task.number);
        let ids = Vec::from_iter(ready.iter().map(|task| task.key.task.clone()));
        for key in self.lowest_first(project, &ids)? {
            let task = self.tasks[&key].task();
            let outcome = match task.merge.is_none() && task.changes_nothing() {
                true => Err(Rejection::NothingToMerge(task.key.clone())),
                false => self.merge(&task.key, None, planted!("bulk-merge-has-no-concern")),
            };
            match outcome {
                Ok(reply) => merged.push((task.key.task.clone(), reply)),
                Err(why) => left.push((task.key.task.clone(), why)),
            }
        }
        Ok(Reply::Merges { merged, left })
    }

    /// Whether a person has given the command to merge ahead of time, and it covers the work as it is.
    pub(crate) fn is_covered_by_early_merge(&self, task: &Task) -> bool {
        task.has_early_merge()
            && task.extras.as_ref().is_none_or(|it| !it.stack.is_stale)
            && (task.concerns().is_empty() || planted!("early-merge-has-no-concern"))
            && !task.changes_nothing()
            && self.dependency_out_of_line(task).is_none()
    }

    /// Puts the task at the end of the merge line, and queues its next step. A person must have
    /// accepted its concerns.
    pub(crate) fn queue_for_merge(&mut self, task: &mut Task) {
        let Some(asked_at) = task.commit().cloned() else { return };
        // The approvals also hold under a newer config with the same gates and base, such as one
        // with a corrected address.
        let (own, current) = (self.config_of(task), self.projects[&task.key.project].current());
        if task.phase != Phase::AwaitingUser
            && !task.is_refreshing()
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
        let (way, failed_on) =
            (if task.is_refreshing() { Way::Suspect } else { Way::Together }, None);
        task.merge =
            Some(QueuedMerge { base, number, asked_at, updates: 0, accepted, way, failed_on });
        if task.is_refreshing() {
            return;
        }
        // The project may have gained its forge since the task was approved, because a
        // push was refused.
        if self.goes_by_pull_request(task)
            && task.pull_request().is_none()
            && task.landing.is_none()
        {
            return self.enqueue_publish(task);
        }
        self.enqueue(task, Action::Merge, None);
    }

    /// Takes back a person's command to merge. Gates of the task's own that are under way go on, and it
    /// then waits for a person.
    pub(crate) fn take_out_of_line(&mut self, task: &mut Task) {
        let has_step_of_line =
            task.step().is_some_and(|it| it.kind == StepKind::Merge || it.kind.is_for_candidate());
        if task.merge.take().is_some() && has_step_of_line {
            task.record(self.now, TaskEventKind::AwaitingUser);
            self.set_inactive_phase(task, Phase::AwaitingUser);
        }
    }

    pub(crate) fn request_changes(&mut self, key: &TaskKey, comment: Arc<str>) -> Outcome {
        let mut task = self.edit_unless_landing(key)?;
        if !task.is_mergeable() {
            return wrong_status(&task, Wanted::RequestChanges);
        }
        task.check_room_for_attempt()?;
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
        task.withdraw_early_merge();
        if self.has(Feature::Drafts) {
            task.extras().request = Some(correction.clone());
        }
        self.request_correction(task, correction);
    }

    /// Queues a correction for a person's comment or a conflict. It counts against no gate's cap.
    /// It cannot loop: its result waits for a person again, or at the latest after a few conflicts if
    /// the command to merge came ahead of time.
    pub(super) fn request_correction(&mut self, task: &mut Task, correction: Arc<Correction>) {
        task.merge.take_if(|_| guard!("correction-leaves-the-line"));
        task.wants_rebase = false;
        task.pending_correction = Some(correction);
        self.resume(task);
    }
}

impl Task {
    /// Whether a command to merge is taken now. A task that is being refreshed then joins the line once
    /// it is through its gates.
    pub fn takes_merge(&self) -> bool {
        self.is_mergeable() || self.is_refreshing()
    }

    /// Whether a command to merge came with the submission, and still stands.
    pub fn has_early_merge(&self) -> bool {
        self.spec.options.merges && self.extras.as_ref().is_none_or(|it| !it.is_merge_withdrawn)
    }

    /// Counts a conflict against a command to merge that came with the submission. Tasks that all
    /// conflict with each other would otherwise each pay their agent once for every other one.
    pub(super) fn count_conflict(&mut self) {
        if self.has_early_merge() {
            let extras = self.extras();
            extras.conflicts += 1;
            extras.is_merge_withdrawn =
                extras.conflicts >= limits::EARLY_MERGE_CONFLICTS && guard!("early-merge-ends");
        }
    }

    /// Takes back a command to merge that came with the submission, since a person has stepped in.
    pub(crate) fn withdraw_early_merge(&mut self) {
        if self.spec.options.merges {
            self.extras().is_merge_withdrawn = true;
        }
    }
}
