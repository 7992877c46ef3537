//! Checks of P8 on a forge: what gateraft brings to the base, by any way, and what its statuses say.

use gateraft_statemachine::{Phase, Task, TaskEventKind};
use gateraft_worker::forge::CommitStatus;

use super::has_event;
use crate::fakes::forge::Actor;
use crate::fakes::weakens_tests;
use crate::world::World;

impl World {
    /// Checks a pull request that the forge is about to merge as `commit`.
    pub fn saw_forge_merge(&mut self, number: u64, commit: &str, by: Actor) {
        let result = self.task_of_branch(&self.forge.pulls[&number].branch).and_then(|task| {
            if by == Actor::Person {
                self.coverage.count("pull request: a person merged one");
                self.observed.landed.entry(task.key.clone()).or_insert(commit.into());
                return Ok(());
            }
            self.coverage
                .count(format!("pull request: merged by {}", self.forge_params().kind.name()));
            self.check_ci_is_green(&self.tip_of_pull(number))?;
            self.check_tree_passed(commit)?;
            self.check_change_may_land(&task, commit)
        });
        self.check(result);
    }

    /// The same for the queue, which merges only on our statuses, whoever has enqueued it.
    pub fn saw_queue_merge(&mut self, number: u64, commit: &str) {
        let result = self.task_of_branch(&self.forge.pulls[&number].branch).and_then(|task| {
            self.coverage.count("pull request: merged by merge-queue");
            self.check_ci_is_green(commit)?;
            self.check_tree_passed(commit)?;
            self.check_change_may_land(&task, commit)
        });
        self.check(result);
    }

    pub fn saw_enqueued(&mut self, commit: &str, by: Actor) {
        match by {
            Actor::Person => self.coverage.count("pull request: a person enqueued one"),
            Actor::Gateraft => self.check(self.check_ci_is_green(commit)),
        }
    }

    pub fn saw_status(&mut self, commit: &str, CommitStatus { name, passed, .. }: &CommitStatus) {
        self.log(format_args!("sets {name} of {} to {passed:?}", &commit[..10]));
        let gate = name.trim_start_matches("gateraft/");
        if *passed == Some(true) && self.check_gates_passed(&[gate], commit).is_err() {
            self.fail(format!("P6: {name} is a success on {commit}, which it never passed"));
        }
    }

    /// Checks the commits that a push of ours is about to add to the base, oldest first.
    pub(in crate::checker) fn check_push_past_forge(
        &mut self,
        commits: &[String],
    ) -> Result<(), String> {
        self.coverage.count(match commits.len() {
            1 => "pull request: one landed by a push",
            _ => "pull request: several landed by one push",
        });
        self.check_tree_passed(commits.last().ok_or("a push of nothing")?)?;
        for commit in commits {
            let is_owner = |task: &Task| {
                self.remote.tasks.get(commit) == Some(&task.key)
                    || task.accepted.iter().any(|it| it.commit.as_str() == commit)
            };
            let task = self.history.tasks().find(|task| is_owner(task));
            self.check_change_may_land(
                &*task.ok_or("P8: the base gets a commit of no task")?,
                commit,
            )?;
        }
        Ok(())
    }

    fn check_ci_is_green(&self, commit: &str) -> Result<(), String> {
        require!(
            !self.forge_params().has_ci || self.ci_verdict(commit) == Some(true),
            "P8: {commit} is merged, and its required check is not green"
        );
        Ok(())
    }

    fn check_tree_passed(&self, commit: &str) -> Result<(), String> {
        let mut tools = self.params.gates.iter().filter(|it| Some(**it) != self.params.reviewed);
        match tools.find(|gate| !self.has_passed_files_of(gate, commit)) {
            Some(gate) => {
                Err(format!("P8: the base moves to {commit}, whose tree {gate} never passed"))
            }
            None => Ok(()),
        }
    }

    fn check_change_may_land(&mut self, task: &Task, commit: &str) -> Result<(), String> {
        let key = &task.key;
        require!(
            self.params.reviewed.is_none_or(|gate| self.has_run_and_passed(gate, commit)),
            "P8: {key} lands with a patch that no reviewer has passed"
        );
        require!(
            has_event(task, |it| matches!(it, TaskEventKind::MergeRequested { .. })),
            "P8: {key} lands, and nobody asked for that"
        );
        require!(
            !weakens_tests(self, commit)
                || has_event(task, |it| matches!(it, TaskEventKind::ConcernsAccepted { .. })),
            "P11: {key} lands, and nobody has accepted its concern"
        );
        for below in task.spec.after.iter().map(|id| key.sibling(id)) {
            require!(
                self.observed.landed.contains_key(&below)
                    || self.history.task(&below)?.phase == Phase::Done,
                "P8: {key} lands before a task below it"
            );
        }
        let earlier = self.observed.landed.insert(key.clone(), commit.into());
        require!(earlier.is_none(), "{key} lands twice");
        Ok(())
    }
}
