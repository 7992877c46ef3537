//! Running each kind of check but a reviewer.

use std::collections::HashSet;
use std::time::Duration;

use anyhow::{Result, anyhow, bail};
use gateraft_proto::v1::{Check, Finding, check};
use tokio::time::timeout;

use super::bench::LocalBench;
use super::command::Script;
use super::process::Exit;
use super::secret_check;
use super::worktree::Worktree;
use crate::Bench;
use crate::findings::{self, Exceptions};
use crate::reports::junit;
use crate::reports::place::{Address, Placer, Places};
use crate::reports::text::without_controls;

impl LocalBench {
    pub(super) async fn check(&mut self, gate: &str, check: &Check) -> Result<Vec<Finding>> {
        let mut findings = match &check.kind {
            Some(check::Kind::Run(command)) => {
                self.run_command(gate, check, command, false).await?
            }
            Some(check::Kind::Junit(command)) => {
                self.run_command(gate, check, command, true).await?
            }
            Some(check::Kind::Scan(scan)) => self.scan(gate, check, scan).await?,
            Some(check::Kind::Builtin(name)) if name == "secrets" => {
                self.find_secrets(check).await?
            }
            _ => bail!("this worker is too old for the check"),
        };
        // A scan has applied them itself, to every file that a result may mean.
        if !matches!(check.kind, Some(check::Kind::Scan(_))) {
            let exceptions = Exceptions::new(&check.ignore)?;
            findings.retain(|it| !exceptions.cover(it.rule.as_deref(), it.file.as_deref()));
        }
        for found in findings.iter().filter(|found| found.file.is_some()) {
            let line = format!("{}:{}: {}\n", found.file(), found.line(), found.message);
            self.log.output(&strip_ansi_escapes::strip_str(self.secrets.mask(&line)));
        }
        Ok(findings)
    }

    async fn run_command(
        &mut self,
        gate: &str,
        check: &Check,
        command: &str,
        has_report: bool,
    ) -> Result<Vec<Finding>> {
        let mut script = Script::new(command, self.worktree()?, check.access.as_ref());
        script.variables.push(("GATERAFT_GATE", gate.into()));
        let exchange = self.folder.exchange("report.xml")?;
        let time_limit = Duration::from_millis(check.timeout_ms());
        let ran = self.run(&format!("check {}", check.name), script, &exchange, time_limit).await?;
        let outcome = ran.describe(&format!("`{}`", self.secrets.mask(command)));
        let Exit::Status(status @ 0..=125) = ran.exit else { bail!(outcome) };
        let read =
            move || if has_report { junit::read(&exchange.report()) } else { Ok(Vec::new()) };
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
        let places = self.place(self.worktree()?, command, files).await?;
        for test in &mut failed {
            test.check.clone_from(&check.name);
            test.file = test.file.take().map(|written| {
                match places.get(&(0, written.clone())).map(|place| place.likeliest()) {
                    Some([file]) => file.clone(),
                    _ => without_controls(&written),
                }
            });
        }
        Ok([findings::plain(&check.name, outcome)].into_iter().chain(failed).collect())
    }

    /// The files that a command's report means by these addresses.
    pub(super) async fn place(
        &self,
        worktree: &Worktree,
        command: &str,
        addresses: HashSet<Address>,
    ) -> Result<Places> {
        if addresses.is_empty() {
            return Ok(Places::new());
        }
        let list = self.clone.git("ls-tree").await?.args(["-r", "-z", "--name-only"]);
        let list = list.args([&worktree.commit]).bytes().await?;
        let (top, command) = (worktree.path.clone(), command.to_owned());
        let place = move || {
            let files = list.split(|byte| *byte == 0).filter_map(|path| str::from_utf8(path).ok());
            Placer::new(&top, &command).place(addresses, files)
        };
        Ok(tokio::task::spawn_blocking(place).await?)
    }

    async fn find_secrets(&mut self, check: &Check) -> Result<Vec<Finding>> {
        self.note(&format!("check {}: built-in secrets", check.name));
        let Worktree { base_commit, commit, .. } = self.worktree()?;
        let time_limit = Duration::from_millis(check.timeout_ms());
        let scan = timeout(time_limit, secret_check::run(&self.clone, check, base_commit, commit));
        let scan = async { scan.await.map_err(|_| anyhow!(Exit::TimedOut(time_limit)))? };
        let findings = self.unless_stopped(scan).await?;
        self.note(&format!("secrets found: {}", findings.len()));
        Ok(findings)
    }
}
