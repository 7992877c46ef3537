//! Recording drafts, and going on from them.

use gateraft_guards::guard;

use crate::{
    AttemptId, BlockOrigin, Draft, Feature, GateName, HeldDraft, Outcome, Phase, Rejection, Reply,
    Revision, SavedWork, State, StepKind, Task, TaskKey, limits,
};

impl State {
    /// Records where the attempt that owns a dev step has put its work. `number` rises with each
    /// save of the attempt.
    pub(crate) fn record_draft(
        &mut self,
        key: &TaskKey,
        attempt_id: AttemptId,
        number: u32,
        saved: SavedWork,
    ) -> Outcome {
        let (mut task, ending) = self.reported_attempt(key, attempt_id, StepKind::is_dev)?;
        let owner = self.running(attempt_id).filter(|_| ending.is_none());
        let stale = || Rejection::StaleAttempt { task: key.clone(), attempt_id };
        let worker = owner.ok_or_else(stale)?.worker.name.clone();
        if task.extras().last_save >= Some((attempt_id, number)) && guard!("draft-in-order") {
            return Ok(Reply::Done);
        }
        if let SavedWork::Pushed(_) = saved {
            self.end_outages_behind_draft(&task, attempt_id);
        }
        let from = task.revision.clone();
        let draft = |revision, is_finished| Draft {
            revision: Revision { attempt_id, ..revision },
            from,
            is_finished,
        };
        let extras = task.extras();
        (extras.last_save, extras.held) = (Some((attempt_id, number)), None);
        if saved != SavedWork::Gone {
            extras.unheard.clear();
        }
        match saved {
            SavedWork::Pushed(revision) => extras.draft = Some(draft(revision, false)),
            SavedWork::Held { revision, is_finished } => {
                extras.held = Some(HeldDraft { draft: draft(revision, is_finished), worker });
            }
            SavedWork::Gone => {}
        }
        self.store(task);
        Ok(Reply::Done)
    }

    /// Notes that the task's running step is taken from its worker. If that is a dev step, the next
    /// attempt looks for finished work at this one's ref.
    pub(crate) fn note_unheard(&self, task: &mut Task) {
        let is_dev = task.step().is_some_and(|step| step.kind.is_dev());
        if let Some(attempt_id) = task.running().filter(|_| is_dev && self.has(Feature::Drafts)) {
            let unheard = &mut task.extras().unheard;
            if unheard.len() == limits::UNHEARD_ATTEMPTS {
                unheard.remove(0);
            }
            unheard.push(attempt_id);
        }
    }

    /// Keeps a correction that has begun for the task's next start. A gate's correction that has not run is
    /// dropped and not counted, since the gates ask for it again if it is still needed.
    pub(crate) fn set_correction_aside(&self, task: &mut Task) {
        self.go_on_with_correction(task);
        if task.pending_correction.is_none() {
            self.refund_correction(task);
        }
    }

    /// Has a task that starts again go on with the correction that it was in the middle of, and not
    /// pay its gates to ask for that again. Other gates may ask for something else, so they run
    /// first, unless the correction is finished or waited for an answer.
    pub(crate) fn go_on_with_correction(&self, task: &mut Task) {
        let Some(correction) = task.extras.as_ref().and_then(|it| it.correction.clone()) else {
            return;
        };
        let has_asked =
            matches!(&task.phase, Phase::Blocked(it) if it.origin == BlockOrigin::Question);
        let has_work = task.draft().is_some() || !task.unheard_attempts().is_empty();
        let current = self.projects[&task.key.project].current();
        let goes_on = has_asked
            || task.holds_finished_work()
            || has_work && self.config_of(task).has_gates_of(current);
        if goes_on && guard!("go-on-with-correction") {
            task.pending_correction.get_or_insert(correction);
        }
    }
}

impl Task {
    /// Keeps the agent's work that the pull request does not have yet, as a draft, because a person
    /// has pushed there. The next correction merges it with what was pushed.
    pub(crate) fn carry_work_over_push(&mut self) {
        self.extras().correction = None;
        let head = self.pull_request().map(|found| &found.head);
        let Some(position) = self.accepted.iter().rposition(|it| Some(&it.commit) == head) else {
            return;
        };
        let is_agents =
            |it: &Revision| self.attempt(it.attempt_id).is_some_and(|it| it.step.is_dev());
        let has_failed =
            matches!(&self.phase, Phase::Blocked(it) if it.origin == BlockOrigin::Gate);
        let is_ahead = self.accepted[position + 1..].iter().any(is_agents) && !has_failed;
        let Some(revision) = self.revision.clone().filter(|_| is_ahead) else { return };
        let from = Some(self.accepted[position].clone());
        let extras = self.extras();
        // A draft that was begun on that revision holds it too.
        let held = extras.held.iter_mut().map(|held| &mut held.draft);
        held.chain(&mut extras.draft).for_each(|draft| draft.from.clone_from(&from));
        extras.draft.get_or_insert(Draft { revision, from, is_finished: true });
    }

    /// Drops a correction that the next run of the gates would ask for again if it is still needed.
    pub(crate) fn drop_repeatable_correction(&mut self) {
        self.pending_correction.take_if(|correction| correction.gate != GateName::user());
        self.extras.iter_mut().for_each(|extras| extras.correction = None);
    }
}
