//! A check that is a shell command. Its exit status decides, together with any JUnit report.

use std::time::Duration;

use anyhow::{Result, bail};
use async_trait::async_trait;
use gateraft_proto::v1::{Check, Finding};

use super::reports::junit;
use super::reports::locations::locate;
use super::{CheckTool, findings};
use crate::output::text::without_controls;
use crate::process::child::Exit;
use crate::workspace::{LocalWorkspace, commands, restore};

pub(super) struct CommandCheck<'a> {
    pub command: &'a str,
    /// Whether the command writes a JUnit report.
    pub has_report: bool,
}

#[async_trait]
impl CheckTool for CommandCheck<'_> {
    async fn run(
        &self,
        workspace: &mut LocalWorkspace,
        gate: &str,
        check: &Check,
    ) -> Result<Vec<Finding>> {
        let Self { command, has_report } = *self;
        restore::restore_for_check(workspace).await?;
        let mut script = workspace.worktree()?.script(command, check.access.as_ref());
        script.variables.push(("GATERAFT_GATE", gate.into()));
        let shared = workspace.folder.shared("report.xml")?;
        let time_limit = Duration::from_millis(check.timeout_ms());
        let ran =
            commands::run(workspace, &format!("check {}", check.name), script, &shared, time_limit)
                .await?;
        let outcome = ran.describe(&format!("`{}`", workspace.secrets.mask(command)));
        let Exit::Status(status @ 0..=125) = ran.exit else { bail!(outcome) };
        let read = move || if has_report { junit::read(&shared.report()) } else { Ok(Vec::new()) };
        let mut failed = match tokio::task::spawn_blocking(read).await? {
            Ok(failed) => failed,
            Err(error) if status == 0 => {
                bail!("its JUnit report cannot be used: {error:#}\n{outcome}")
            }
            // Code that does not compile leaves no report.
            Err(_) => Vec::new(),
        };
        if status == 0 && failed.is_empty() {
            return Ok(Vec::new());
        }
        let files = failed.iter().filter_map(|test| Some((0, test.file.clone()?))).collect();
        let locations = locate(workspace.worktree()?, command, files).await?;
        for test in &mut failed {
            test.check.clone_from(&check.name);
            test.file = test.file.take().map(|written| {
                match locations.get(&(0, written.clone())).map(|location| location.likeliest()) {
                    Some([file]) => file.clone(),
                    _ => without_controls(&written),
                }
            });
        }
        Ok([findings::plain(&check.name, outcome)].into_iter().chain(failed).collect())
    }
}
