//! The team's own CI, which the base may require. What it says follows from a commit's files.

use std::collections::BTreeMap;

use gateraft_worker::forge::OutsideCheck;

use crate::fakes::checks::lot;
use crate::world::World;

pub(super) const NAME: &str = "ci";

#[derive(Default)]
pub struct Ci {
    /// For each commit, when its run ends and whether it passes.
    runs: BTreeMap<String, (u64, bool)>,
    /// In a scenario, how many of the next pull requests' commits fail.
    pub failures_to_come: u32,
}

impl Ci {
    pub(super) fn is_running(&self, now: u64) -> bool {
        self.runs.values().any(|(end, _)| now < *end)
    }
}

impl World {
    pub(super) fn start_ci(&mut self, commit: &str) {
        if !self.forge_params().has_ci || self.forge.ci.runs.contains_key(commit) {
            return;
        }
        let (time, passes) = if self.scenario.is_none() {
            let is_slow = !self.faults_have_ended && self.chance(0.15);
            (self.between(if is_slow { 2_000..=7_000 } else { 50..=700 }), self.passes_ci(commit))
        } else if self.remote.parents.contains_key(commit) {
            let left = self.forge.ci.failures_to_come;
            self.forge.ci.failures_to_come = left.saturating_sub(1);
            (2_500, left == 0)
        } else {
            (0, true)
        };
        self.log(format_args!("CI takes {time} ms on {}, and passes: {passes}", &commit[..10]));
        self.forge.ci.runs.insert(commit.into(), (self.now + time, passes));
    }

    fn passes_ci(&self, commit: &str) -> bool {
        let salt = self.params.budget_micros.to_string();
        let mut changes =
            Vec::from_iter(self.remote.history(commit).map(|it| self.remote.change_of(it)));
        let is_red = changes.pop().is_some_and(|by_hand| lot([by_hand, &salt]) < 5);
        let mends = changes.iter().any(|it| lot([it, "mends"]) < 50);
        (!is_red || mends) && changes.iter().all(|it| lot([it, &salt]) >= 20)
    }

    /// Whether CI has passed the commit. `None` until a run has ended.
    pub fn ci_verdict(&self, commit: &str) -> Option<bool> {
        self.forge.ci.runs.get(commit).filter(|(end, _)| *end <= self.now).map(|(_, it)| *it)
    }

    pub(super) fn ci_check(&self, commit: &str) -> Option<OutsideCheck> {
        self.forge.ci.runs.contains_key(commit).then(|| OutsideCheck {
            name: NAME.into(),
            passed: self.ci_verdict(commit),
            ..OutsideCheck::default()
        })
    }
}
