//! The scanners that a config can name in `preset`. Each is set up so that no file in the scanned
//! tree can tell it what to leave out.
//! To add one, write a file here that defines `PRESET`, and add its name to `register!` below.

use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use gateraft_proto::v1::{Scan, Severity};

use crate::checks::reports::sarif::SarifReport;
use crate::files::by_name::{for_each_named, set_aside};
use crate::process::child::CommandResult;
use crate::process::script::Script;
use crate::register::{ConfigError, register};
use crate::workspace::attempt_folder::SharedFolder;

register! {
    const PRESET: ScannerPreset;
    semgrep,
    gitleaks,
}

pub(crate) struct ScannerPreset {
    /// What a config calls it, which is also the name of its program.
    pub name: &'static str,
    /// Refuses the settings that it cannot use.
    pub(super) validate: fn(&Scan) -> Result<(), ConfigError>,
    /// The names of the files that would make it leave something out, with spaces between them.
    /// They are renamed before it runs.
    ignore_files: &'static str,
    /// Prepares one run, and returns its command line.
    launch: fn(ScannerInput) -> io::Result<Vec<OsString>>,
    /// Whether the run failed. Its report may look clean all the same.
    has_failed: fn(&CommandResult) -> bool,
    /// Corrects the report of a run that did not fail, or refuses it.
    check_report: fn(&mut SarifReport) -> Result<()>,
}

/// What a preset is told of the run that it prepares.
struct ScannerInput<'a> {
    /// The folder to scan, in which the scanner starts.
    target: &'a Path,
    /// A folder for the run's own files.
    scratch: &'a Path,
    /// Where the scanner must write its SARIF report.
    report: PathBuf,
    /// The check's `rules`. Those that are files of the repository point into a copy of the base.
    rules: Vec<OsString>,
    /// The check's `args`.
    args: &'a [String],
}

impl ScannerPreset {
    /// Makes the script run this scanner. `base` is a copy of the base commit, to read rules from.
    pub(super) async fn configure(
        &self,
        script: &mut Script,
        scan: &Scan,
        base: Option<&Path>,
        shared: &SharedFolder,
    ) -> Result<()> {
        let rules = scan.rules.iter().map(|rules| resolve(rules, base)).collect::<Result<_>>()?;
        script
            .sandbox_access
            .read
            .extend(base.filter(|base| *base != script.folder).map(Into::into));
        for_each_named(&script.folder, self.ignore_files, set_aside).await?;
        script.text = r#"exec "$@""#.into();
        script.args = (self.launch)(ScannerInput {
            target: &script.folder,
            scratch: &shared.0,
            report: shared.report(),
            rules,
            args: &scan.args,
        })?;
        Ok(())
    }

    /// Fails unless the run was complete, and corrects its report.
    pub(super) fn finish(&self, ran: &CommandResult, report: &mut SarifReport) -> Result<()> {
        let errors = report.notices.iter().filter(|notice| notice.severity == Severity::Error);
        let said: String = errors.take(3).map(|notice| format!("\n{}", notice.message)).collect();
        ensure!(!(self.has_failed)(ran), "{}{said}", ran.describe(self.name));
        (self.check_report)(report)
    }
}

impl ScannerInput<'_> {
    /// The usual command line: `start`, the report's path, `--config` for each of the rules, the
    /// check's `args`, and the current folder.
    fn command_line(self, start: &str) -> Vec<OsString> {
        let mut words: Vec<OsString> = start.split(' ').map(Into::into).collect();
        words.push(self.report.into());
        words.extend(self.rules.into_iter().flat_map(|rules| ["--config".into(), rules]));
        words.extend(self.args.iter().map(Into::into).chain([".".into()]));
        words
    }
}

/// Whether an entry of `rules` is a file of the repository. Any other is a path on the worker, an
/// address, or a name in a registry of rules.
pub(super) fn is_in_repository(rules: &str) -> bool {
    !["/", "p/", "r/", "https://"].iter().any(|start| rules.starts_with(start))
}

/// What the scanner is given for an entry of `rules`.
fn resolve(rules: &str, base: Option<&Path>) -> Result<OsString> {
    let Some(base) = base.filter(|_| is_in_repository(rules)) else { return Ok(rules.into()) };
    let path = base.join(rules);
    ensure!(
        path.exists(),
        "the base commit has no {rules}, and rules are never read from the change"
    );
    Ok(path.into())
}
