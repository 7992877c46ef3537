//! A person's command to merge, and how a step towards it ended.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::{BranchName, CommitId, Revision};

/// A base branch, which several projects may share.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Base {
    pub repo: Arc<str>,
    pub branch: BranchName,
}

/// A task's place in the line for its base. The first in line keeps its turn while it is gated
/// again, or else every merge would make all the others start over.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Merge {
    pub base: Base,
    /// Rises with each command to merge.
    pub number: u64,
    /// The commit that the person saw.
    pub asked_at: CommitId,
    /// How often the change has been brought up to date since.
    pub updates: u32,
}

/// The result of a `merge` or a `rebase` step.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum MergeResult {
    /// The base holds the change: as the recorded landing commit, or `by_others` in another way.
    Landed { by_others: bool },
    /// The same change on the base's present tip. No recorded landing commit can land any more.
    Rebased(Revision),
    /// The change does not apply to the base's present tip, for the reason given.
    Conflict(String),
    /// The remote answered the push, and said no.
    Refused(String),
}
