//! The way from a person's command to merge until the change is on the base.
//!
//! Each base has a line of tasks. Their changes are put on the base's tip, one commit each, and a
//! candidate is that chain up to one of its commits. The steps of a candidate are steps of the task
//! whose commit is its last, so they are assigned, fenced and rescued like any other. A change that
//! fits in no candidate takes a turn alone.

mod advance;
mod candidate;
mod clash;
mod commands;
mod landing;
pub(crate) mod late;
pub(crate) mod line;
mod one_by_one;
mod results;
mod roster;
mod view;

use std::sync::Arc;

use serde::{Deserialize, Serialize};

pub use self::view::{Candidate, CandidateStage};
use crate::{BranchName, CommitId, Concern, Revision};

/// A base branch, which several projects may share.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Base {
    pub repo: Arc<str>,
    pub branch: BranchName,
}

/// A task's place in the merge line of its base.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct QueuedMerge {
    pub base: Base,
    /// Its order in the line. The number rises with each command to merge.
    pub number: u64,
    /// The commit that the task was at when the person asked to merge it.
    pub asked_at: CommitId,
    /// How often the change has been brought up to date since.
    pub updates: u32,
    /// The concerns that the person has accepted.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub accepted: Vec<Concern>,
    #[serde(default, skip_serializing_if = "Way::is_together")]
    pub way: Way,
    /// The commit that passed every gate, and on which this change then failed in a candidate.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub failed_on: Option<CommitId>,
}

/// How a task in line gets to the base.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Way {
    /// In a candidate, with others.
    #[default]
    Together,
    /// A candidate failed with it and passed without it. It goes through its own gates on the new
    /// base while the others go on, and joins them again if it passes.
    Suspect,
    /// In a turn of its own, during which nothing else lands.
    Alone,
    /// Through the forge's own merge queue, which has its pull request.
    InForgeQueue,
}

/// The result of a step of the merge line, or of a `rebase` step.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum MergeResult {
    /// The base holds the change. It came there as the recorded landing commit, unless `by_others`
    /// is set.
    Landed { by_others: bool },
    /// The change was moved to the base's present tip. No recorded landing commit can land any
    /// more.
    Rebased(Revision),
    /// The change does not apply to the base's present tip, for the reason given.
    Conflict(String),
    /// The remote refused the push, for the reason given.
    Refused(String),
    /// The changes were put on `parent`, in order. If there are fewer commits than changes, the next
    /// change does not apply there. See [`line::MergeLine::is_one_by_one`].
    Built { parent: CommitId, commits: Vec<BuiltCommit>, is_one_by_one: bool },
    /// The base has left the commit that the candidate stands on, so that can never land.
    BaseMoved,
    /// The base holds this commit, whose push was given up.
    LandedLate(CommitId),
    /// What the change clashes with, if that could be found.
    Clash(Option<String>),
}

/// One change of the line, as a commit on those before it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct BuiltCommit {
    pub commit: CommitId,
    /// Whether it and its parent have the files of the approved commit and of that one's base.
    pub has_approved_tree: bool,
    /// Whether a reviewer would read the same patch as in the approved commit.
    pub has_approved_patch: bool,
}

impl Way {
    fn is_together(&self) -> bool {
        *self == Self::Together
    }
}
