//! The traits through which a worker does its git and runs its commands. `local/` implements them for
//! real; the simulation and the benchmark have their own.

pub(crate) mod agent;
pub(crate) mod candidates;
pub(crate) mod checks;
pub(crate) mod workspace;

use std::sync::Arc;

use anyhow::{Context, Result, bail};
use async_trait::async_trait;
use bytes::Bytes;
use futures::future::BoxFuture;
use gateraft_proto::v1::{
    Assignment, BaseBranch, DiffSubject, DoubtfulPush, Examination, Examined, GateTrial, GitHub,
    RecordSpendRequest,
};
use tokio_util::sync::CancellationToken;

use crate::forge::Forge;
use crate::{AttemptId, Workspace};

/// The machine that a worker runs on.
#[async_trait]
pub trait Host: Send + Sync {
    /// Makes the workspace of an attempt. Once `stop` is cancelled, the workspace ends its running
    /// command and starts no other.
    async fn open(
        &self,
        assignment: &Assignment,
        stop: CancellationToken,
    ) -> Result<Box<dyn Workspace>>;
    /// Runs an attempt or a job of the leader's. If those can keep a thread busy, it must not be
    /// one that the heartbeats need.
    fn run_apart(&self, work: BoxFuture<'static, ()>) -> BoxFuture<'static, ()> {
        work
    }
    /// The costs that agents had reported when the last worker in this folder was killed.
    fn unreported_spend(&self) -> Vec<RecordSpendRequest>;
    /// Drops the record of that spend, once the cluster has answered its report.
    fn forget_spend(&self, attempt_id: AttemptId);
    /// The piece of an attempt's log that starts at `offset`. It is empty at the end.
    async fn read_log(&self, attempt: AttemptId, offset: u64) -> Result<Bytes>;
    /// The same, for a task's diff.
    async fn read_diff(&self, subject: DiffSubject, offset: u64) -> Result<Bytes>;
    async fn list_refs(&self, project: &str, remote: &str, pattern: &str) -> Result<Vec<String>>;
    async fn delete_refs(&self, project: &str, remote: &str, refs: &[String]) -> Result<()>;
    /// The attempts' refs that this machine keeps a copy of.
    async fn copied_refs(&self, _project: &str) -> Result<Vec<String>> {
        Ok(Vec::new())
    }
    /// Deletes these copies, and those of all branches but the base.
    async fn forget_refs(&self, _project: &str, _base: &str, _refs: &[String]) -> Result<()> {
        Ok(())
    }
    /// Tries what a project needs of this machine, for `gateraft doctor`.
    async fn run_doctor(&self, _examination: &Examination) -> Result<Examined> {
        bail!("this worker cannot be examined")
    }
    /// Runs a gate on the base and on broken copies of it, for `gateraft doctor --gates`.
    async fn try_gate(&self, _trial: &GateTrial) -> Result<Examined> {
        bail!("this worker cannot be examined")
    }

    /// The commit that a project's base branch is at.
    async fn base_tip(&self, branch: &BaseBranch) -> Result<String>;

    /// Whether the base holds the commit of a push that was given up. `None` while it may still land.
    async fn has_landed(&self, push: &DoubtfulPush) -> Result<Option<bool>>;

    fn forge(&self, _settings: &GitHub) -> Result<Arc<dyn Forge>> {
        bail!("this worker cannot reach a forge")
    }
}

/// The forge that an order names.
pub(crate) fn forge_of(host: &dyn Host, settings: &Option<GitHub>) -> Result<Arc<dyn Forge>> {
    host.forge(settings.as_ref().context("the order names no forge")?)
}

/// What stands for the gate in a correction that the check before a push asks for. No gate can have
/// this name.
pub(crate) const SECRET_CORRECTION: &str = "before the push";
