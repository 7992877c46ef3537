//! Where the tasks' time has gone. The time from one event of a task to its next counts for the stage
//! that the first has put it in.

use std::collections::BTreeMap;

use gateraft_proto::v1::StageTime;
use gateraft_statemachine::{GateName, StepKind, Task, TaskEventKind, Timestamp};

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Stage {
    Backlog,
    Queued,
    Agent,
    Gate(GateName),
    Merge,
    Person,
}

#[derive(Default)]
pub(super) struct Times {
    total_ms: BTreeMap<Stage, u64>,
}

/// Follows one task through its events.
#[derive(Default)]
struct Clock {
    /// `None` once the task has ended.
    stage: Option<Stage>,
    /// The stage of the step that was assigned last, to which a suspended task goes back.
    step: Option<Stage>,
    is_in_line: bool,
}

impl Clock {
    fn follow(&mut self, event: &TaskEventKind, has_agent: bool) {
        use TaskEventKind::*;
        match event {
            MergeRequested { .. } => self.is_in_line = true,
            AwaitingUser
            | Blocked(_)
            | Cancelled
            | ChangesRequested { .. }
            | Conflict { .. }
            | LeftLine { .. }
            | AwaitsWorkBelow
            | Updated { .. }
            | Edited { restarts: true, .. }
            | RedBase { .. } => self.is_in_line = false,
            _ => {}
        }
        let is_sent_back =
            matches!(event, ChangesRequested { .. } | Conflict { .. } | SentBack { .. });
        self.stage = match event {
            Merged { .. } | Done | Cancelled => None,
            Submitted
            | Reopened
            | Edited { restarts: true, .. }
            | AwaitsWorkBelow
            | CannotStack { .. } => Some(Stage::Backlog),
            AwaitingUser | Blocked(_) | PermissionAsked { .. } => Some(Stage::Person),
            _ if is_sent_back && !has_agent => Some(Stage::Person),
            _ if self.is_in_line && self.stage.is_some() => Some(Stage::Merge),
            Assigned { step, .. } => {
                self.step = Some(stage_of(step));
                self.step.clone()
            }
            PermissionAnswered { .. } | Resumed => self.step.clone(),
            Revised { .. }
            | Approved { .. }
            | Failed { .. }
            | Rescued { .. }
            | HandedBack { .. }
            | AgentCrashed { .. }
            | Unblocked { .. }
            | Retried
            | Answered { .. }
            | Updated { .. }
            | Rebased { .. }
            | UpToDate
            | Postponed { .. }
            | Outage { .. }
            | RateLimited { .. }
            | RedBase { .. }
            | Pushed { .. } => Some(Stage::Queued),
            _ if is_sent_back => Some(Stage::Queued),
            _ => self.stage.take(),
        };
    }
}

fn stage_of(step: &StepKind) -> Stage {
    match step {
        StepKind::Write | StepKind::Correct => Stage::Agent,
        StepKind::Gate(gate) => Stage::Gate(gate.clone()),
        _ => Stage::Merge,
    }
}

impl Times {
    pub fn add(&mut self, task: &Task, has_agent: bool, now: Timestamp) {
        let mut clock = Clock::default();
        let ends = task.events.iter().skip(1).map(|event| event.at).chain([now]);
        for (event, end) in task.events.iter().zip(ends) {
            clock.follow(&event.kind, has_agent);
            if let Some(stage) = &clock.stage {
                let total = self.total_ms.entry(stage.clone()).or_default();
                *total = total.saturating_add(end.0.saturating_sub(event.at.0));
            }
        }
    }

    /// `order` has the project's present gates.
    pub fn finish(self, order: &[&GateName]) -> Vec<StageTime> {
        let mut stages = Vec::from_iter(self.total_ms.into_iter().filter(|(_, ms)| *ms > 0));
        stages.sort_by_key(|(stage, _)| match stage {
            Stage::Gate(gate) => (1, order.iter().position(|it| *it == gate).unwrap_or(usize::MAX)),
            Stage::Merge | Stage::Person => (2, 0),
            _ => (0, 0),
        });
        let row = |(stage, total_ms)| {
            let (name, gate) = match stage {
                Stage::Backlog => ("backlog", None),
                Stage::Queued => ("queued", None),
                Stage::Agent => ("agent", None),
                Stage::Gate(gate) => ("gate", Some(gate.to_string())),
                Stage::Merge => ("merge", None),
                Stage::Person => ("person", None),
            };
            StageTime { stage: name.into(), gate, total_ms }
        };
        stages.into_iter().map(row).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_edit_that_restarts_a_task_takes_its_time_from_the_merge_line_to_the_backlog() {
        let mut clock = Clock { stage: Some(Stage::Merge), step: None, is_in_line: true };
        let edit = |restarts| TaskEventKind::Edited { fields: Vec::new(), restarts };

        clock.follow(&edit(false), true);
        assert!(clock.stage == Some(Stage::Merge));
        clock.follow(&edit(true), true);
        assert!(clock.stage == Some(Stage::Backlog) && !clock.is_in_line);
    }
}
