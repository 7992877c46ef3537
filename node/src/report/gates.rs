//! What the gates and their checks have said of the tasks.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use gateraft_proto::v1::{CheckReport, GateReport};
use gateraft_statemachine::{CheckName, CheckOutcome, Decision, GateName, Task, Verdict};

#[derive(Default)]
pub(super) struct Verdicts {
    gates: BTreeMap<GateName, GateReport>,
    checks: BTreeMap<(GateName, CheckName), CheckReport>,
}

impl Verdicts {
    pub fn add(&mut self, task: &Task) {
        let mut judged = BTreeSet::new();
        for verdict in &task.verdicts {
            self.add_checks(verdict);
            if verdict.evidence.red_base.is_none() {
                let gate = self.gates.entry(verdict.gate.clone()).or_default();
                let (is_first, has_passed) =
                    (judged.insert(&verdict.gate), verdict.decision == Decision::Approved);
                gate.tasks += u64::from(is_first);
                gate.passed_first_try += u64::from(is_first && has_passed);
                gate.sent_back += u64::from(!has_passed);
            }
        }
    }

    fn add_checks(&mut self, verdict: &Verdict) {
        for result in verdict.evidence.checks.iter().filter(|result| !result.is_reused) {
            if !matches!(result.outcome, CheckOutcome::Skipped | CheckOutcome::NotRun) {
                let key = (verdict.gate.clone(), result.name.clone());
                let check = self.checks.entry(key).or_default();
                check.runs += 1;
                check.failures += u64::from(result.outcome == CheckOutcome::Failed);
                check.flaky_runs += u64::from(result.outcome == CheckOutcome::Flaky);
                check.total_ms = check.total_ms.saturating_add(result.duration_ms);
            }
        }
    }

    /// `order` has the project's present gates.
    pub fn finish(mut self, order: &[&GateName]) -> (Vec<GateReport>, Vec<CheckReport>) {
        let present =
            order.iter().map(|&name| (name.clone(), self.gates.remove(name).unwrap_or_default()));
        let gates = Vec::from_iter(present).into_iter().chain(self.gates);
        let gates = gates.map(|(name, report)| GateReport { gate: name.to_string(), ..report });
        let mut checks = Vec::from_iter(self.checks.into_iter().map(|((gate, check), report)| {
            CheckReport { gate: gate.to_string(), check: check.to_string(), ..report }
        }));
        checks.sort_by_key(|check| Reverse((check.failures, check.flaky_runs)));
        (gates.collect(), checks)
    }
}
