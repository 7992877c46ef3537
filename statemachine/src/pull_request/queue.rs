//! The forge's own merge queue. A task whose pull request is in it stays in line, but lets the others
//! pass. Each commit that the queue makes for it is gated as a candidate.

use gateraft_guards::guard;
use serde::{Deserialize, Serialize};

use crate::{
    Action, BranchName, CommitId, Decision, GateConfig, Reason, Rejection, State, Task,
    TaskEventKind, Verdict, Way,
};

/// Where a pull request stands in the forge's merge queue.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum QueuePlace {
    /// It is in the queue, and has no commit there yet.
    Waiting,
    At(QueueCommit),
    /// It has been taken out. `has_failed` says that a required check failed on its commit.
    Removed {
        has_failed: bool,
    },
}

/// A pull request's change, on top of all that is ahead of it in the queue.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct QueueCommit {
    pub commit: CommitId,
    pub parent: CommitId,
    /// The queue's branch that is at the commit.
    pub branch: BranchName,
}

impl Task {
    pub fn is_in_forge_queue(&self) -> bool {
        self.merge.as_ref().is_some_and(|merge| merge.way == Way::InForgeQueue)
    }

    /// The queue's last commit for the task, and whether it has passed the gates, once that is known.
    pub fn queue_commit(&self) -> Option<&(QueueCommit, Option<bool>)> {
        self.forge_notes()?.queued.as_ref()
    }
}

impl GateConfig {
    /// This gate's step for a commit of the queue. Its reviewers cost nothing if the patch is the same.
    fn on_queue_commit(&self) -> Action {
        Action::GateCandidate { gate: self.name.clone(), reviews: self.has_reviewer }
    }
}

impl State {
    /// Whether a poll's word of the queue changes the task. A person who puts an approved pull request
    /// in the queue has asked for its merge, but has accepted no concern.
    pub(super) fn is_news_of_queue(&self, task: &Task, place: &QueuePlace) -> bool {
        match place {
            QueuePlace::Waiting => false,
            QueuePlace::Removed { .. } => task.is_in_forge_queue(),
            QueuePlace::At(commit) => {
                let may_join = task.takes_reviews()
                    && task.concerns().is_empty()
                    && self.unlanded_dependencies(task).next().is_none();
                task.queue_commit().is_none_or(|(known, _)| known != commit)
                    && (task.is_in_forge_queue() || may_join)
            }
        }
    }

    pub(super) fn follow_forge_queue(&mut self, task: &mut Task, place: &QueuePlace) {
        match place {
            QueuePlace::Waiting => {}
            QueuePlace::At(commit) => {
                if task.merge.is_none() {
                    self.queue_for_merge(task);
                    self.wait_in_forge_queue(task);
                }
                task.extras().forge.queued = Some((commit.clone(), None));
                let action = self.config_of(task).gates[0].on_queue_commit();
                self.enqueue(task, action, None);
            }
            QueuePlace::Removed { has_failed: true } => {
                task.record(self.now, TaskEventKind::Suspected);
                task.merge.iter_mut().for_each(|merge| merge.way = Way::Suspect);
                self.enqueue(task, Action::Merge, None);
            }
            QueuePlace::Removed { .. } => self.stop_merge(task, Reason::LeftForgeQueue {}),
        }
    }

    /// Ends the task's turn, since the forge's queue has taken its pull request.
    pub(super) fn wait_in_forge_queue(&mut self, task: &mut Task) {
        task.record(self.now, TaskEventKind::Enqueued);
        task.landing = None;
        task.merge.iter_mut().for_each(|merge| merge.way = Way::InForgeQueue);
        self.enqueue(task, Action::Merge, None);
    }

    /// Queues the next gate of the queue's commit, or notes that it has passed or failed.
    pub(crate) fn take_verdict_on_queue_commit(
        &mut self,
        task: &mut Task,
        verdict: &Verdict,
    ) -> Result<(), Rejection> {
        let (gate, commit) = (verdict.gate.clone(), verdict.commit.clone());
        if task.queue_commit().is_none_or(|(queued, _)| queued.commit != commit) {
            return Err(Rejection::WrongCommit { task: task.key.clone(), commit });
        }
        let accepted = task.merge.as_ref().map_or(&[][..], |merge| &merge.accepted);
        let has_passed = (verdict.decision == Decision::Approved
            || !guard!("queue-commit-must-pass"))
            && verdict.evidence.concerns.iter().all(|it| accepted.contains(it));
        let next = self.config_of(task).gate_after(&gate).map(GateConfig::on_queue_commit);
        task.record(
            self.now,
            TaskEventKind::CandidateGated { gate, commit, changes: 1, has_passed },
        );
        match next.filter(|_| has_passed) {
            Some(next) => self.enqueue(task, next, None),
            None => self.end_queue_commit(task, has_passed),
        }
        Ok(())
    }

    /// Notes how the gates ended on the queue's commit. The next poll tells the forge.
    pub(crate) fn end_queue_commit(&mut self, task: &mut Task, has_passed: bool) {
        task.extras().forge.queued.iter_mut().for_each(|(_, it)| *it = Some(has_passed));
        self.enqueue(task, Action::Merge, None);
    }
}
