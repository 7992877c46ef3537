//! A project in brief, and its flaky tests.

use std::io;

use gateraft_proto::v1::{FlakyTest, ProjectSummary};
use serde_json::{Value, json};

use super::terminal::{self, one_line};

/// How many tasks it has of each status, as in `2 todo, 1 done`.
pub fn describe_counts(project: &ProjectSummary) -> String {
    let counts =
        Vec::from_iter(project.counts.iter().map(|it| format!("{} {}", it.count, it.status)));
    if counts.is_empty() { "none".into() } else { counts.join(", ") }
}

pub fn print_flaky_tests(tests: &[FlakyTest]) -> io::Result<()> {
    if tests.is_empty() {
        return terminal::line("\nNo test has been flaky in the last 30 days.");
    }
    terminal::line("")?;
    let row = |it: &FlakyTest| {
        let (test, last) = (one_line(it.subject()), terminal::time(it.last_unix_ms));
        [test, it.check.clone(), it.count.to_string(), format!("{last}, in {}", it.last_task)]
    };
    let header = ["FLAKY TEST", "CHECK", "TIMES", "LAST"];
    terminal::table_with_header(header, tests.iter().map(row))
}

pub fn flaky_test_json(flaky: &FlakyTest) -> Value {
    json!({
        "check": flaky.check,
        "test": Some(&flaky.test).filter(|test| !test.is_empty()),
        "count": flaky.count,
        "last_seen": terminal::time(flaky.last_unix_ms),
        "last_task": flaky.last_task,
    })
}

pub fn project_json(project: &ProjectSummary) -> Value {
    json!({
        "project": project.name,
        "paused": project.paused,
        "base": project.base,
        "gates": project.gates,
        "tasks": Value::from_iter(project.counts.iter().map(|it| (it.status.clone(), it.count))),
        "spent_today_micros": project.spent_today_micros,
        "intake_problem": project.intake_problem,
        "flaky_tests": Value::from_iter(project.flaky_tests.iter().map(flaky_test_json)),
    })
}
