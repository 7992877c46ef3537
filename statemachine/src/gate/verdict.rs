//! What a gate says of a commit.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::{CheckName, CommitId, GateName, Invalid, Severity, Token, limits};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Verdict {
    pub token: Token,
    pub gate: GateName,
    pub commit: CommitId,
    pub decision: Decision,
    pub findings: Vec<Finding>,
    /// The checks that did not apply, or were optional and reached no verdict.
    pub skipped: Vec<Skip>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Decision {
    Approved,
    ChangesRequested,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Finding {
    pub check: CheckName,
    pub message: String,
    pub file: Option<String>,
    pub line: Option<u32>,
    pub rule: Option<String>,
    pub severity: Option<Severity>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Skip {
    pub check: CheckName,
    pub reason: String,
}

impl Verdict {
    pub(crate) fn validate(&self) -> Result<(), Invalid> {
        let Self { findings, skipped, .. } = self;
        Invalid::unless_counted("verdict", findings.len(), "findings", 0..=limits::FINDINGS)?;
        let texts = findings.iter().flat_map(|f| f.file.iter().chain(&f.rule).chain([&f.message]));
        Invalid::unless_within("findings", texts.map(String::len).sum(), limits::FINDINGS_BYTES)?;
        Invalid::unless_counted("skipped", skipped.len(), "checks", 0..=limits::CHECKS)?;
        let longest = skipped.iter().map(|skip| skip.reason.len()).max().unwrap_or(0);
        Invalid::unless_within("skipped.reason", longest, limits::SKIP_REASON_BYTES)
    }

    /// One line, such as "qa asked for changes to 0123456789 (tests, lint)".
    pub(crate) fn summary(&self) -> String {
        let (gate, commit) = (&self.gate, self.commit.short());
        let mut checks: Vec<&str> = self.findings.iter().map(|f| f.check.as_str()).collect();
        checks.dedup();
        if checks.is_empty() {
            format!("{gate} asked for changes to {commit}")
        } else {
            format!("{gate} asked for changes to {commit} ({})", checks.join(", "))
        }
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "[{}] ", self.check)?;
        match (&self.file, self.line) {
            (Some(file), Some(line)) => write!(f, "{file}:{line}: ")?,
            (Some(file), None) => write!(f, "{file}: ")?,
            (None, _) => {}
        }
        if let Some(rule) = &self.rule {
            write!(f, "({rule}) ")?;
        }
        f.write_str(&self.message)
    }
}
