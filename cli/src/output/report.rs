//! A project's report, as text and as JSON.

use std::io;

use gateraft_proto::money::usd;
use gateraft_proto::v1::{
    CheckReport, CostReport, DayReport, GateReport, ProjectReport, StageTime, TaskCost,
};
use gateraft_proto::{duration, percent};
use serde_json::{Value, json};

use super::project::{flaky_test_json, print_flaky_tests};
use super::terminal;

const BAR_WIDTH: u64 = 20;

pub fn print_report(project: &str, report: &ProjectReport) -> io::Result<()> {
    let ProjectReport { days, tasks, done, cancelled, .. } = *report;
    let open = tasks - done - cancelled;
    let period = if days == 1 { "day".into() } else { format!("{days} days") };
    terminal::line(&format!(
        "Tasks of {project} in the last {period}: {tasks} ({done} done, {cancelled} cancelled, {open} open)"
    ))?;
    let gate = |it: &GateReport| {
        let passed = format!("{} of {}", it.passed_first_try, it.tasks);
        [it.gate.clone(), passed, it.sent_back.to_string(), share(it.passed_first_try, it.tasks)]
    };
    section(
        ["GATE", "PASSED AT THE FIRST TRY", "TIMES SENT BACK", ""],
        report.gates.iter().map(gate),
    )?;
    print_cost(&report.cost.clone().unwrap_or_default())?;
    let total = report.time.iter().map(|it| it.total_ms).sum();
    let stage = |it: &StageTime| [it.in_words(), duration(it.total_ms), share(it.total_ms, total)];
    section(["TIME, SUMMED OVER TASKS", "", ""], report.time.iter().map(stage))?;
    let check = |it: &CheckReport| {
        let (failed, usual) =
            (format!("{} of {}", it.failures, it.runs), duration(it.total_ms / it.runs.max(1)));
        [it.check.clone(), it.gate.clone(), failed, it.flaky_runs.to_string(), usual]
    };
    section(["CHECK", "GATE", "FAILED", "FLAKY", "MEAN TIME"], report.checks.iter().map(check))?;
    print_flaky_tests(&report.flaky_tests)
}

fn print_cost(cost: &CostReport) -> io::Result<()> {
    let part = |name: &str, micros| [name.into(), usd(micros), share(micros, cost.total_micros)];
    let estimate = match cost.estimated_tasks {
        0 => String::new(),
        count => format!("tasks with an assumed cost: {count}"),
    };
    let rows = [
        ["In all".into(), usd(cost.total_micros), estimate],
        part("First drafts", cost.writing_micros),
        part("Corrections", cost.correcting_micros),
        part("Reviews", cost.reviewing_micros),
        ["The median task".into(), usd(cost.median_micros), String::new()],
    ];
    section(["COST", "", ""], rows.into_iter())?;
    let task = |it: &TaskCost| [it.id.clone(), usd(it.spent_micros), it.title.clone()];
    section(["COSTLIEST TASK", "SPENT", "TITLE"], cost.costliest.iter().map(task))
}

/// A table under a blank line, unless it has no rows.
fn section<const N: usize>(
    header: [&str; N],
    rows: impl ExactSizeIterator<Item = [String; N]>,
) -> io::Result<()> {
    if rows.len() == 0 {
        return Ok(());
    }
    terminal::line("")?;
    terminal::table_with_header(header, rows)
}

/// A percentage, with a bar of that length.
fn share(part: u64, whole: u64) -> String {
    let percent = percent(part, whole);
    let bar = "█".repeat((percent * BAR_WIDTH).div_ceil(100) as usize);
    if whole == 0 { String::new() } else { format!("{percent:>3}% {bar}") }
}

pub fn report_json(project: &str, report: &ProjectReport) -> Value {
    let gate = |it: &GateReport| json!({"gate": it.gate, "tasks": it.tasks, "passed_first_try": it.passed_first_try, "sent_back": it.sent_back});
    let task =
        |it: &TaskCost| json!({"id": it.id, "title": it.title, "spent_micros": it.spent_micros});
    let stage =
        |it: &StageTime| json!({"stage": it.stage, "gate": it.gate, "total_ms": it.total_ms});
    let check = |it: &CheckReport| {
        json!({
            "gate": it.gate,
            "check": it.check,
            "runs": it.runs,
            "failures": it.failures,
            "flaky_runs": it.flaky_runs,
            "total_ms": it.total_ms,
        })
    };
    let day = |it: &DayReport| json!({"day": terminal::time(it.unix_ms), "landed": it.landed, "spent_micros": it.spent_micros});
    let cost = report.cost.clone().unwrap_or_default();
    json!({
        "project": project,
        "days": report.days,
        "tasks": report.tasks,
        "done": report.done,
        "cancelled": report.cancelled,
        "gates": Value::from_iter(report.gates.iter().map(gate)),
        "cost": {
            "total_micros": cost.total_micros,
            "writing_micros": cost.writing_micros,
            "correcting_micros": cost.correcting_micros,
            "reviewing_micros": cost.reviewing_micros,
            "median_micros": cost.median_micros,
            "estimated_tasks": cost.estimated_tasks,
            "costliest": Value::from_iter(cost.costliest.iter().map(task)),
        },
        "time": Value::from_iter(report.time.iter().map(stage)),
        "checks": Value::from_iter(report.checks.iter().map(check)),
        "flaky_tests": Value::from_iter(report.flaky_tests.iter().map(flaky_test_json)),
        "by_day": Value::from_iter(report.by_day.iter().map(day)),
    })
}
