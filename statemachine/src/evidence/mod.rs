//! What a verdict rests on: a result for each check, and the concerns that only a person can judge.

pub(crate) mod flaky;
pub(crate) mod runs;

use serde::{Deserialize, Serialize};

use crate::{CheckKey, CheckName, ConcernKind, Money, RedBase, Task};

/// The parts of a verdict that format 1 lacks.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Evidence {
    pub checks: Vec<CheckResult>,
    pub concerns: Vec<Concern>,
    /// Present if the gate asks for changes only for what the base fails too.
    pub red_base: Option<RedBase>,
}

/// What one check said of a commit.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct CheckResult {
    pub name: CheckName,
    pub outcome: CheckOutcome,
    pub is_reused: bool,
    pub duration_ms: u64,
    pub tests: Option<TestCounts>,
    pub cost: Option<Money>,
    pub key: Option<CheckKey>,
    #[serde(default)]
    pub test_changes: Option<TestChanges>,
}

/// What one check has come to. `check.proto` says what each means.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum CheckOutcome {
    Passed,
    Failed,
    Flaky,
    FailsOnBase,
    Skipped,
    NoVerdict,
    NotRun,
}

/// How many of a check's tests ended in each way.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TestCounts {
    pub passed: u32,
    pub failed: u32,
    pub skipped: u32,
}

/// How many tests run only on the change, and how many only on the base.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TestChanges {
    pub added: u32,
    pub removed: u32,
}

/// Something in a change that only a person can judge. It fails no gate, and the task merges only if
/// a person accepts it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Concern {
    pub kind: ConcernKind,
    pub file: String,
    pub message: String,
}

impl Evidence {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// The names of the checks with this outcome.
    pub fn checks_with(&self, outcome: CheckOutcome) -> impl Iterator<Item = &CheckName> {
        self.checks.iter().filter(move |check| check.outcome == outcome).map(|check| &check.name)
    }

    /// Its estimated size, which counts toward the quota.
    pub(crate) fn bytes(&self) -> usize {
        let concerns = self.concerns.iter().map(|it| 64 + it.file.len() + it.message.len());
        160 * self.checks.len() + concerns.sum::<usize>()
    }
}

impl Task {
    /// The concerns in each gate's newest verdict on the task's commit, in the order of the gates.
    pub fn concerns(&self) -> Vec<&Concern> {
        // A task that has landed in a candidate is at the commit that was built for that.
        let commit = self.approved.as_ref().filter(|_| self.merged_as.is_some()).or(self.commit());
        let on_commit = self.verdicts.iter().rev().take_while(|it| Some(&it.commit) == commit);
        let (mut gates, mut concerns) = (Vec::new(), Vec::<&Concern>::new());
        for verdict in on_commit {
            if !gates.contains(&&verdict.gate) {
                gates.push(&verdict.gate);
                concerns.retain(|later| !verdict.evidence.concerns.contains(later));
                concerns.splice(..0, &verdict.evidence.concerns);
            }
        }
        concerns
    }

    /// Whether the task is in the merge line, and a person has accepted each of its concerns.
    pub fn may_merge(&self) -> bool {
        let merge = self.merge.as_ref();
        merge.is_some_and(|merge| self.concerns().iter().all(|it| merge.accepted.contains(it)))
    }
}

/// A number of concerns, in words.
pub(crate) fn concerns(count: usize) -> String {
    if count == 1 { "1 concern".into() } else { format!("{count} concerns") }
}
