//! Checks of pull requests: one for a task, and each review, push and failed check acted on once.

use std::collections::{BTreeMap, BTreeSet};

use gateraft_proto::v1::PullRequestState;
use gateraft_statemachine::{
    Action, AttemptId, ClientCommand, Command, CommitId, GateName, Phase, Task, TaskEventKind,
    TaskKey,
};

use crate::checker::agent_model::Transition;
use crate::fakes::forge::{Actor, BASE, Pull, WRITER};
use crate::world::World;

#[derive(Default)]
pub(super) struct PullObservations {
    /// The newest visit that has looked for each branch's pull request.
    listed_by: BTreeMap<String, u64>,
    /// The pull requests whose opening was overtaken by a later look, and that no look has had since.
    unseen: BTreeSet<u64>,
    /// The pull requests that were closed when their tasks were reopened.
    given_up: BTreeSet<u64>,
    persons_commits: BTreeSet<String>,
    /// The commits that a person has taken off a branch.
    replaced: BTreeSet<String>,
    reviews_acted_on: BTreeSet<u64>,
    /// The commits that an agent has had to correct for CI.
    corrected: BTreeSet<CommitId>,
    /// How many of those each task has had since a person last unblocked it.
    corrections: BTreeMap<TaskKey, u32>,
    /// The caps that people have given.
    caps: BTreeMap<TaskKey, u32>,
}

impl World {
    pub fn saw_pulls_listed(&mut self, visit: u64, branch: &str) {
        let seen = &mut self.observed.forge.pulls;
        let newest = seen.listed_by.entry(branch.into()).or_default();
        *newest = visit.max(*newest);
        seen.unseen.retain(|number| self.forge.pulls[number].branch != branch);
    }

    /// Checks that a branch gets only one pull request. A forge has no way to refuse a call that
    /// another has overtaken, so that one may open a second.
    pub fn saw_pull_opened(&mut self, visit: u64, number: u64, branch: &str, base: &str) {
        self.coverage.count(match base {
            BASE => "pull request: opened",
            _ => "pull request: opened on the branch below",
        });
        let earlier = self.pulls_that_count().find(|it| it.branch == branch).map(|it| it.number);
        if earlier.is_some_and(|earlier| earlier < visit) {
            self.fail(format!("{branch} gets a second pull request"));
        }
        let seen = &mut self.observed.forge.pulls;
        if earlier.is_some() || seen.listed_by.get(branch) > Some(&visit) {
            seen.unseen.insert(number);
        }
    }

    /// A reopened task may get another pull request.
    pub(in crate::checker) fn give_up_closed_pulls(&mut self, branch: &str) {
        let own = self.forge.pulls.values().filter(|it| it.branch == branch);
        let closed = own.filter(|it| it.state == PullRequestState::Closed);
        self.observed.forge.pulls.given_up.extend(closed.map(|it| it.number));
    }

    fn pulls_that_count(&self) -> impl Iterator<Item = &Pull> {
        let given_up = &self.observed.forge.pulls.given_up;
        self.forge.pulls.values().filter(|it| !given_up.contains(&it.number))
    }

    pub fn saw_pull_closed(&mut self, number: u64, by: Actor) {
        self.coverage.count(match by {
            Actor::Person => "pull request: a person closed one",
            Actor::Gateraft => "pull request: closed, since its task had ended",
        });
        let task = self.task_of_branch(&self.forge.pulls[&number].branch);
        if by == Actor::Gateraft && !task.is_ok_and(|task| task.is_final()) {
            self.fail(format!("pull request {number} is closed, and its task goes on"));
        }
    }

    pub fn saw_persons_push(&mut self, old: &str, commit: &str) {
        self.observed.forge.pulls.replaced.insert(old.into());
        self.observed.forge.pulls.persons_commits.insert(commit.into());
    }

    /// Whether the commit has been on a pull request's branch, until a person took it off.
    pub(in crate::checker) fn is_replaced_by_person(&self, commit: &str) -> bool {
        self.observed.forge.pulls.replaced.contains(commit)
    }

    /// Checks a landing that gives a pull request its commit of the candidate.
    pub(in crate::checker) fn check_offer(
        &self,
        attempt_id: AttemptId,
        branch: &str,
        commit: &str,
    ) -> Result<(), String> {
        let task = self.task_of_branch(branch)?;
        require!(
            self.remote.tasks.get(commit) == Some(&task.key),
            "P8: #{} moves {branch} to a commit that is not its task's",
            attempt_id.sequence
        );
        Ok(())
    }

    /// Checks the commit that a push of ours takes off a branch.
    pub fn saw_commit_replaced(&mut self, branch: &str, commit: &str) {
        let is_taken_up = |task: &Task| task.accepted.iter().any(|it| it.commit.as_str() == commit);
        if self.observed.forge.pulls.persons_commits.contains(commit)
            && !self.task_of_branch(branch).is_ok_and(|task| is_taken_up(&task))
        {
            self.fail(format!("a person's push to {branch} is lost"));
        }
    }

