//! The checks that a config can name in `builtin`. They need no program but gateraft.
//! To add one, write a file here that defines `CHECK`, and add its name to `register!` below.

use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use async_trait::async_trait;
use futures::future::BoxFuture;
use gateraft_proto::v1::{Check, Finding, Revision};
use tokio::time::timeout;

use super::CheckTool;
use super::additions::CommitRange;
use super::findings::Exceptions;
use crate::ToolRun;
use crate::process::child::Exit;
use crate::register::{ConfigError, register};
use crate::workspace::LocalWorkspace;

register! {
    const CHECK: BuiltinCheck;
    secrets,
}

pub(crate) struct BuiltinCheck {
    /// What a config calls it.
    pub name: &'static str,
    /// Finds what is wrong with the change. The caller applies the check's `timeout` and `ignore`.
    run: for<'a> fn(&'a Check, CommitRange<'a>) -> BoxFuture<'a, Result<Vec<Finding>>>,
}

/// The built-in check of this name.
pub(super) struct Builtin<'a>(pub &'a str);

impl Builtin<'_> {
    /// Runs the check on a change of the clone, for which it needs no worktree.
    pub async fn run_on(&self, check: &Check, change: CommitRange<'_>) -> Result<Vec<Finding>> {
        let run = find(self.0).context("this worker is too old for the check")?.run;
        let time_limit = Duration::from_millis(check.timeout_ms());
        let timed = timeout(time_limit, run(check, change)).await;
        let mut findings = timed.map_err(|_| anyhow!(Exit::TimedOut(time_limit)))??;
        let exceptions = Exceptions::new(&check.ignore)?;
        findings.retain(|it| !exceptions.cover(it.rule.as_deref(), it.file.as_deref()));
        Ok(findings)
    }
}

#[async_trait]
impl CheckTool for Builtin<'_> {
    fn validate(&self) -> Result<(), ConfigError> {
        find(self.0).map(drop).ok_or_else(|| ConfigError::UnknownBuiltin(self.0.into()))
    }

    async fn run(
        &self,
        workspace: &mut LocalWorkspace,
        revision: &Revision,
        _: &str,
        check: &Check,
    ) -> Result<ToolRun> {
        workspace.note(&format!("check {}: built-in {}", check.name, self.0));
        let files = workspace.large_files(revision);
        workspace.unless_stopped(files.fetch(&workspace.settings.handoff_repo)).await?;
        let Revision { commit, base_commit, .. } = revision;
        let change = CommitRange { clone: &workspace.clone, base_commit, commit };
        let findings = workspace.unless_stopped(self.run_on(check, change)).await?;
        workspace.note(&format!("{} found: {}", self.0, findings.len()));
        Ok(findings.into())
    }
}
