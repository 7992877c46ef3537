//! Methods of the generated messages.

use std::fmt;

use crate::v1::*;

impl fmt::Display for Token {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:016x}-{}", self.cluster, self.sequence)
    }
}

impl Severity {
    /// The severity's name, as in SARIF and in `gateraft.toml`.
    pub fn word(self) -> Option<&'static str> {
        match self {
            Self::Unspecified => None,
            Self::Note => Some("note"),
            Self::Warning => Some("warning"),
            Self::Error => Some("error"),
        }
    }
}

impl Observation {
    pub fn ok(subject: impl ToString, detail: impl ToString) -> Self {
        Self::new(Health::Ok, subject, detail, "")
    }

    pub fn new(
        health: Health,
        subject: impl ToString,
        detail: impl ToString,
        cure: impl ToString,
    ) -> Self {
        let (subject, detail, cure) = (subject.to_string(), detail.to_string(), cure.to_string());
        Self { subject, health: health.into(), detail, cure }
    }
}

impl PullRequestState {
    pub fn word(self) -> &'static str {
        match self {
            Self::Unspecified | Self::Open => "open",
            Self::Merged => "merged",
            Self::Closed => "closed",
        }
    }
}

impl ClusterEvent {
    /// The event as a webhook gets it, and as `gateraft watch --json` prints it.
    pub fn to_json(&self) -> serde_json::Value {
        let Self { id, unix_ms, r#type, message, by, project, task, number, status } = self;
        let data = serde_json::json!({
            "id": id,
            "message": message,
            "by": by,
            "project": project,
            "task": task,
            "number": number,
            "status": status,
        });
        serde_json::json!({"type": r#type, "timestamp": crate::time(*unix_ms), "data": data})
    }
}

impl fmt::Display for TaskRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.project, self.id)
    }
}
