//! A project's flaky tests: those that have both failed and passed on one tree.

use serde::{Deserialize, Serialize};

use crate::{CheckName, Project, TaskId, Timestamp, limits};

/// How long a test counts as flaky after it was last seen to be.
const REMEMBERED_MS: u64 = 30 * 24 * 60 * 60 * 1000;

/// A test that has both failed and passed on one tree.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct FlakyTest {
    pub check: CheckName,
    /// The test's id. It is empty for a check that names no tests.
    pub test: String,
    /// On how many trees it was flaky.
    pub count: u32,
    pub last_seen: Timestamp,
    pub last_task: TaskId,
}

impl Project {
    /// The tests that were flaky lately, newest first.
    pub fn flaky_tests(&self, now: Timestamp) -> impl Iterator<Item = &FlakyTest> {
        let all = self.flaky.iter().rev();
        all.filter(move |it| now.0.saturating_sub(it.last_seen.0) < REMEMBERED_MS)
    }

    pub(super) fn note_flaky(
        &mut self,
        check: &CheckName,
        test: String,
        by: &TaskId,
        at: Timestamp,
    ) {
        let known = self.flaky.iter().position(|it| it.check == *check && it.test == test);
        let count = known.map_or(0, |index| self.flaky.remove(index).count).saturating_add(1);
        if self.flaky.len() == limits::FLAKY_TESTS {
            self.flaky.pop_front();
        }
        let (check, last_task) = (check.clone(), by.clone());
        self.flaky.push_back(FlakyTest { check, test, count, last_seen: at, last_task });
    }
}
