//! semgrep, which finds patterns in source code.

use std::ffi::OsString;
use std::{fs, io};

use anyhow::{Result, ensure};
use gateraft_proto::v1::Scan;

use super::{ScannerInput, ScannerPreset};
use crate::checks::reports::sarif::SarifReport;
use crate::process::child::Exit;
use crate::register::{ConfigError, require};

pub(super) const PRESET: ScannerPreset = ScannerPreset {
    name: "semgrep",
    validate,
    ignore_files: IGNORE_FILE,
    launch,
    has_failed: |ran| ran.exit != Exit::Status(0),
    check_report,
};

const IGNORE_FILE: &str = ".semgrepignore";
const COMMAND: &str = "semgrep scan --metrics=off --disable-version-check --disable-nosem \
    --no-git-ignore --max-target-bytes=0 --timeout=0 --no-rewrite-rule-ids --quiet --sarif --output";

fn validate(scan: &Scan) -> Result<(), ConfigError> {
    let problem = r#"semgrep needs rules, such as ["ci/semgrep.yml"] or ["p/default"]"#;
    require(!scan.rules.is_empty(), "rules", problem)
}

fn launch(input: ScannerInput) -> io::Result<Vec<OsString>> {
    // Without an ignore file, semgrep leaves out folders such as tests/ and vendor/.
    fs::write(input.target.join(IGNORE_FILE), "")?;
    Ok(input.command_line(COMMAND))
}

fn check_report(report: &mut SarifReport) -> Result<()> {
    ensure!(report.rules > 0, "semgrep found no rule to run");
    Ok(())
}
