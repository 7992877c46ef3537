//! The row of a merge line: the chain of commits that its candidates are made of, and who may move
//! the base.

use serde::{Deserialize, Serialize};

use gateraft_guards::guard;

use crate::{AttemptId, CommitId, Concern, TaskKey, limits};

/// What is known of one base's line, beside its tasks.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct MergeLine {
    /// The commit of the base that the chain stands on.
    pub start: Option<CommitId>,
    /// Whether that commit has passed every gate, as a candidate of this line.
    pub(crate) start_has_passed: bool,
    pub links: Vec<Link>,
    /// The changes that are being added to the chain.
    pub build: Option<Build>,
    pub turn: Option<Turn>,
    /// How many changes past the last candidate that may land are gated at a time. It is 0 until the
    /// first are built.
    pub window: usize,
    /// Whether a candidate has failed through no fault of its changes. From then on, a check that
    /// fails in a candidate runs again.
    pub is_careful: bool,
    /// Whether a forge merges each change by itself. The chain then only gates them ahead of their turns.
    pub is_one_by_one: bool,
    /// The commit that the base should be at, which has the files of `start`. It is another only if the
    /// forge has made it.
    pub(crate) tip: Option<CommitId>,
}

/// One change in the chain. Its stage is that of the candidate that ends with it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Link {
    pub task: TaskKey,
    pub commit: CommitId,
    /// The task and the attempt whose git ref holds the commit.
    pub built_by: (TaskKey, AttemptId),
    /// Whether its patch is not the one that the reviewers approved. It then lands only after a
    /// candidate of its own, in which they read it.
    pub needs_review: bool,
    pub stage: Stage,
}

/// How far the gates have got with the candidate that ends with a link.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Stage {
    Untried,
    /// The gates compare it with `base`. `accepted` has the concerns of all its changes.
    Gating {
        base: CommitId,
        accepted: Vec<Concern>,
    },
    Passed,
    Failed,
}

/// Changes that one step puts on the chain. That is a step of the first task.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Build {
    pub tasks: Vec<TaskKey>,
    /// The link that they go on, or `None` for the base's tip.
    pub on: Option<Link>,
}

/// The one task of a line whose `merge` step may run.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Turn {
    pub task: TaskKey,
    /// How many links the step lands. With none, the task merges alone.
    pub links: usize,
    /// The first attempt of the turn. Until there is one, the turn may go to another task.
    pub since: Option<AttemptId>,
}

impl Link {
    pub fn git_ref(&self) -> String {
        self.built_by.1.git_ref(&self.built_by.0)
    }

    pub(super) fn is_gating(&self) -> bool {
        matches!(self.stage, Stage::Gating { .. })
    }
}

impl MergeLine {
    pub fn position(&self, task: &TaskKey) -> Option<usize> {
        self.links.iter().position(|link| link.task == *task)
    }

    /// The parent of the commit at this position.
    pub fn parent(&self, position: usize) -> Option<&CommitId> {
        position.checked_sub(1).map_or(self.start.as_ref(), |it| Some(&self.links.get(it)?.commit))
    }

    /// The links whose push has begun, and has no outcome yet.
    pub fn landing(&self) -> &[Link] {
        let begun = self.turn.as_ref().filter(|turn| turn.since.is_some());
        &self.links[..begun.map_or(0, |turn| turn.links)]
    }

    /// How many links may land. The last of them has passed, and so has one of every `batch` in a row.
    pub(super) fn landable(&self, batch: usize) -> usize {
        let mut count = 0;
        for (position, link) in self.links.iter().enumerate() {
            match link.stage {
                _ if position - count >= batch && guard!("batch-is-gated") => break,
                Stage::Passed => count = position + 1,
                _ if link.needs_review && guard!("new-patch-is-reviewed") => break,
                _ => {}
            }
        }
        count
    }

    /// The first link from `from` on whose candidate has failed.
    pub(super) fn first_failure(&self, from: usize) -> Option<usize> {
        (from..self.links.len()).find(|position| self.links[*position].stage == Stage::Failed)
    }

    /// How many links come after the last that passed, up to and with the one at this position.
    pub(super) fn unproven(&self, position: usize) -> usize {
        1 + self.links[..position].iter().rev().take_while(|it| it.stage != Stage::Passed).count()
    }

    /// Notes how the candidate at this position ended. The window grows by the changes that have
    /// passed, and halves once for each failure that has to be split.
    pub(super) fn end_candidate(&mut self, position: usize, has_passed: bool) {
        let [least, most] = limits::MERGE_WINDOW;
        if self.first_failure(0).is_none() {
            let grown = self.window + self.unproven(position);
            self.window = if has_passed { grown } else { self.window / 2 }.clamp(least, most);
        }
        self.links[position].stage = if has_passed { Stage::Passed } else { Stage::Failed };
    }

    /// The tasks and attempts whose refs the chain needs.
    pub(crate) fn held_refs(&self) -> impl Iterator<Item = &(TaskKey, AttemptId)> {
        let under_build = self.build.iter().flat_map(|build| &build.on);
        self.links.iter().chain(under_build).map(|link| &link.built_by)
    }
}
