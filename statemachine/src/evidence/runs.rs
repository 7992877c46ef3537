//! The results that a project keeps by their keys, so that no check is run or paid for twice.

use std::sync::Arc;

use gateraft_guards::guard;
use imbl::OrdMap;
use serde::{Deserialize, Serialize};

use crate::{
    ApiBytes, AttemptId, CheckKey, CheckName, Outcome, Rejection, Reply, State, Task, TaskKey,
    Timestamp, limits,
};

/// A check's result, as the attempt that ran the check reports it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct CheckRun {
    #[serde(rename = "token")]
    pub attempt_id: AttemptId,
    pub check: CheckName,
    pub key: CheckKey,
    /// Whether it is a failure that would cost nothing to confirm.
    pub is_free_failure: bool,
    /// The API's `CheckRun`.
    pub details: ApiBytes,
}

/// A check's result that its project keeps for reuse.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct KeptRun {
    pub run: Arc<CheckRun>,
    pub at: Timestamp,
    /// Its place among all the runs that its project has recorded, counted from 1.
    number: u64,
}

/// A project's newest runs.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct CheckRuns {
    by_key: OrdMap<CheckKey, KeptRun>,
    oldest_first: OrdMap<u64, CheckKey>,
    bytes: usize,
}

/// Which of its project's runs a task may not reuse, since something outside the tree may have been
/// mended. Each field is the number of the last such run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Distrust {
    all: u64,
    free_failures: u64,
}

impl CheckRun {
    fn bytes(&self) -> usize {
        256 + self.details.0.len()
    }
}

impl CheckRuns {
    pub fn is_empty(&self) -> bool {
        self.by_key.is_empty()
    }

    fn last_number(&self) -> u64 {
        self.oldest_first.get_max().map_or(0, |(number, _)| *number)
    }

    fn add(&mut self, run: Arc<CheckRun>, at: Timestamp) {
        let number = self.last_number() + 1;
        self.remove(&run.key);
        while self.bytes + run.bytes() > limits::CHECK_RUN_BYTES
            && let Some((_, oldest)) = self.oldest_first.get_min().cloned()
        {
            self.remove(&oldest);
        }
        self.bytes += run.bytes();
        self.oldest_first.insert(number, run.key.clone());
        self.by_key.insert(run.key.clone(), KeptRun { run, at, number });
    }

    fn remove(&mut self, key: &CheckKey) {
        if let Some(kept) = self.by_key.remove(key) {
            self.oldest_first.remove(&kept.number);
            self.bytes -= kept.run.bytes();
        }
    }
}

impl State {
    /// The run that the task may reuse for this key, if there is one.
    pub fn reusable_run(&self, task: &Task, key: &CheckKey) -> Option<&KeptRun> {
        let distrust = task.extras.as_ref().map(|it| it.distrust).unwrap_or_default();
        self.projects[&task.key.project].runs.by_key.get(key).filter(|kept| {
            kept.number > distrust.all
                && (!kept.run.is_free_failure || kept.number > distrust.free_failures)
        })
    }

    /// Keeps a run that the owner of a gate reports, and notes the tests that it found flaky.
    pub(crate) fn record_check_run(
        &mut self,
        key: &TaskKey,
        run: Arc<CheckRun>,
        flaky_tests: Vec<String>,
    ) -> Outcome {
        let attempt_id = run.attempt_id;
        if self.reported_attempt(key, attempt_id, |step| step.gate().is_some())?.1.is_some()
            && guard!("result-from-owner")
        {
            return Err(Rejection::StaleAttempt { task: key.clone(), attempt_id });
        }
        let (now, project) = (self.now, self.project_mut(&key.project));
        if project.runs.by_key.get(&run.key).is_none_or(|kept| kept.run != run) {
            for test in flaky_tests {
                project.note_flaky(&run.check, test, &key.task, now);
            }
            project.runs.add(run, now);
        }
        Ok(Reply::Done)
    }

    /// Makes the task run every check afresh.
    pub(crate) fn distrust_all_runs(&self, task: &mut Task) {
        task.extras().distrust.all = self.projects[&task.key.project].runs.last_number();
    }

    /// Makes the task confirm each failure so far, but for a reviewer's.
    pub(crate) fn distrust_free_failures(&self, task: &mut Task) {
        task.extras().distrust.free_failures = self.projects[&task.key.project].runs.last_number();
    }
}
