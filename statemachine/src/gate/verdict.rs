//! Verdicts and their findings.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::{AttemptId, CheckName, CommitId, Evidence, GateName, Reason};

/// A gate's decision on one commit.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Verdict {
    #[serde(rename = "token")]
    pub attempt_id: AttemptId,
    pub gate: GateName,
    pub commit: CommitId,
    pub decision: Decision,
    pub findings: Vec<Finding>,
    /// The checks that did not apply, or were optional and reached no verdict.
    pub skipped: Vec<Skip>,
    /// What the decision rests on. Format 1 has no such field, and a packed verdict can lack only
    /// its last.
    #[serde(default, skip_serializing_if = "Evidence::is_empty")]
    pub evidence: Evidence,
}

/// Whether a gate lets a commit pass.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Decision {
    Approved,
    ChangesRequested,
}

/// One problem that a check reports.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Finding {
    pub check: CheckName,
    pub message: String,
    pub file: Option<String>,
    pub line: Option<u32>,
    pub rule: Option<String>,
    pub severity: Option<Severity>,
}

/// How serious a finding is. These are the levels of SARIF.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Severity {
    Note,
    Warning,
    Error,
}

/// A check that gave no verdict and did not count, and why.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Skip {
    pub check: CheckName,
    pub reason: String,
}

impl Verdict {
    /// The reason for a correction: which gate asked for changes, and for which of its checks.
    pub(crate) fn request_for_changes(&self) -> Reason {
        let mut checks: Vec<_> =
            self.findings.iter().map(|finding| finding.check.clone()).collect();
        checks.dedup();
        Reason::GateAskedForChanges { gate: self.gate.clone(), commit: self.commit.clone(), checks }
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
