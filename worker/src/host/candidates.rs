//! What the steps of a merge line, and those of a stack, need of their workspace.

use std::collections::BTreeMap;

use anyhow::Result;
use async_trait::async_trait;
use gateraft_proto::v1::{ApprovedChange, BuildStep, BuiltCommit, Revision};

/// Putting several changes on top of each other.
#[async_trait]
pub trait Candidates {
    /// Puts the step's changes on `parent`, one commit each, and pushes the last to the attempt's ref.
    /// It stops before a change that conflicts or changes nothing.
    async fn build(&mut self, step: &BuildStep, parent: &str) -> Result<Vec<BuiltCommit>>;

    /// Puts these changes on the base's tip. From then on, the workspace takes that for the tip. Returns
    /// the reason if one does not apply. With `keeps`, changes that are on each other stay where they are.
    async fn stack_on(&mut self, below: &[ApprovedChange], keeps: bool) -> Result<Option<String>>;

    /// Deletes each of these branches that is at the commit given for it.
    async fn delete_branches(&mut self, branches: &BTreeMap<String, String>) -> Result<()>;

    /// The commits that the base has gained since `approved` was made, up to `base`, oldest first.
    async fn gained_since(&mut self, approved: &Revision, base: &str) -> Result<Vec<BaseCommit>>;

    /// The approved work merged with a commit of the base, as a commit that stays on this worker. `None`
    /// if they conflict.
    async fn merge_for_trial(
        &mut self,
        approved: &Revision,
        base: &str,
    ) -> Result<Option<Revision>>;
}

/// A commit of the base branch.
pub struct BaseCommit {
    pub id: String,
    pub subject: String,
    /// The task that its message names, as `project/id`.
    pub task: Option<String>,
}

impl std::fmt::Display for BaseCommit {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "the commit {} \"{}\"", gateraft_proto::short(&self.id), self.subject)?;
        self.task.iter().try_for_each(|task| write!(f, " of task {task}"))
    }
}
