//! A project's report, as charts.

use askama::Template;
use axum::extract::{Path, Query};
use gateraft_proto::v1::{CostReport, DayReport, GetProjectReportRequest, ProjectReport};
use gateraft_proto::{duration, percent};
use serde::Deserialize;

use crate::display;
use crate::error::{PageResult, render};
use crate::layout::Layout;
use crate::visitor::Visitor;

const PERIODS_IN_DAYS: [u32; 4] = [1, 7, 30, 365];

#[derive(Template)]
#[template(path = "report.html")]
struct ReportPage<'a> {
    layout: Layout,
    project: &'a str,
    report: ProjectReport,
    cost: CostReport,
}

#[derive(Deserialize)]
pub(crate) struct Period {
    days: Option<u32>,
}

/// One bar of a chart.
struct Bar {
    label: String,
    /// The value in words.
    figure: String,
    value: u64,
    /// The value that would fill the bar.
    full: u64,
}

pub(crate) async fn show(
    visitor: Visitor,
    Path(project): Path<String>,
    Query(Period { days }): Query<Period>,
) -> PageResult {
    let layout = visitor.layout(Some(&project)).await?;
    let request = GetProjectReportRequest { project: project.clone(), days };
    let mut report = visitor.client.get_project_report(request).await?.report.unwrap_or_default();
    let cost = report.cost.take().unwrap_or_default();
    Ok(render(&ReportPage { layout, project: &project, report, cost }))
}

impl Bar {
    fn percent(&self) -> u64 {
        percent(self.value, self.full)
    }
}

fn highest(bars: &[Bar]) -> Option<&Bar> {
    bars.iter().filter(|it| it.value > 0).max_by_key(|it| it.value)
}

impl ReportPage<'_> {
    fn first_tries(&self) -> Vec<Bar> {
        Vec::from_iter(self.report.gates.iter().map(|it| Bar {
            label: display::gate(&it.gate).into(),
            figure: format!("{} of {}", it.passed_first_try, it.tasks),
            value: it.passed_first_try,
            full: it.tasks,
        }))
    }

    fn costs(&self) -> [Bar; 3] {
        let parts = [
            ("First drafts", self.cost.writing_micros),
            ("Corrections", self.cost.correcting_micros),
            ("Reviews", self.cost.reviewing_micros),
        ];
        let full = self.cost.total_micros;
        parts.map(|(label, value)| Bar {
            label: label.into(),
            figure: display::usd(value),
            value,
            full,
        })
    }

    fn stages(&self) -> Vec<Bar> {
        let full = self.report.time.iter().map(|it| it.total_ms).sum();
        Vec::from_iter(self.report.time.iter().map(|it| Bar {
            label: match &it.gate {
                Some(gate) => display::gate(gate).into(),
                None => it.in_words(),
            },
            figure: duration(it.total_ms),
            value: it.total_ms,
            full,
        }))
    }

    fn failing_checks(&self) -> Vec<Bar> {
        let failing = self.report.checks.iter().filter(|it| it.failures > 0);
        Vec::from_iter(failing.map(|it| Bar {
            label: format!("{} in {}", it.check, display::gate(&it.gate)),
            figure: format!("{} of {} runs", it.failures, it.runs),
            value: it.failures,
            full: it.runs,
        }))
    }

    fn landed_by_day(&self) -> Vec<Bar> {
        self.by_day(|day| day.landed, |count| count.to_string())
    }

    fn spent_by_day(&self) -> Vec<Bar> {
        self.by_day(|day| day.spent_micros, display::usd)
    }

    fn by_day(&self, value_of: fn(&DayReport) -> u64, in_words: fn(u64) -> String) -> Vec<Bar> {
        let full = self.report.by_day.iter().map(value_of).max().unwrap_or(0);
        Vec::from_iter(self.report.by_day.iter().map(|day| Bar {
            label: display::time(day.unix_ms).split('T').take(1).collect(),
            figure: in_words(value_of(day)),
            value: value_of(day),
            full,
        }))
    }
}
