//! The fields that a task has gained since format 1.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::reopen::Cancellation;
use crate::evidence::runs::Distrust;
use crate::issue::TrackedIssue;
use crate::pull_request::ForgeNotes;
use crate::stack::StackState;
use crate::{AttemptId, Correction, Draft, HeldDraft, Task};

/// What a task keeps beyond the fields of format 1. A stored task has none while all are at their
/// defaults.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Extras {
    /// The newest draft on the remote.
    pub draft: Option<Draft>,
    /// A draft that is newer than that.
    pub held: Option<HeldDraft>,
    /// The attempt and the number of the last save, so that a delayed report changes nothing.
    pub last_save: Option<(AttemptId, u32)>,
    /// The attempts that lost their step, and may have finished it unheard.
    pub unheard: Vec<AttemptId>,
    /// The correction that the last run was making, until a run has made it.
    pub correction: Option<Arc<Correction>>,
    /// A person's request for changes, until the answer to it is before a person.
    pub request: Option<Arc<Correction>>,
    /// What the agent said of each revision, oldest first.
    pub summaries: Vec<(AttemptId, Arc<str>)>,
    /// The attempts that were given to `[agent.fallback]`.
    pub by_fallback: Vec<AttemptId>,
    pub distrust: Distrust,
    pub stack: StackState,
    /// Whether the command to merge that came with the submission no longer stands.
    pub is_merge_withdrawn: bool,
    /// How many conflicts the task has had while that command stood.
    pub conflicts: u32,
    pub forge: ForgeNotes,
    pub issue: Option<TrackedIssue>,
    /// The number of the cluster's newest task when `after` was last edited.
    pub after_edited_at: Option<u64>,
    /// How many newer tasks have started ahead of this one for their priority.
    pub times_passed: u32,
    /// The attempts of the revisions whose refs the task let go of while it was cancelled.
    pub released: Vec<AttemptId>,
    pub cancellation: Option<Cancellation>,
    /// The hash of what the task asked for when it was submitted or last imported, if it was edited since.
    pub imported_as: Option<u64>,
}

impl Task {
    /// The task's extras, to change. They are created if they are missing.
    pub(crate) fn extras(&mut self) -> &mut Extras {
        self.extras.get_or_insert_default()
    }
}
