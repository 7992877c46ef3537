//! gitleaks, which finds secrets.

use std::ffi::OsString;
use std::{fs, io};

use anyhow::Result;
use gateraft_proto::v1::{Scan, Severity};

use super::{ScannerInput, ScannerPreset};
use crate::checks::reports::sarif::SarifReport;
use crate::process::child::{CommandResult, Exit};
use crate::register::{ConfigError, require};

pub(super) const PRESET: ScannerPreset = ScannerPreset {
    name: "gitleaks",
    validate,
    // No flag keeps it from reading this file.
    ignore_files: ".gitleaksignore",
    launch,
    has_failed,
    check_report,
};

const COMMAND: &str = "gitleaks dir --ignore-gitleaks-allow --redact --no-banner --no-color \
    --exit-code 0 --report-format sarif --report-path";

fn validate(scan: &Scan) -> Result<(), ConfigError> {
    require(scan.rules.len() <= 1, "rules", "gitleaks takes one file")
}

fn launch(mut input: ScannerInput) -> io::Result<Vec<OsString>> {
    // Without a config, gitleaks would read the `.gitleaks.toml` of the scanned tree.
    if input.rules.is_empty() {
        let config = input.scratch.join("gitleaks.toml");
        fs::write(&config, "[extend]\nuseDefault = true\n")?;
        input.rules.push(config.into());
    }
    Ok(input.command_line(COMMAND))
}

/// After some errors gitleaks still exits with 0, and only its log shows them.
fn has_failed(ran: &CommandResult) -> bool {
    ran.exit != Exit::Status(0)
        || [" ERR ", " FTL "].iter().any(|level| ran.excerpt.contains(level))
}

/// Makes every leak an error. gitleaks gives no level, so `severity = "error"` would let all through.
fn check_report(report: &mut SarifReport) -> Result<()> {
    report.results.iter_mut().for_each(|leak| leak.severity = Severity::Error);
    Ok(())
}
