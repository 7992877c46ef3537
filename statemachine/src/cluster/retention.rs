//! How long the state keeps what is over, and how large it may grow.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::{EventKind, Notice, State, Task, TaskKey, Timestamp, Verdict, limits};

const DAY_MS: u64 = 24 * 60 * 60 * 1000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Settings {
    pub retention_ms: u64,
    pub quota_bytes: u64,
}

impl Default for Settings {
    fn default() -> Self {
        Self { retention_ms: 90 * DAY_MS, quota_bytes: 1 << 30 }
    }
}

/// How long the cluster has run, in milliseconds. No entry adds more than [`limits::AGE_STEP_MS`],
/// so a leader whose clock jumps by a year cannot make everything expire.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Age(u64);

impl State {
    pub fn settings(&self) -> Settings {
        self.settings
    }

    /// What counts toward the quota: about the size of the tasks in a snapshot, were none packed.
    pub fn task_bytes(&self) -> u64 {
        self.index.task_bytes
    }

    /// Whether the leader, whose clock says `now`, should propose [`crate::Command::Expire`]. That
    /// also keeps the age of an idle cluster moving.
    pub fn awaits_expiry(&self, now: Timestamp) -> bool {
        let age = self.age_at(now);
        now.0.abs_diff(self.now.0) >= limits::AGE_STEP_MS / 2
            || self.expired_tasks(age).next().is_some()
            || self.expired_notices(age).next().is_some()
    }

    pub(crate) fn age_at(&self, now: Timestamp) -> Age {
        Age(self.age.0 + now.0.saturating_sub(self.now.0).min(limits::AGE_STEP_MS))
    }

    /// A task stays while an unfinished one names it in `after`.
    pub(crate) fn expired_tasks(&self, age: Age) -> impl Iterator<Item = &TaskKey> {
        let old = self.index.finished.iter().take_while(move |(then, _)| self.is_old(*then, age));
        old.map(|(_, key)| key).filter(|key| !self.index.dependents.contains_key(*key))
    }

    /// A notice stays while a webhook is owed it.
    pub(crate) fn expired_notices(&self, age: Age) -> impl Iterator<Item = &Notice> {
        let sent =
            self.webhooks.values().map(|webhook| webhook.delivered).min().unwrap_or(u64::MAX);
        self.journal.after(0).take_while(move |n| self.is_old(n.age, age) && n.id.number <= sent)
    }

    fn is_old(&self, then: Age, now: Age) -> bool {
        now.0.saturating_sub(then.0) >= self.settings.retention_ms
    }
}

impl Task {
    pub(crate) fn bytes(&self) -> u64 {
        let findings = |verdict: &Arc<Verdict>| {
            verdict.findings.iter().map(|finding| 128 + finding.message.len()).sum::<usize>()
        };
        let rows = 4 + self.attempts.len() + self.verdicts.len() + self.accepted.len();
        let text = self.spec.title.len()
            + self.spec.prompt.len()
            + self.notes.iter().map(|note| note.len()).sum::<usize>()
            + self.verdicts.iter().map(findings).sum::<usize>()
            + self.events.iter().map(|event| 96 + long_text(&event.kind).len()).sum::<usize>();
        (160 * rows + text) as u64
    }
}

fn long_text(kind: &EventKind) -> &str {
    match kind {
        EventKind::Failed { reason, .. }
        | EventKind::Postponed { reason, .. }
        | EventKind::AgentCrashed { reason, .. }
        | EventKind::Conflict { reason } => reason,
        EventKind::Blocked(block) => &block.reason,
        EventKind::SentBack { comment: text } | EventKind::Unblocked { note: Some(text) } => text,
        _ => "",
    }
}
