//! The coverage table: how often each fault, crash point and recovery has happened.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::fakes::Mistake;
use crate::faults::Fault;
use crate::faults::barrier_points::BarrierCrash;
use crate::faults::crash_points::CrashPoint;
use crate::scenarios::{self, Scenario};

/// The rows other than faults, mistakes and crash points.
const EVENTS: &[&str] = &[
    "rescue: dispatch_pending left by an earlier leader",
    "rescue: owner silent",
    "rescue: owner restarted",
    "rescue: step handed back",
    "refusal: superseded attempt",
    "refusal: wrong gate",
    "refusal: wrong commit",
    "refusal: wrong status",
    "refusal: a worker's result",
    "refusal: a leader's outdated decision",
    "refusal: no quorum",
    "repeat: a result got its first answer",
    "repeat: a request got its first answer",
    "repeat: an assignment was sent again",
    "revocation: a running command was stopped",
    "snapshot: loaded at a restart",
    "snapshot: installed from the leader",
    "disk: an unsynced write was lost",
    "disk: a failure stopped the replica",
    "block: gate",
    "block: agent",
    "block: budget",
    "block: infra",
    "block: question",
    "agent: its question was answered",
    "draft: a run started from one on the remote",
    "draft: a run started from one that its worker held",
    "draft: finished work was found at a lost attempt's ref",
    "draft: finished work was pushed by the worker that held it",
    "draft: a worker had lost what it held",
    "draft: a person dropped one",
    "edit: a task under way was started again",
    "edit: a task got other dependencies",
    "edit: a task was taken out of the line",
    "edit: an import left a task alone",
    "edit: an import updated a task",
    "edit: a cancelled task was reopened",
    "edit: a project was removed",
    "outage: of the remote",
    "outage: of a provider",
    "outage: its wait ended by itself",
    "fallback: in an outage",
    "fallback: the last correction",
    "agent: crashed",
    "agent: crashed, and none replaced it",
    "agent: halted",
    "agent: its work held a secret",
    "agent: stopped at its budget",
    "spend: a run had an unknown cost",
    "spend: an attempt ended at an assumed cost",
    "spend: a late report replaced an assumed cost",
    "wait: allowed",
    "wait: denied",
    "wait: a rate limit",
    "refusal: an answer to a void request",
    "hold: a paused project was resumed",
    "hold: a new day let agents start",
    "check: a run was reused",
    "check: a review was reused",
    "check: a flaky test was recorded",
    "check: a flaky test cost no correction",
    "concern: a merge was refused",
    "concern: a task landed once it was accepted",
    "red base: a task was not charged",
    "red base: a task was sent to mend it",
    "red base: a task went on by itself",
    "candidate: built",
    "candidate: passed a gate",
    "candidate: failed",
    "candidate: several changes were to land at once",
    "candidate: the base had moved",
    "late push: it reached the base",
    "late push: a cancelled task became done",
    "stack: a step started on approved work",
    "stack: the work below a task changed",
    "stack: a task left the line with the one below it",
    "stack: a task waited for the work below it to land",
    "merge: a command for many tasks",
    "merge: a task joined the line by itself",
    "merge: a clash was looked for",
    "merge: a branch was deleted",
    "merge: landed",
    "merge: brought up to date",
    "merge: conflict",
    "merge: refused by the remote",
    "merge: a person sent the work back",
    "refusal: a change to a task that may land",
    "sweep: a ref was deleted",
    "label: a step needed one",
    "label: a sweep needed one",
    "label: a diff needed one",
    "drain: a worker exited",
    "members: a disk was wiped",
    "members: a removed replica stopped",
    "members: the cluster grew",
    "members: the cluster shrank",
    "backup: one was taken",
    "backup: a cluster was restored from one",
    "backup: a restore took a step from its attempt",
    "expiry: a task expired",
    "members: leadership was transferred",
    "refusal: a removal that would lose the quorum",
    "repeat: an event was sent again",
    "upgrade: the barrier was committed",
    "upgrade: a step ran on through the barrier",
    "upgrade: a replica was rolled back before the barrier",
    "upgrade: an old binary stopped at the mark on its disk",
    "upgrade: an old binary stopped at an entry or a snapshot",
    "upgrade: a replica that had stopped went on with the new binary",
    "capability: a worker that lacked one waited for the barrier",
    "capability: a step passed over a free worker that lacked one",
    "forge: a call failed",
    "forge: a call met a rate limit",
    "forge: the answer to a write was lost",
    "forge: a write got through late",
    "forge: it lagged behind a push",
    "forge: it refused a merge onto a base that had moved",
    "forge: its queue dropped a pull request",
    "pull request: opened",
    "pull request: opened on the branch below",
    "pull request: a stacked one was turned to the base",
    "pull request: a stacked one was refreshed",
    "pull request: a review sent the work back",
    "pull request: a failed check sent the work back",
    "pull request: a person's push was gated",
    "pull request: a person closed one",
    "pull request: a person merged one",
    "pull request: a person enqueued one",
    "pull request: closed, since its task had ended",
    "pull request: merged by fast-forward",
    "pull request: merged by up-to-date",
    "pull request: merged by merge-queue",
    "pull request: one landed by a push",
    "pull request: several landed by one push",
    "issue: it became a task",
    "issue: its label was not trusted",
    "issue: a reply answered a question",
    "issue: its withdrawal cancelled a task",
    "issue: a second comment was deleted",
    "issue: closed, since its task was done",
    "expiry: a task with a forge expired",
];

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Coverage(BTreeMap<String, u64>);

impl Coverage {
    /// A table with every row that a full run must reach, each at zero.
    pub fn required() -> Self {
        let scenarios = scenarios::all();
        let points = scenarios.iter().flat_map(Scenario::crash_points).map(CrashPoint::row);
        let rows = points
            .chain(BarrierCrash::all().into_iter().map(BarrierCrash::row))
            .chain(Fault::ALL.map(Fault::row))
            .chain(Mistake::ALL.map(Mistake::row))
            .chain(EVENTS.iter().map(|&row| row.into()));
        Self(rows.map(|row| (row, 0)).collect())
    }

    pub fn count(&mut self, row: impl Into<String>) {
        *self.0.entry(row.into()).or_default() += 1;
    }

    pub fn add(&mut self, other: Self) {
        for (row, count) in other.0 {
            *self.0.entry(row).or_default() += count;
        }
    }

    pub fn has(&self, row: &str) -> bool {
        self.0.get(row).is_some_and(|count| *count > 0)
    }

    pub fn rows(&self) -> impl Iterator<Item = (&String, &u64)> {
        self.0.iter()
    }
}
