//! Checks of what verdicts rest on. A reused result must come from a real run on the same content,
//! which an attempt reported while it owned its step. No review is bought twice, and no task with a
//! concern lands unless a person has accepted that.

use std::collections::{BTreeMap, BTreeSet};

use gateraft_statemachine::{
    AttemptId, CheckKey, CheckOutcome, ClientCommand, Command, Decision, ProjectId, Reply, State,
    TaskEventKind, TaskKey, Verdict,
};

use super::agent_model::Transition;
use crate::fakes::weakens_tests;
use crate::world::World;

#[derive(Default)]
pub(super) struct EvidenceModel {
    /// What each attempt has really run a check on, and whether it passed.
    runs: BTreeSet<(AttemptId, String, bool)>,
    /// The results that the log has accepted, oldest first.
    recorded: Vec<(ProjectId, CheckKey, AttemptId)>,
    /// How many had been accepted when a person last retried each task.
    retried_at: BTreeMap<TaskKey, usize>,
    /// The same, when each project was last removed.
    forgotten: BTreeMap<ProjectId, usize>,
    /// The same, when each attempt was assigned.
    assigned_at: BTreeMap<AttemptId, usize>,
    /// Each commit and gate whose approval rests on a run that passed.
    passed: BTreeSet<(String, String)>,
    /// The commits whose first gate has looked for concerns.
    examined: BTreeSet<String>,
    /// The tasks whose last command to merge accepted concerns that the person could see.
    accepted: BTreeSet<TaskKey>,
}

impl EvidenceModel {
    /// The accepted results of the task's project that it may reuse, among the first `end`.
    fn reusable(&self, task: &TaskKey, end: usize) -> impl Iterator<Item = (&CheckKey, AttemptId)> {
        let first = self.retried_at.get(task).max(self.forgotten.get(&task.project));
        let recorded = self.recorded.iter().take(end).skip(first.copied().unwrap_or(0));
        recorded.filter(|(project, ..)| *project == task.project).map(|(_, key, by)| (key, *by))
    }

    /// Forgets the results of a project that is removed.
    pub fn forget(&mut self, project: &ProjectId) {
        self.forgotten.insert(project.clone(), self.recorded.len());
    }

    fn has_run(&self, by: AttemptId, content: &str, has_passed: bool) -> bool {
        self.runs.contains(&(by, content.into(), has_passed))
    }
}

impl World {
    /// All that the gate's check reads of a commit.
    pub fn content_for(&self, gate: &str, commit: &str, notes: &str) -> String {
        match self.params.reviewed == Some(gate) {
            true => format!("{gate} reviews {} with [{notes}]", self.remote.patch_of(commit)),
            false => format!("{gate} runs {}", self.remote.tree_of(commit)),
        }
    }

    pub fn saw_check_run(&mut self, attempt_id: AttemptId, content: String, has_passed: bool) {
        let model = &self.observed.evidence;
        let known = self.history.attempts.get(&attempt_id).zip(model.assigned_at.get(&attempt_id));
        let is_repeat = known.is_some_and(|(attempt, end)| {
            let mut earlier = model.reusable(&attempt.task, *end);
            earlier.any(|(_, by)| [true, false].iter().any(|it| model.has_run(by, &content, *it)))
        });
        if is_repeat && content.contains(" reviews ") && self.history.owns_its_step(attempt_id) {
            self.fail(format!("P10: #{} pays again, as {content}", attempt_id.sequence));
        }
        self.observed.evidence.runs.insert((attempt_id, content, has_passed));
    }

    /// Requires that every gate's check has really passed on the content of this commit.
    pub(super) fn check_passed(&self, commit: &str) -> Result<(), String> {
        self.check_gates_passed(self.params.gates, commit)
    }

    /// The same, at the moment when the last gate has passed the commit and has yet to say so.
    pub(super) fn check_may_publish(&self, commit: &str) -> Result<(), String> {
        let (last, earlier) = self.params.gates.split_last().ok_or("there is no gate")?;
        require!(self.has_run_and_passed(last, commit), "P6: {last} never passed {commit}");
        self.check_gates_passed(earlier, commit)
    }

    /// Whether every gate but the reviewer's has passed the tree of this commit, and said so.
    pub(super) fn has_passed_tools(&self, commit: &str) -> bool {
        let mut tools =
            self.params.gates.iter().filter(|gate| Some(**gate) != self.params.reviewed);
        tools.all(|gate| self.check_gates_passed(&[gate], commit).is_ok())
    }

    pub(super) fn has_run_and_passed(&self, gate: &str, commit: &str) -> bool {
        let (content, mut runs) =
            (self.content_for(gate, commit, ""), self.observed.evidence.runs.iter());
        // A review may have been of the task with any of its notes.
        runs.any(|(_, it, has_passed)| *has_passed && it.starts_with(content.trim_end_matches(']')))
    }

    /// Whether the gate has passed some commit with the files of this one, and said so.
    pub(super) fn has_passed_files_of(&self, gate: &str, commit: &str) -> bool {
        let (tree, mut passed) =
            (self.remote.tree_of(commit), self.observed.evidence.passed.iter());
        passed.any(|(other, by)| by == gate && self.remote.tree_of(other) == tree)
    }

    pub(super) fn check_gates_passed(&self, gates: &[&str], commit: &str) -> Result<(), String> {
        for &gate in gates {
            let has_passed = self.observed.evidence.passed.contains(&(commit.into(), gate.into()));
            require!(has_passed, "P6: {gate} never passed {commit}");
        }
        Ok(())
    }

