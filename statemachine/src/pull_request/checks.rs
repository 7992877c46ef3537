//! The checks that a forge requires beside the gates, such as the team's own CI. Their failure is a
//! verdict like a gate's, so it has the same cap, and the same care for a red base.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::{CheckResult, Decision, Evidence, Finding, GateName, RedBase, State, Task, Verdict};

/// The required checks that have failed on a pull request's head.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct FailedChecks {
    pub checks: Vec<CheckResult>,
    pub findings: Vec<Finding>,
    /// Present if the base fails each of them too.
    pub red_base: Option<RedBase>,
}

impl State {
    /// Takes the approval from the task's commit, and sends the task back unless the base is at fault.
    pub(super) fn take_failed_checks(&mut self, task: &mut Task, failed: &FailedChecks) {
        let Some((attempt, commit)) = task.attempts.last().zip(task.commit()) else { return };
        let FailedChecks { checks, findings, red_base } = failed.clone();
        let verdict = Arc::new(Verdict {
            attempt_id: attempt.attempt_id,
            gate: GateName::forge(),
            commit: commit.clone(),
            decision: Decision::ChangesRequested,
            findings,
            skipped: Vec::new(),
            evidence: Evidence { checks, concerns: Vec::new(), red_base },
        });
        task.verdicts.push(verdict.clone());
        (task.approved, task.landing) = (None, None);
        match &failed.red_base {
            Some(red) => self.meet_red_base(task, &verdict, red),
            None => self.send_back(task, &verdict),
        }
    }
}
