//! What a merge line shows of itself: its candidates, and what each task in it waits for.

use std::fmt;

use super::line::{MergeLine, Stage};
use crate::{Base, CommitId, Feature, State, Task, TaskKey, WaitReason};

/// The base with the first changes of a line on top.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Candidate {
    /// The task of its last change, whose steps gate and land it.
    pub task: TaskKey,
    pub commit: CommitId,
    /// How many changes it has that the base lacks.
    pub changes: usize,
    pub stage: CandidateStage,
}

/// A candidate's stage, as users see it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum CandidateStage {
    Gating,
    Passed,
    Failed,
    Landing,
}

impl MergeLine {
    /// The candidates that have been tried, shortest first.
    pub fn candidates(&self) -> impl Iterator<Item = Candidate> {
        self.links.iter().enumerate().filter_map(|(position, link)| {
            let stage = match link.stage {
                _ if self.turn.as_ref().is_some_and(|turn| turn.links == position + 1) => {
                    CandidateStage::Landing
                }
                Stage::Untried => return None,
                Stage::Gating { .. } => CandidateStage::Gating,
                Stage::Passed => CandidateStage::Passed,
                Stage::Failed => CandidateStage::Failed,
            };
            let (task, commit) = (link.task.clone(), link.commit.clone());
            Some(Candidate { task, commit, changes: position + 1, stage })
        })
    }
}

impl State {
    /// Each base that has tasks in line. It has a row unless the cluster still has format 1.
    pub fn merge_lines(&self) -> impl Iterator<Item = (&Base, Option<&MergeLine>)> {
        self.index.merge_queues.keys().map(|base| (base, self.lines.get(base)))
    }

    /// The task whose `merge` step may run.
    pub(crate) fn turn_of(&self, base: &Base) -> Option<&TaskKey> {
        match self.has(Feature::MergeQueue) {
            true => self.lines.get(base)?.turn.as_ref().map(|turn| &turn.task),
            false => self.index.merge_queues.get(base)?.get_min().map(|(_, task)| task),
        }
    }

    /// What a task in line waits for, if it is not its turn.
    pub(crate) fn wait_in_line(&self, task: &Task) -> Option<WaitReason> {
        let base = &task.merge.as_ref()?.base;
        if let Some(found) = task.pull_request().filter(|_| task.is_in_forge_queue()) {
            return Some(WaitReason::ForgeQueue(found.url.clone()));
        }
        let turn = self.turn_of(base);
        if turn == Some(&task.key) {
            return None;
        }
        let ahead = |key: &TaskKey| WaitReason::MergeTurn {
            after: key.clone(),
            status: self.tasks[key].status(),
        };
        let first = || ahead(self.tasks_in_line(base).next().map_or(&task.key, |it| &it.key));
        let Some(line) = self.line_of(task).filter(|it| it.turn.iter().all(|it| it.links > 0))
        else {
            return Some(turn.map_or_else(first, ahead));
        };
        let position = line.position(&task.key);
        let is_busy =
            |it: &Candidate| matches!(it.stage, CandidateStage::Gating | CandidateStage::Landing);
        let holds_it = |it: &Candidate| position.is_some_and(|position| position < it.changes);
        let busy = Vec::from_iter(line.candidates().filter(is_busy));
        let (own, builder) = (busy.iter().find(|it| holds_it(it)), line.build.as_ref());
        let builder = builder.filter(|it| it.tasks.contains(&task.key) || busy.is_empty());
        let waits = |key| self.active_task(key).map(|it| Box::new(self.wait_reason(it)));
        Some(match (own, builder) {
            (None, Some(build)) => WaitReason::CandidateBuild(waits(&build.tasks[0])?),
            _ => match own.or(busy.last()) {
                Some(candidate) => WaitReason::Candidate {
                    waits: waits(&candidate.task)?,
                    candidate: candidate.clone(),
                    holds_it: own.is_some(),
                },
                None => first(),
            },
        })
    }
}

impl fmt::Display for CandidateStage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Gating => "gating",
            Self::Passed => "passed",
            Self::Failed => "failed",
            Self::Landing => "landing",
        })
    }
}
