//! What a merge line does to the models of its tasks.
//!
//! Which candidates to try is the line's own choice, so the model takes those steps from the state. What a
//! candidate must be to land is checked apart from that, in [`crate::checker::merges`].

use gateraft_statemachine::{
    AttemptId, BlockOrigin, CommitId, MergeResult, Phase, State, StepKind, StepState, TaskKey,
};

use super::Rest;
use super::course::Progress;
use crate::params::OLD;
use crate::world::World;

impl World {
    /// Notes the candidate that a new attempt is to push, if it is the first to do so.
    pub(super) fn model_turn(
        &mut self,
        key: &TaskKey,
        attempt_id: AttemptId,
    ) -> Result<(), String> {
        let (state, task) = (self.history.state().clone(), self.history.task(key)?);
        let line = state.line_of(&task).filter(|_| state.lands_candidate(&task));
        let ends = line.and_then(|line| line.start.as_ref().zip(line.landing().last()));
        if let Some((base, last)) = ends.filter(|_| self.history.landing_together.is_empty()) {
            self.history.landing_together =
                self.check_candidate(attempt_id, (base.as_str(), last.commit.as_str()))?;
        }
        Ok(())
    }

    /// Passes the result of the step of `pusher` on to the other tasks of its candidate.
    pub(super) fn model_candidates_result(
        &mut self,
        pusher: &TaskKey,
        result: &MergeResult,
        before: &State,
    ) -> Result<(), String> {
        if let MergeResult::LandedLate(commit) = result {
            return self.model_late_push(commit, true, before);
        }
        let has_ended = matches!(result, MergeResult::Landed { .. } | MergeResult::BaseMoved);
        if has_ended && self.history.landing_together.last() == Some(pusher) {
            for key in std::mem::take(&mut self.history.landing_together) {
                match result {
                    MergeResult::BaseMoved => self.history.course(&key)?.miss_base(),
                    _ => self.history.course(&key)?.finish(),
                }
            }
        }
        Ok(())
    }

    pub(super) fn model_late_push(
        &mut self,
        commit: &CommitId,
        has_landed: bool,
        before: &State,
    ) -> Result<(), String> {
        let push = before.doubtful_pushes().find(|push| push.commit == *commit);
        for (key, _) in push.iter().flat_map(|push| &push.changes).filter(|_| has_landed) {
            require!(
                self.observed.landed.contains_key(key),
                "{key} is merged, and the base lacks it"
            );
            if self.history.course(key)?.rests(Rest::Cancelled) {
                self.coverage.count("late push: a cancelled task became done");
            }
            if !self.history.has_expired(key) {
                self.history.course(key)?.finish();
            }
        }
        self.history.start_dependents()
    }

    /// Ends the landing of a candidate that one of its tasks has left. The others share its pusher's block.
    pub(super) fn end_broken_landing(&mut self) -> Result<(), String> {
        let courses =
            self.history.landing_together.iter().map(|key| &self.history.task_models[key].course);
        let is_blocked =
            courses.clone().next_back().is_some_and(|pusher| pusher.rests(Rest::Blocked));
        if courses.into_iter().all(|course| course.is_in_line()) {
            return Ok(());
        }
        for key in std::mem::take(&mut self.history.landing_together) {
            match self.history.course(&key)? {
                course if !course.is_in_line() => {}
                course if is_blocked => course.rest(Rest::Blocked),
                course => course.queue(StepKind::Merge),
            }
        }
        Ok(())
    }

    /// Gives each task in line the step that the line has just chosen for it.
    pub(super) fn follow_lines(&mut self) {
        let state = self.history.state().clone();
        let in_line = self.history.task_models.iter_mut().filter(|(_, it)| it.course.is_in_line());
        for (key, model) in in_line.filter(|_| state.format() > OLD) {
            let (Ok(task), course) = (state.task(key), &mut model.course) else { continue };
            match &task.phase {
                Phase::Active(step) if step.state == StepState::Queued => {
                    let is_new = step.failures + step.rescues == 0;
                    if is_new || course.progress != Progress::Pending(step.kind.clone()) {
                        course.follow_line(&step.kind);
                    }
                }
                // The line has given it a review to pay for.
                Phase::Blocked(block)
                    if block.origin == BlockOrigin::Budget
                        && model.budget.left_after(model.spend.spent()).is_zero() =>
                {
                    course.rest(Rest::Blocked)
                }
                _ => {}
            }
        }
    }
}
