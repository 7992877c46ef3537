//! A check whose SARIF report decides.

mod novelty;
mod presets;
mod silencers;
mod unscanned;

use std::collections::HashSet;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use gateraft_proto::v1::scan::Scanner;
use gateraft_proto::v1::{Check, Finding, Scan, Severity};

use super::bench::LocalBench;
use super::command::Script;
use super::inspection::Copy;
use super::process::Exit;
use super::worktree::Worktree;
use crate::Bench;
use crate::findings::Exceptions;
use crate::reports::place::{Address, Places};
use crate::reports::sarif::{self, Entry, Report};
use crate::reports::text::without_controls;

/// A path that could mean more files than this is taken to mean none.
const FILES_OF_A_RESULT: usize = 64;

struct Order<'a> {
    gate: &'a str,
    check: &'a Check,
    scan: &'a Scan,
}

/// A result, with the file of the repository that it names.
struct Found {
    entry: Entry,
    /// Several if its path fits them equally well, and none if it is no file of the repository.
    paths: Vec<String>,
}

impl Order<'_> {
    fn command(&self) -> &str {
        match &self.scan.scanner {
            Some(Scanner::Run(command)) => command,
            _ => "",
        }
    }
}

impl Found {
    fn new(entry: Entry, places: &Places) -> Self {
        let place = address(&entry).and_then(|address| places.get(&address));
        let paths = place.map(|place| place.likeliest());
        let paths = paths.filter(|paths| paths.len() <= FILES_OF_A_RESULT).unwrap_or_default();
        Self { entry, paths: paths.into() }
    }

    fn is_excused(&self, exceptions: &Exceptions) -> bool {
        let rule = self.entry.rule.as_deref();
        match &self.paths[..] {
            [] => exceptions.cover(rule, self.entry.uri.as_deref()),
            paths => paths.iter().all(|path| exceptions.cover(rule, Some(path))),
        }
    }

    fn into_finding(self, check: &Check) -> Finding {
        let Self { entry, paths } = self;
        Finding {
            check: check.name.clone(),
            message: entry.message,
            file: match &paths[..] {
                [path] => Some(path.clone()),
                _ => entry.uri.as_deref().map(without_controls),
            },
            line: entry.lines.map(|lines| *lines.start()),
            rule: entry.rule,
            severity: entry.severity.into(),
        }
    }
}

fn address(entry: &Entry) -> Option<Address> {
    Some((entry.run, entry.uri.clone()?))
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
        let mut report = self.run_scanner(&order, &worktree, base.as_ref()).await?;
        let of_notices = report.notices.iter().flat_map(|it| unscanned::addresses(it, &files));
        let addresses = report.results.iter().filter_map(address).chain(of_notices).collect();
        let mut places = self.place(&worktree, order.command(), addresses).await?;
        let altered = files.iter().filter(|file| file.before.is_some());
        let altered: HashSet<_> = altered.filter_map(|file| file.path.to_str()).collect();
        places.values_mut().for_each(|place| place.suspect(|file| altered.contains(file)));
        let exceptions = Exceptions::new(&check.ignore)?;
        let mut findings = unscanned::findings(check, &mut report, &files, &places);
        findings.retain(|found| !exceptions.cover(found.rule.as_deref(), found.file.as_deref()));

        let total = report.results.len();
        let mut found: Vec<_> =
            report.results.into_iter().map(|it| Found::new(it, &places)).collect();
        found.retain(|found| found.entry.severity >= scan.severity());
        let severe = found.len();
        found.retain(|found| !found.is_excused(&exceptions));
        let unexcused = found.len();
        if !scan.count_all {
            found = self.keep_new(&order, found, &files, &places, base).await?;
        }
        self.note(&format!(
            "the report has {total} results: {} below the severity, {} ignored, {} in the base \
             already",
            total - severe,
            severe - unexcused,
            unexcused - found.len()
        ));
        // A run that failed may still have found something in a file, which the agent can mend.
        let is_actionable = !findings.is_empty() || found.iter().any(|it| it.paths.len() == 1);
        if let Some(failure) = report.failure.filter(|_| !is_actionable) {
            bail!(failure);
        }
        found.sort_by_key(|found| std::cmp::Reverse(found.entry.severity));
        findings.extend(found.into_iter().map(|found| found.into_finding(check)));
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
        let read = tokio::task::spawn_blocking(move || sarif::read(&exchange.report()));
        let unusable =
            |cause| format!("its SARIF report cannot be used: {cause}\n{}", ran.describe(&name));
        let mut report = read.await?.map_err(|error| anyhow!(unusable(format!("{error:#}"))))?;
        report.failure = report.failure.map(unusable);
        if let Scanner::Preset(name) = scanner {
            presets::ensure_complete(name, &ran, &report)?;
            if name == "gitleaks" {
                // It gives no level, so a threshold of `error` would let every leak through.
                report.results.iter_mut().for_each(|leak| leak.severity = Severity::Error);
            }
        }
        // Scanners use the same statuses for findings and for a failure.
        if ran.exit != Exit::Status(0) && report.results.is_empty() {
            let failure = format!("its report has no result, and yet {}", ran.describe(&name));
            report.failure.get_or_insert(failure);
        }
        // The copies of the change and of the base are in different folders.
        let top = format!("{}/", target.path.display());
        for Entry { message, .. } in report.results.iter_mut().chain(&mut report.notices) {
            *message = message.replace(&format!("file://{top}"), "").replace(&top, "");
        }
        Ok(report)
    }
}
