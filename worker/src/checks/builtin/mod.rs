//! The checks that a config can name in `builtin`. They need no program but gateraft.
//! To add one, write a file here that defines `CHECK`, and add its name to `register!` below.

use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use async_trait::async_trait;
use futures::future::BoxFuture;
use gateraft_proto::v1::{Check, Finding};
use tokio::time::timeout;

use super::CheckTool;
use super::findings::Exceptions;
use crate::git::clone::ProjectClone;
use crate::process::child::Exit;
use crate::register::{ConfigError, register};
use crate::workspace::LocalWorkspace;
use crate::worktree::Worktree;

register! {
    const CHECK: BuiltinCheck;
    secrets,
}

pub(crate) struct BuiltinCheck {
    /// What a config calls it.
    pub name: &'static str,
    /// Finds what is wrong with the change. The caller applies the check's `timeout` and `ignore`.
    run: fn(BuiltinInput<'_>) -> BoxFuture<'_, Result<Vec<Finding>>>,
}

/// The change that a built-in check looks at. It is given as git's objects, so that no attribute,
/// ignore file or earlier check can hide a file.
struct BuiltinInput<'a> {
    check: &'a Check,
    clone: &'a ProjectClone,
    base_commit: &'a str,
    commit: &'a str,
}

/// The built-in check of this name.
pub(super) struct Builtin<'a>(pub &'a str);

#[async_trait]
impl CheckTool for Builtin<'_> {
    fn validate(&self) -> Result<(), ConfigError> {
        find(self.0).map(drop).ok_or_else(|| ConfigError::UnknownBuiltin(self.0.into()))
    }

    async fn run(
        &self,
        workspace: &mut LocalWorkspace,
        _: &str,
        check: &Check,
    ) -> Result<Vec<Finding>> {
        let BuiltinCheck { name, run } =
            find(self.0).context("this worker is too old for the check")?;
        workspace.note(&format!("check {}: built-in {name}", check.name));
        let Worktree { top, base_commit, .. } = workspace.worktree()?;
        let input = BuiltinInput { check, clone: &top.clone, base_commit, commit: &top.commit };
        let time_limit = Duration::from_millis(check.timeout_ms());
        let timed = async {
            timeout(time_limit, run(input))
                .await
                .map_err(|_| anyhow!(Exit::TimedOut(time_limit)))?
        };
        let mut findings = workspace.unless_stopped(timed).await?;
        workspace.note(&format!("{name} found: {}", findings.len()));
        let exceptions = Exceptions::new(&check.ignore)?;
        findings.retain(|it| !exceptions.cover(it.rule.as_deref(), it.file.as_deref()));
        Ok(findings)
    }
}
