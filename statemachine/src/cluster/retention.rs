//! How long the state keeps finished tasks and events, and how large it may grow.

use std::sync::Arc;

use gateraft_guards::{guard, planted};
use serde::{Deserialize, Serialize};

use crate::{
    ClusterEvent, Feature, State, Task, TaskEventKind, TaskKey, Timestamp, Verdict, limits,
};

const DAY_MS: u64 = 24 * 60 * 60 * 1000;

/// The settings that `gateraft cluster set` changes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ClusterSettings {
    pub retention_ms: u64,
    pub quota_bytes: u64,
}

impl Default for ClusterSettings {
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
    pub fn settings(&self) -> ClusterSettings {
        self.settings
    }

    /// The estimated size of all tasks when unpacked, which counts toward the quota.
    pub fn task_bytes(&self) -> u64 {
        self.index.task_bytes
    }

    /// Whether the leader, whose clock says `now`, should propose [`crate::Command::Expire`]. It
    /// should if something has expired, and also from time to time, so that an idle cluster ages.
    pub fn awaits_expiry(&self, now: Timestamp) -> bool {
        let age = self.age_at(now);
        now.0.abs_diff(self.now.0) >= limits::AGE_STEP_MS / 2
            || self.expired_tasks(age).next().is_some()
            || self.expired_events(age).next().is_some()
    }

    /// The age that the cluster has after an entry with this time.
    pub(crate) fn age_at(&self, now: Timestamp) -> Age {
        let most =
            if guard!("clock-jump-expires-nothing") { limits::AGE_STEP_MS } else { u64::MAX };
        Age(self.age.0 + now.0.saturating_sub(self.now.0).min(most))
    }

    /// The finished tasks that are older than the retention, except those that an unfinished task
    /// names in `after`, and those whose pull request or issue has yet to show their end.
    pub(crate) fn expired_tasks(&self, age: Age) -> impl Iterator<Item = &TaskKey> {
        let old = self.index.finished.iter().take_while(move |(then, _)| self.is_old(*then, age));
        old.map(|(_, key)| key).filter(|key| {
            (!self.index.dependents.contains_key(*key) || planted!("needed-task-stays"))
                && !(self.is_polled(key)
                    && self.has(Feature::Forges)
                    && guard!("polled-task-stays"))
        })
    }

    /// The events that are older than the retention, and that no webhook still has to get.
    pub(crate) fn expired_events(&self, age: Age) -> impl Iterator<Item = &ClusterEvent> {
        let sent =
            self.webhooks.values().map(|webhook| webhook.delivered).min().unwrap_or(u64::MAX);
        self.journal.after(0).take_while(move |n| {
            self.is_old(n.age, age) && (n.id.number <= sent || planted!("owed-event-stays"))
        })
    }

    fn is_old(&self, then: Age, now: Age) -> bool {
        now.0.saturating_sub(then.0) >= self.settings.retention_ms
    }
}

impl Task {
    /// The estimated size of the task when unpacked.
    pub(crate) fn bytes(&self) -> u64 {
        let findings = |verdict: &Arc<Verdict>| {
            verdict.findings.iter().map(|finding| 128 + finding.message.len()).sum::<usize>()
                + verdict.evidence.bytes()
        };
        let rows = 4 + self.attempts.len() + self.verdicts.len() + self.accepted.len();
        let text = self.spec.title.len()
            + self.spec.prompt.len()
            + self.notes.iter().map(|note| note.len()).sum::<usize>()
            + self
                .extras
                .iter()
                .flat_map(|it| &it.summaries)
                .map(|(_, it)| it.len())
                .sum::<usize>()
            + self.verdicts.iter().map(findings).sum::<usize>()
            + self.all_events().map(|event| 96 + text_bytes(&event.kind)).sum::<usize>();
        (160 * rows + text) as u64
    }
}

fn text_bytes(kind: &TaskEventKind) -> usize {
    match kind {
        TaskEventKind::Failed { reason, .. }
        | TaskEventKind::Postponed { reason, .. }
        | TaskEventKind::Outage { reason, .. }
        | TaskEventKind::CannotStack { reason }
        | TaskEventKind::AgentCrashed { reason, .. } => reason.len(),
        TaskEventKind::Conflict { reason } | TaskEventKind::CandidateGivenUp { reason } => {
            reason.text_bytes()
        }
        TaskEventKind::Blocked(block) => block.reason.text_bytes(),
        TaskEventKind::SentBack { comment: text }
        | TaskEventKind::Answered { text }
        | TaskEventKind::Clash { text }
        | TaskEventKind::Unblocked { note: Some(text) } => text.len(),
        _ => 0,
    }
}
