//! What an attempt counts as against its task's budget and its project's day.

use gateraft_guards::guard;

use crate::{Attempt, AttemptId, Feature, Money, Outcome, Reply, State, Task, TaskKey};

impl Attempt {
    /// What it counts as: the reported cost, or the assumed one if that is higher.
    pub fn counted_cost(&self) -> Option<Money> {
        self.cost.max(self.assumed_cost)
    }

    /// Whether it has ended, and one of its agents has not said all that it cost.
    pub(crate) fn has_unknown_cost(&self) -> bool {
        self.ending.is_some() && (self.cost_is_partial || self.step.is_dev() && self.cost.is_none())
    }
}

impl State {
    /// Records an attempt's cost. A superseded attempt may report too, since the money is spent
    /// whether or not the work is accepted.
    pub(crate) fn record_spend(
        &mut self,
        key: &TaskKey,
        attempt_id: AttemptId,
        total: Money,
        partial: bool,
    ) -> Outcome {
        let (mut task, _) = self.reported_attempt(key, attempt_id, |_| true)?;
        self.change_attempt(&mut task, attempt_id, |attempt| {
            // Reports may arrive out of order. One that is not partial is final, whenever it
            // arrives.
            attempt.cost_is_partial =
                partial && (attempt.cost_is_partial || attempt.cost.is_none());
            attempt.cost = attempt.cost.filter(|_| guard!("spend-never-falls")).max(Some(total));
        });
        if guard!("late-spend-blocks") {
            self.enforce_ceilings(&mut task);
        }
        self.store(task);
        Ok(Reply::Done)
    }

    /// Changes an attempt's cost or its ending, and counts it anew.
    ///
    /// A live worker adds the assumed cost of each run to its own reports. This rule is for the
    /// attempt whose worker is lost, or does not know of assumed costs.
    pub(crate) fn change_attempt(
        &mut self,
        task: &mut Task,
        attempt_id: AttemptId,
        change: impl FnOnce(&mut Attempt),
    ) {
        let assumed = self.has(Feature::AssumedCost).then(|| self.config_of(task).assumed_cost());
        let Some(attempt) = task.attempt_mut(attempt_id) else { return };
        let before = attempt.counted_cost().unwrap_or_default().micros;
        change(attempt);
        attempt.assumed_cost = attempt
            .assumed_cost
            .or(assumed)
            .filter(|_| attempt.has_unknown_cost() && guard!("lost-run-costs"));
        let after = attempt.counted_cost().unwrap_or_default().micros;
        // An assumed cost that proves too high goes back only to the day that it was taken from.
        let (now, is_of_today) = (self.now, attempt.started.day() == self.now.day());
        if after > before || after < before && is_of_today {
            let project = self.project_mut(&task.key.project);
            let spent = project.spent_on(now).micros;
            let micros = match after.checked_sub(before) {
                Some(more) => spent.saturating_add(more),
                None => spent.saturating_sub(before - after),
            };
            project.set_spend(now, Money { micros });
        }
    }
}
