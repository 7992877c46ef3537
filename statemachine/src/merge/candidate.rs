//! The results of the steps that build and gate a candidate.

use gateraft_guards::guard;

use super::line::{Link, MergeLine, Stage};
use crate::{
    Action, AttemptId, Base, BlockOrigin, BuiltCommit, CommitId, Decision, GateConfig, Reason,
    Rejection, State, StepKind, Task, TaskEventKind, TaskKey, Verdict, Way,
};

impl GateConfig {
    /// This gate's step for the candidate that ends with the link.
    pub(super) fn on_candidate(&self, link: &Link) -> Action {
        let reviews = link.needs_review && self.has_reviewer;
        Action::GateCandidate { gate: self.name.clone(), reviews }
    }
}

impl State {
    /// The line that the task is in.
    pub fn line_of(&self, task: &Task) -> Option<&MergeLine> {
        self.lines.get(&task.merge.as_ref()?.base)
    }

    /// A copy of the task's line for a rule to change and then [`Self::store_line`].
    pub(super) fn edit_line(&self, task: &Task) -> Option<(Base, MergeLine)> {
        Some((task.merge.as_ref()?.base.clone(), self.line_of(task)?.clone()))
    }

    /// Adds the commits that the task's step has built to the chain. A change that did not apply
    /// merges alone, which sends it to its agent if it still conflicts by then.
    pub(super) fn take_built(
        &mut self,
        task: &mut Task,
        attempt_id: AttemptId,
        parent: CommitId,
        commits: Vec<BuiltCommit>,
        is_one_by_one: bool,
    ) -> Result<(), Rejection> {
        let wrong = || Rejection::WrongCommit { task: task.key.clone(), commit: parent.clone() };
        let (base, mut line) = self.edit_line(task).ok_or_else(wrong)?;
        let build = line.build.take().ok_or_else(wrong)?;
        if commits.len() > build.tasks.len() || build.on.is_some_and(|it| it.commit != parent) {
            return Err(wrong());
        }
        if line.links.is_empty() && line.start.as_ref() != Some(&parent) {
            (line.start, line.start_has_passed) = (Some(parent), false);
            line.tip.clone_from(&line.start);
        }
        line.is_one_by_one = is_one_by_one || line.is_one_by_one && !line.links.is_empty();
        let has_reviewer = self.config_of(task).gates.iter().any(|gate| gate.has_reviewer);
        let mut keys = build.tasks.into_iter();
        for (built, key) in commits.into_iter().zip(keys.by_ref()) {
            let is_on_passed = line.links.last().is_none_or(|last| last.stage == Stage::Passed);
            let has_passed =
                is_on_passed && built.has_approved_tree || !guard!("approval-covers-one-tree");
            line.links.push(Link {
                task: key,
                commit: built.commit,
                built_by: (task.key.clone(), attempt_id),
                needs_review: has_reviewer && !built.has_approved_patch,
                stage: if has_passed { Stage::Passed } else { Stage::Untried },
            });
        }
        self.send_alone(task, keys.take(1));
        self.enqueue(task, Action::Merge, None);
        self.store_line(&base, line);
        Ok(())
    }

    /// Queues the candidate's next gate, or notes that it has passed or failed. It fails for a concern
    /// too, unless a person has accepted that for one of its changes.
    pub(crate) fn take_candidates_verdict(
        &mut self,
        task: &mut Task,
        verdict: &Verdict,
    ) -> Result<(), Rejection> {
        if task.is_in_forge_queue() {
            return self.take_verdict_on_queue_commit(task, verdict);
        }
        let (gate, commit) = (verdict.gate.clone(), verdict.commit.clone());
        let line = self.line_of(task);
        let found = line.and_then(|line| Some((line, line.position(&task.key)?)));
        let found = found.map(|(line, position)| (&line.links[position], position));
        let Some((link @ Link { stage: Stage::Gating { accepted, .. }, .. }, position)) =
            found.filter(|(link, _)| link.commit == commit)
        else {
            return Err(Rejection::WrongCommit { task: task.key.clone(), commit });
        };
        let is_accepted = verdict.evidence.concerns.iter().all(|it| accepted.contains(it));
        let has_passed = (verdict.decision == Decision::Approved || !guard!("candidate-must-pass"))
            && (is_accepted || !guard!("candidate-has-no-new-concern"));
        let next = self.config_of(task).gate_after(&gate).map(|next| next.on_candidate(link));
        let changes = position + 1;
        task.record(self.now, TaskEventKind::CandidateGated { gate, commit, changes, has_passed });
        match next.filter(|_| has_passed && guard!("candidate-passes-every-gate")) {
            Some(next) => self.enqueue(task, next, None),
            None => self.end_candidate(task, has_passed),
        }
        Ok(())
    }

    /// Ends a step that can reach no result. A task is not blocked for the step of a candidate, since
    /// any of its changes may be the cause. That shows once the change has a step of its own.
    pub(crate) fn give_up(&mut self, task: &mut Task, reason: Reason) {
        let Some(step) = task.step().map(|step| step.kind.clone()) else { return };
        if step.is_for_candidate() {
            task.record(self.now, TaskEventKind::CandidateGivenUp { reason: reason.clone() });
        }
        match step {
            StepKind::GateCandidate { .. } if task.is_in_forge_queue() => {
                self.end_queue_commit(task, false)
            }
            StepKind::GateCandidate { .. } => self.end_candidate(task, false),
            StepKind::BuildCandidate => {
                let build = self.line_of(task).and_then(|line| line.build.clone());
                self.send_alone(task, build.into_iter().flat_map(|build| build.tasks));
                self.enqueue(task, Action::Merge, None);
            }
            StepKind::FindClash { .. } => self.take_clash(task, None),
            _ => self.block(task, BlockOrigin::Infra, reason),
        }
    }

    /// Lets a suspect that has passed its own gates join a candidate again.
    pub(crate) fn clear_suspect(&mut self, task: &mut Task) {
        if let Some(merge) = task.merge.as_mut().filter(|merge| merge.way == Way::Suspect) {
            merge.way = Way::Together;
            self.lines.get_mut(&merge.base).into_iter().for_each(|line| line.is_careful = true);
        }
    }

    fn end_candidate(&mut self, task: &mut Task, has_passed: bool) {
        if let Some((base, mut line)) = self.edit_line(task)
            && let Some(position) = line.position(&task.key)
        {
            line.end_candidate(position, has_passed);
            self.store_line(&base, line);
        }
        self.enqueue(task, Action::Merge, None);
    }

    /// Has each of these tasks merge alone. `own` is the copy that the caller stores.
    fn send_alone(&mut self, own: &mut Task, keys: impl Iterator<Item = TaskKey>) {
        for key in keys {
            self.change_task(own, &key, |_, task| {
                task.merge.iter_mut().for_each(|merge| merge.way = Way::Alone)
            });
        }
    }

    /// Changes the task with this key, which may be the caller's own copy.
    pub(super) fn change_task(
        &mut self,
        own: &mut Task,
        key: &TaskKey,
        change: impl FnOnce(&mut Self, &mut Task),
    ) {
        if own.key == *key {
            change(self, own);
        } else if let Ok(mut task) = self.edit(key) {
            change(self, &mut task);
            self.store(task);
        }
    }
}
