//! What the tasks have cost.

use std::cmp::Reverse;

use gateraft_proto::v1::{CostReport, TaskCost};
use gateraft_statemachine::{StepKind, Task};

const COSTLIEST: usize = 5;

#[derive(Default)]
pub(super) struct Costs {
    report: CostReport,
    of_each_task: Vec<u64>,
}

impl Costs {
    pub fn add(&mut self, task: &Task) {
        let report = &mut self.report;
        for attempt in &task.attempts {
            let sum = match attempt.step {
                StepKind::Write => &mut report.writing_micros,
                StepKind::Correct => &mut report.correcting_micros,
                _ => &mut report.reviewing_micros,
            };
            *sum = sum.saturating_add(attempt.counted_cost().unwrap_or_default().micros);
        }
        report.estimated_tasks += u64::from(task.spent_unknown());
        if let spent_micros @ 1.. = task.spent().micros {
            report.total_micros = report.total_micros.saturating_add(spent_micros);
            self.of_each_task.push(spent_micros);
            let (id, title) = (task.key.task.to_string(), task.spec.title.clone());
            report.costliest.push(TaskCost { id, title, spent_micros });
            report.costliest.sort_by_key(|task| Reverse(task.spent_micros));
            report.costliest.truncate(COSTLIEST);
        }
    }

    pub fn finish(mut self) -> CostReport {
        self.of_each_task.sort_unstable();
        let (count, at) =
            (self.of_each_task.len(), |at| self.of_each_task.get(at).copied().unwrap_or(0));
        let median_micros = at(count.saturating_sub(1) / 2).midpoint(at(count / 2));
        CostReport { median_micros, ..self.report }
    }
}
