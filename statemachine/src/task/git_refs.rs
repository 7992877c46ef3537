//! Which attempts' refs on the remote are still needed. A ref that is released is never needed
//! again, so any worker may delete it at any time, on the word of any replica's committed state.

use std::sync::Arc;

use crate::{Incarnation, Phase, ProjectId, State, StepKind, Task, TaskKey, Token};

impl Token {
    /// The ref on the remote under which this attempt leaves its commit.
    pub fn git_ref(&self, key: &TaskKey) -> String {
        format!("{}{}/{}", self.cluster.git_refs(&key.project), key.task, self.sequence)
    }
}

impl Incarnation {
    /// What all the project's refs of this cluster start with.
    pub fn git_refs(&self, project: &ProjectId) -> String {
        format!("refs/gateraft/{self}/{project}/")
    }
}

impl Task {
    /// The attempts whose refs the task needs, or that may be about to push one.
    pub(crate) fn held_refs(&self) -> Vec<Token> {
        if self.is_final() {
            // Accepted work that is on no branch stays, even when its task is over.
            let unpublished = self.accepted.last().filter(|_| !self.is_published());
            return unpublished.map(|revision| revision.token).into_iter().collect();
        }
        let only_reads = |_: &Token| match self.step().map(|step| &step.kind) {
            Some(StepKind::Gate(_)) => self.revision.is_some(),
            kind => kind == Some(&StepKind::Publish),
        };
        let pushing = self.running().filter(|token| !only_reads(token));
        self.accepted.iter().chain(&self.landing).map(|each| each.token).chain(pushing).collect()
    }

    /// Whether the last accepted commit has passed every gate, and so is on the task's branch.
    fn is_published(&self) -> bool {
        let last = self.accepted.last().map(|revision| &revision.commit);
        // The last gate leaves a branch alone that a person has moved.
        let is_shown = self.pull_request().is_none_or(|found| Some(&found.head) == last);
        self.approved.is_some() && self.approved.as_ref() == last && is_shown
    }

    /// Whether the commit is fetched from the task's branch, since its attempt's ref is released.
    pub fn revision_is_on_branch(&self) -> bool {
        matches!(self.phase, Phase::Done | Phase::Cancelled) && self.is_published()
    }
}

impl State {
    /// False for any name that is not the ref of one of this cluster's attempts.
    pub fn is_released(&self, git_ref: &str) -> bool {
        let released = || {
            let ["refs", "gateraft", _, project, task, sequence] =
                git_ref.split('/').collect::<Vec<_>>()[..]
            else {
                return None;
            };
            let key = TaskKey { project: project.parse().ok()?, task: task.parse().ok()? };
            let token = Token { cluster: self.incarnation?, sequence: sequence.parse().ok()? };
            // An attempt that was issued and that no task lists has expired with its task.
            let is_needed = |task: Arc<Task>| {
                task.running() == Some(token) || task.held_refs().contains(&token)
            };
            let was_issued =
                token.sequence <= self.last_token_sequence && token.git_ref(&key) == git_ref;
            Some(was_issued && !self.task(&key).is_ok_and(is_needed))
        };
        released() == Some(true)
    }
}
