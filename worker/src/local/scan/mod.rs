//! A check whose SARIF report decides.

mod novelty;
mod place;
mod presets;
mod silencers;

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use gateraft_proto::v1::scan::Scanner;
use gateraft_proto::v1::{Check, Finding, Scan, Severity};

use self::place::Places;
use super::bench::LocalBench;
use super::command::Script;
use super::inspection::{ChangedFile, Copy};
use super::process::Exit;
use super::worktree::Worktree;
use crate::reports::sarif::{self, Entry, Report};
use crate::{Bench, findings};

/// The rule of a finding that says that a changed file went unread.
const UNSCANNED: &str = "unscanned";

struct Order<'a> {
    gate: &'a str,
    check: &'a Check,
    scan: &'a Scan,
}

/// A result, with the file of the repository that it names, if it names one.
struct Found {
    entry: Entry,
    path: Option<String>,
}

impl LocalBench {
    pub(super) async fn scan(
        &mut self,
        gate: &str,
        check: &Check,
        scan: &Scan,
    ) -> Result<Vec<Finding>> {
        let order = Order { gate, check, scan };
        let copy = self.copy_of_change().await?;
        self.undo_silencers(&copy).await?;
        let Copy { worktree, files, .. } = copy;
        let mut base = None;
        if scan.rules.iter().any(|rules| presets::is_in_repository(rules)) {
            base = Some(self.copy_of_base(&files).await?);
        }
        let report = self.run_scanner(&order, &worktree, base.as_ref()).await?;
        let mut places = Places::new(&worktree.path);
        let mut findings = unscanned(check, &report.notices, &files, &mut places)?;

        let total = report.results.len();
        let mut found = places.of(report.results);
        found.retain(|found| found.entry.severity >= scan.severity());
        let severe = found.len();
        let exceptions = findings::Exceptions::new(&check.ignore)?;
        found.retain(|found| !exceptions.cover(found.entry.rule.as_deref(), found.path.as_deref()));
        let unexcused = found.len();
        if !scan.count_all {
            found = self.keep_new(&order, found, &files, base).await?;
        }
        self.note(&format!(
            "the report has {total} results: {} below the severity, {} ignored, {} in the base \
             already",
            total - severe,
            severe - unexcused,
            unexcused - found.len()
        ));
        found.sort_by_key(|found| std::cmp::Reverse(found.entry.severity));
        findings.extend(found.into_iter().map(|Found { entry, path }| Finding {
            check: check.name.clone(),
            message: entry.message,
            file: path.or(entry.uri),
            line: entry.lines.map(|lines| *lines.start()),
            rule: entry.rule,
            severity: entry.severity.into(),
        }));
        Ok(findings)
    }

    /// `rules` is the base's copy, if the scanner's rules are read from there.
    async fn run_scanner(
        &mut self,
        order: &Order<'_>,
        target: &Worktree,
        rules: Option<&Worktree>,
    ) -> Result<Report> {
        let Order { gate, check, scan } = *order;
        let scanner = scan.scanner.as_ref().context("the check names no scanner")?;
        if let Scanner::Run(_) = scanner {
            self.set_up_copy(target).await?;
        }
        let exchange = self.folder.exchange("report.sarif")?;
        let mut script = Script::new("", target, check.access.as_ref());
        script.variables.push(("GATERAFT_GATE", gate.into()));
        let name = match scanner {
            Scanner::Run(command) => {
                script.text.clone_from(command);
                format!("`{}`", self.secrets.mask(command))
            }
            Scanner::Preset(name) => {
                presets::equip(&mut script, name, scan, rules.map(|base| &*base.path), &exchange)
                    .await?;
                name.clone()
            }
        };
        let time_limit = Duration::from_millis(check.timeout_ms());
        let ran = self.run(&format!("check {}", check.name), script, &exchange, time_limit).await?;
        ensure!(matches!(ran.exit, Exit::Status(0..=125)), ran.describe(&name));
        let read = tokio::task::spawn_blocking(move || sarif::read(&exchange.read_report()?));
        let mut report = match read.await? {
            Ok(report) => report,
            Err(error) => {
                bail!("its SARIF report cannot be used: {error:#}\n{}", ran.describe(&name))
            }
        };
        if let Scanner::Preset(name) = scanner {
            presets::ensure_complete(name, &ran, &report)?;
            if name == "gitleaks" {
                // It gives no level, so a threshold of `error` would let every leak through.
                report.results.iter_mut().for_each(|leak| leak.severity = Severity::Error);
            }
        }
        // Scanners use the higher statuses for findings, or for a failure.
        ensure!(
            matches!(ran.exit, Exit::Status(0 | 1)) || !report.results.is_empty(),
            "its report has no result, and yet {}",
            ran.describe(&name)
        );
        Ok(report)
    }
}

/// A changed file that the scanner could not read may hold anything, so that is a finding. An error
/// that concerns no file means that the whole run failed.
fn unscanned(
    check: &Check,
    notices: &[Entry],
    files: &[ChangedFile],
    places: &mut Places,
) -> Result<Vec<Finding>> {
    let finding = |path: &Path, message: String| Finding {
        file: Some(path.to_string_lossy().into()),
        rule: Some(UNSCANNED.into()),
        severity: Severity::Error.into(),
        ..findings::plain(&check.name, message)
    };
    let unnamable = files.iter().filter(|file| file.path.to_str().is_none());
    let cause = "scanners lose the findings of a file whose name is not UTF-8; rename it";
    let mut findings: Vec<_> = unnamable.map(|file| finding(&file.path, cause.into())).collect();
    for Entry { severity, message, uri, .. } in
        notices.iter().filter(|n| n.severity > Severity::Note)
    {
        let placed = uri.as_ref().and_then(|uri| places.find(uri));
        let concerns = |file: &&ChangedFile| match &placed {
            Some(path) => file.path == Path::new(path),
            None => mentions(message, &file.path.to_string_lossy()),
        };
        match files.iter().find(concerns) {
            Some(file) => findings.push(finding(
                &file.path,
                format!("the scanner could not read this file: {message}"),
            )),
            None if placed.is_none() && *severity == Severity::Error => {
                bail!("its SARIF report says that its run failed: {message}")
            }
            None => {}
        }
    }
    Ok(findings)
}

fn mentions(message: &str, path: &str) -> bool {
    message.match_indices(path).any(|(at, _)| {
        let is_edge = |c: char| c.is_whitespace() || "\"'`:,()".contains(c);
        let before = message[..at].trim_end_matches("./").chars().next_back();
        before.is_none_or(is_edge) && message[at + path.len()..].chars().next().is_none_or(is_edge)
    })
}