    /// Checks a task whose commit `gated` is about to land.
    pub(super) fn check_concerns_accepted(
        &mut self,
        task: &TaskKey,
        gated: &str,
    ) -> Result<(), String> {
        let model = &self.observed.evidence;
        if weakens_tests(self, gated) && model.examined.contains(gated) {
            require!(
                model.accepted.contains(task),
                "P11: {task} lands, and nobody has accepted its concern"
            );
            self.coverage.count("concern: a task landed once it was accepted");
        }
        Ok(())
    }

    /// Follows an accepted command.
    pub(super) fn check_evidence(
        &mut self,
        transition: &Transition,
        reply: &Reply,
    ) -> Result<(), String> {
        let Transition { command, before, after, .. } = *transition;
        let is_owner = command.attempt().is_some_and(|(_, it)| before.running(it).is_some());
        let (count, model) = (self.observed.evidence.recorded.len(), &mut self.observed.evidence);
        match (command, reply) {
            (_, Reply::Assigned(attempt_id)) => drop(model.assigned_at.insert(*attempt_id, count)),
            (Command::RecordCheckRun { task, run, flaky_tests }, _) => {
                require!(
                    is_owner,
                    "P4: a check's result for {task} is taken from a superseded attempt"
                );
                let record = (task.project.clone(), run.key.clone(), run.attempt_id);
                if !model.recorded.contains(&record) {
                    model.recorded.push(record);
                }
                if !flaky_tests.is_empty() {
                    self.coverage.count("check: a flaky test was recorded");
                }
            }
            (Command::RecordGateVerdict { task, verdict }, _) if is_owner => {
                self.check_verdict(task, verdict, before)?
            }
            (
                Command::Client {
                    request: ClientCommand::Merge { task, accepts_concerns, .. },
                    ..
                },
                Reply::Task { changed: true, .. },
            ) => {
                let is_seen = before.task(task).is_ok_and(|it| !it.concerns().is_empty());
                model.accepted.remove(task);
                model.accepted.extend((*accepts_concerns && is_seen).then(|| task.clone()));
            }
            (Command::Client { request, .. }, Reply::Merges { merged, .. }) => {
                let (ClientCommand::MergeAll { project }
                | ClientCommand::MergeNamed { project, .. }) = request
                else {
                    return Err("another command has the reply to a merge".into());
                };
                for (id, _) in
                    merged.iter().filter(|(_, it)| matches!(it, Reply::Task { changed: true, .. }))
                {
                    model.accepted.remove(&TaskKey { project: project.clone(), task: id.clone() });
                }
            }
            (Command::Client { .. }, _) => {
                for task in after.all_tasks() {
                    if new_events(before, after, &task.key).contains(&TaskEventKind::Retried) {
                        model.retried_at.insert(task.key.clone(), count);
                    }
                }
            }
            _ => {}
        }
        Ok(())
    }

    fn check_verdict(
        &mut self,
        key: &TaskKey,
        verdict: &Verdict,
        state: &State,
    ) -> Result<(), String> {
        let task = state.task(key).map_err(|error| error.to_string())?;
        let step = &self.history.attempts[&verdict.attempt_id].step;
        let is_of_candidate = step.is_for_candidate();
        if self.params.reviewed == Some(verdict.gate.as_str()) && !self.params.is_paid(step) {
            // Its reviewer has passed each of the candidate's patches before.
            return Ok(());
        }
        let (gate, commit) = (verdict.gate.as_str(), verdict.commit.as_str());
        let notes = briefing(&task.spec.prompt, task.notes.iter().map(|note| &**note));
        let (content, is_approved) =
            (self.content_for(gate, commit, &notes), verdict.decision == Decision::Approved);
        let model = &self.observed.evidence;
        match verdict.evidence.checks.first().filter(|check| check.is_reused) {
            Some(check) => {
                let mut same = model
                    .reusable(key, usize::MAX)
                    .filter(|(it, _)| Some(*it) == check.key.as_ref());
                require!(
                    same.any(|(_, by)| model.has_run(by, &content, is_approved)),
                    "P6: {key} reuses a result, and no accepted attempt has one where {content}"
                );
                let is_review = check.cost.is_some();
                self.coverage.count(if is_review {
                    "check: a review was reused"
                } else {
                    "check: a run was reused"
                });
            }
            None => require!(
                model.has_run(verdict.attempt_id, &content, is_approved),
                "P6: {key} has a verdict, and no run where {content}"
            ),
        }
        if is_approved
            && !is_of_candidate
            && self.params.gates[0] == gate
            && !verdict.evidence.checks.is_empty()
        {
            let is_raised = verdict.evidence.concerns.iter().any(|it| it.kind.as_str() == "config");
            require!(
                is_raised == weakens_tests(self, commit),
                "P11: the concern of {key} is wrong"
            );
            self.observed.evidence.examined.insert(commit.into());
        }
        if verdict.evidence.checks_with(CheckOutcome::Flaky).next().is_some() {
            self.coverage.count("check: a flaky test cost no correction");
        }
        self.observed.evidence.passed.extend(is_approved.then(|| (commit.into(), gate.into())));
        Ok(())
    }
}

/// What a reviewer is told of a task. Only a task from an issue has a prompt.
pub fn briefing<'a>(prompt: &str, notes: impl Iterator<Item = &'a str>) -> String {
    format!("{prompt}{}", Vec::from_iter(notes).join(", "))
}

/// The events that a command has added to the task.
pub(super) fn new_events(before: &State, after: &State, key: &TaskKey) -> Vec<TaskEventKind> {
    let seen = before.last_event_number(key).unwrap_or(0);
    let Some(task) = after.task(key).ok().filter(|it| it.last_event_number() > seen) else {
        return Vec::new();
    };
    task.events.iter().filter(|event| event.number > seen).map(|event| event.kind.clone()).collect()
}
