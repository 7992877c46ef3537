//! Which attempts' refs on the remote are still needed. A ref that is released is never needed
//! again, so any worker may delete it once any replica's committed state says that it is released.

use std::sync::Arc;

use gateraft_guards::{guard, planted};

use crate::{
    AttemptId, CommitId, Incarnation, MergeLine, ProjectId, Revision, State, StepKind, Task,
    TaskKey, draft,
};

impl AttemptId {
    /// The ref on the remote under which this attempt leaves its commit.
    pub fn git_ref(&self, key: &TaskKey) -> String {
        format!("{}{}/{}", self.cluster.git_refs(&key.project), key.task, self.sequence)
    }
}

impl Incarnation {
    /// The prefix of all refs that this cluster makes for the project.
    pub fn git_refs(&self, project: &ProjectId) -> String {
        format!("refs/gateraft/{self}/{project}/")
    }
}

impl Task {
    /// The attempts whose refs the task needs, or that may be about to push one, in rising order.
    pub(crate) fn held_refs(&self) -> Vec<AttemptId> {
        let mut held = self.refs_of_revisions();
        if let Some(extras) = &self.extras {
            held.retain(|attempt_id| !extras.released.contains(attempt_id));
            // A cancelled task may be reopened, and then goes on from its draft.
            held.extend(self.starts_of_drafts().map(|revision| revision.attempt_id));
            let finished = self.pushed_draft().filter(|draft| draft.is_finished);
            held.extend(finished.map(|draft| draft.revision.attempt_id));
            held.extend(self.unheard_attempts());
            held.sort();
            held.dedup();
        }
        held
    }

    fn refs_of_revisions(&self) -> Vec<AttemptId> {
        if self.is_final() {
            // Accepted work that is on no branch keeps its ref, even after its task has finished.
            let last = self.accepted.last().filter(|_| !self.revision_is_on_branch());
            return last.map(|revision| revision.attempt_id).into_iter().collect();
        }
        let only_reads = |_: &AttemptId| match self.step().map(|step| &step.kind) {
            Some(kind) if kind.gate().is_some() => self.revision.is_some(),
            kind => kind == Some(&StepKind::Publish),
        };
        let pushing = self.running().filter(|attempt_id| !only_reads(attempt_id));
        self.accepted
            .iter()
            .filter(|_| guard!("accepted-ref-is-kept"))
            .chain(&self.landing)
            .map(|each| each.attempt_id)
            .chain(pushing)
            .collect()
    }

    /// Whether the last accepted commit has passed every gate, and so is on the task's branch.
    fn is_published(&self) -> bool {
        let last = self.accepted.last().map(|revision| &revision.commit);
        // If a person has moved the pull request's branch, the last gate did not push to it.
        let is_on_pull_request = self.pull_request().is_none_or(|found| Some(&found.head) == last);
        self.approved.is_some() && self.approved.as_ref() == last && is_on_pull_request
    }

    /// An earlier revision of the task, if its ref is still there.
    pub fn kept_revision(&self, commit: &CommitId) -> Option<&Revision> {
        let held = self.held_refs();
        self.accepted.iter().rfind(|it| it.commit == *commit && held.contains(&it.attempt_id))
    }

    /// Whether the commit must be fetched from the task's branch, because its attempt's ref is
    /// released.
    pub fn revision_is_on_branch(&self) -> bool {
        self.is_final() && self.is_published() && !self.keeps_last_ref()
    }
}

impl State {
    /// Whether a ref may be deleted. That is false for any ref that no attempt of this cluster
    /// made.
    pub fn is_released(&self, git_ref: &str) -> bool {
        let of_drafts = git_ref.strip_suffix(draft::REF_SUFFIX);
        let git_ref = of_drafts.unwrap_or(git_ref);
        let released = || {
            let ["refs", "gateraft", _, project, task, sequence] =
                git_ref.split('/').collect::<Vec<_>>()[..]
            else {
                return None;
            };
            let key = TaskKey { project: project.parse().ok()?, task: task.parse().ok()? };
            let attempt_id =
                AttemptId { cluster: self.incarnation?, sequence: sequence.parse().ok()? };
            // An attempt that was issued and that no task lists has expired with its task.
            let is_needed = |task: Arc<Task>| {
                task.running() == Some(attempt_id)
                    || match of_drafts {
                        Some(_) => {
                            task.drafting_attempt() == Some(attempt_id)
                                && guard!("draft-ref-is-kept")
                        }
                        None => task.held_refs().contains(&attempt_id),
                    }
            };
            let was_issued = attempt_id.sequence <= self.last_attempt_sequence
                && attempt_id.git_ref(&key) == git_ref;
            let is_in_chain = of_drafts.is_none()
                && self
                    .lines
                    .values()
                    .flat_map(MergeLine::held_refs)
                    .any(|(_, it)| *it == attempt_id)
                && guard!("candidate-ref-is-kept");
            Some(
                !is_in_chain
                    && (was_issued || planted!("only-issued-refs-go"))
                    && !self.task(&key).is_ok_and(is_needed),
            )
        };
        released() == Some(true)
    }
}