    pub(super) fn check_pull_event(
        &mut self,
        task: &Task,
        event: &TaskEventKind,
    ) -> Result<(), String> {
        let (key, seen) = (&task.key, &mut self.observed.forge.pulls);
        match event {
            TaskEventKind::SentBack { comment } => {
                let reviews = self.forge.pulls.values().flat_map(|pull| &pull.reviews);
                for review in reviews.filter(|it| comment.contains(&it.body)) {
                    self.coverage.count("pull request: a review sent the work back");
                    require!(review.author == WRITER, "a stranger's review sends {key} back");
                    require!(
                        seen.reviews_acted_on.insert(review.id),
                        "a review sends {key} back twice"
                    );
                }
            }
            TaskEventKind::Pushed { commit } => {
                self.coverage.count("pull request: a person's push was gated");
                let is_persons = seen.persons_commits.contains(commit.as_str());
                require!(is_persons, "{key} takes its own commit for a person's push");
            }
            TaskEventKind::Merged { .. } => {
                require!(
                    self.observed.landed.contains_key(key),
                    "{key} is merged, and the base lacks it"
                )
            }
            _ => {}
        }
        Ok(())
    }

    /// Requires that an agent corrects only what CI has failed, and no more often than the cap allows.
    pub(super) fn check_ci_corrections(&mut self, transition: &Transition) -> Result<(), String> {
        match transition.command {
            Command::Client {
                request: ClientCommand::Unblock { task, max_gate_corrections, .. },
                ..
            } => {
                let seen = &mut self.observed.forge.pulls;
                seen.corrections.remove(task);
                seen.caps.extend(max_gate_corrections.map(|cap| (task.clone(), cap)));
            }
            Command::Assign { task: key, .. } => {
                let task = self.history.task(key)?;
                let running = task.running().and_then(|it| transition.after.running(it));
                let is_for_ci = running.is_some_and(
                    |it| matches!(&it.action, Action::Correct(it) if it.gate == GateName::forge()),
                );
                let verdict = task.verdicts.iter().rfind(|it| it.gate == GateName::forge());
                let Some(failed) = verdict.filter(|_| is_for_ci).map(|it| &it.commit) else {
                    return Ok(());
                };
                require!(
                    self.ci_verdict(failed.as_str()) == Some(false),
                    "{key} is corrected, and CI has not failed"
                );
                self.coverage.count("pull request: a failed check sent the work back");
                let seen = &mut self.observed.forge.pulls;
                let cap = seen.caps.get(key).copied().unwrap_or(self.params.max_gate_corrections);
                let count = seen.corrections.entry(key.clone()).or_default();
                *count += u32::from(seen.corrected.insert(failed.clone()));
                require!(*count <= cap, "P7: {key} is corrected for CI past its cap");
            }
            _ => {}
        }
        Ok(())
    }

    pub(super) fn check_pulls_settled(&self) -> Result<(), String> {
        for pull in self.pulls_that_count() {
            let task = self.task_of_branch(&pull.branch)?;
            let (key, status) = (&task.key, task.status());
            match pull.state {
                _ if self.is_out_of_sight(pull, &task) => {}
                PullRequestState::Merged => {
                    require!(
                        task.phase == Phase::Done,
                        "P8: the pull request of {key} is merged, and it is {status}"
                    )
                }
                PullRequestState::Open => self.check_open_pull(pull, &task)?,
                _ => require!(
                    task.is_final(),
                    "the pull request of {key} is closed, and it is {status}"
                ),
            }
        }
        Ok(())
    }

    /// Whether it was opened by a call that came after the last look of a finished task.
    fn is_out_of_sight(&self, pull: &Pull, task: &Task) -> bool {
        task.is_final()
            && task.pull_request().is_none_or(|known| known.number != pull.number)
            && self.observed.forge.pulls.unseen.contains(&pull.number)
    }

    fn check_open_pull(&self, pull: &Pull, task: &Task) -> Result<(), String> {
        let (key, seen) = (&task.key, &self.observed.forge.pulls);
        require!(!task.is_final(), "{key} is {}, and its pull request stays open", task.status());
        let is_noted = task.pull_request().is_some_and(|it| it.head.as_str() == pull.head)
            || task.accepted.iter().any(|it| it.commit.as_str() == pull.head);
        require!(
            is_noted || !seen.persons_commits.contains(&pull.head),
            "{key} misses a person's push"
        );
        if task.phase == Phase::AwaitingUser {
            let mut reviews = pull.reviews.iter().filter(|it| it.author == WRITER);
            require!(
                reviews.all(|it| seen.reviews_acted_on.contains(&it.id)),
                "{key} misses a review"
            );
            require!(self.ci_verdict(&pull.head) != Some(false), "{key} misses a failed check");
        }
        Ok(())
    }
}
