//! Adds up a project's tasks for `project report`.

mod cost;
mod gates;
mod time;

use gateraft_proto::v1::{DayReport, ProjectReport};
use gateraft_statemachine::{Phase, ProjectId, Rejection, State, Task, TaskEventKind, Timestamp};

use self::cost::Costs;
use self::gates::Verdicts;
use self::time::Times;
use crate::convert;

const DAY_MS: u64 = 24 * 60 * 60 * 1000;
const MOST_DAYS_LISTED: u64 = 30;

/// The report on the tasks whose last event is at most `days` old.
pub(crate) fn of_project(
    state: &State,
    id: &ProjectId,
    days: u32,
    now: Timestamp,
) -> Result<ProjectReport, Rejection> {
    let project = state.project(id)?;
    let since = Timestamp(now.0.saturating_sub(u64::from(days) * DAY_MS));
    let today = now.0 / DAY_MS;
    let listed = (today + 1).saturating_sub(MOST_DAYS_LISTED.min(days.into()))..=today;
    let mut report = ProjectReport {
        days,
        flaky_tests: project.flaky_tests(now).map(convert::flaky_test_out).collect(),
        by_day: listed
            .map(|day| DayReport { unix_ms: day * DAY_MS, ..Default::default() })
            .collect(),
        ..Default::default()
    };
    let (mut verdicts, mut costs, mut times) =
        (Verdicts::default(), Costs::default(), Times::default());
    for task in state.tasks(id, None, |_, updated| updated >= since)? {
        report.tasks += 1;
        report.done += u64::from(task.phase == Phase::Done);
        report.cancelled += u64::from(task.phase == Phase::Cancelled);
        verdicts.add(&task);
        costs.add(&task);
        times.add(&task, state.config_of(&task).agent.is_some(), now);
        add_to_days(&mut report.by_day, &task);
    }
    let gates = Vec::from_iter(project.current().gates.iter().map(|gate| &gate.name));
    (report.gates, report.checks) = verdicts.finish(&gates);
    (report.cost, report.time) = (Some(costs.finish()), times.finish(&gates));
    Ok(report)
}

fn add_to_days(days: &mut [DayReport], task: &Task) {
    let first = days.first().map_or(0, |day| day.unix_ms);
    let place = |at: Timestamp| usize::try_from(at.0.checked_sub(first)? / DAY_MS).ok();
    for attempt in &task.attempts {
        if let Some(day) = place(attempt.started).and_then(|at| days.get_mut(at)) {
            day.spent_micros =
                day.spent_micros.saturating_add(attempt.counted_cost().unwrap_or_default().micros);
        }
    }
    let mut events = task.events.iter();
    let landing =
        events.rfind(|it| matches!(it.kind, TaskEventKind::Merged { .. } | TaskEventKind::Done));
    if let Some(day) = landing.and_then(|event| days.get_mut(place(event.at)?)) {
        day.landed += 1;
    }
}
