//! What `gateraft doctor` looks at, and the report that it prints.

pub mod cluster;
pub mod gates;
pub mod projects;

use gateraft_proto::v1::Health::{Problem, Warning};
use gateraft_proto::v1::{Health, Observation};
use serde_json::json;

use crate::output::terminal::{self, Format, indent};

/// The place of an observation that is about no project.
pub const CLUSTER: &str = "cluster";

/// The observations, each with the place that it is about: the cluster, a project, or a project on
/// a worker.
pub type Observations = Vec<(String, Observation)>;

/// How many of the observations have this health.
pub fn count(report: &Observations, health: Health) -> usize {
    report.iter().filter(|(_, seen)| seen.health() == health).count()
}

/// Prints the observations, and the cure for each that is not well.
pub fn print(report: &Observations, format: Format) -> std::io::Result<()> {
    let word = |seen: &Observation| match seen.health() {
        Health::Ok => "ok",
        Problem => "problem",
        _ => "warning",
    };
    if format == Format::Json {
        let object = |(place, seen): &(String, Observation)| {
            let Observation { subject, detail, cure, .. } = seen;
            let cure = Some(cure).filter(|cure| !cure.is_empty());
            json!({
                "where": place,
                "check": subject,
                "result": word(seen),
                "detail": detail,
                "cure": cure,
            })
        };
        return terminal::json(&report.iter().map(object).collect());
    }
    let header = ["WHERE", "CHECK", "RESULT", "DETAIL"];
    let rows = report.iter().map(|(place, seen)| {
        let detail = if seen.health() == Health::Ok { &seen.detail } else { "see below" };
        [place, &seen.subject, word(seen), detail].map(Into::into)
    });
    terminal::table_with_header(header, rows)?;
    for (place, seen) in report.iter().filter(|(_, seen)| seen.health() != Health::Ok) {
        let Observation { subject, detail, cure, .. } = seen;
        terminal::line(&format!("\n{place}, {subject}:\n{}  Cure: {cure}", indent(detail, 2)))?;
    }
    let (problems, warnings) = (count(report, Problem), count(report, Warning));
    terminal::line(&format!("\nProblems: {problems}. Warnings: {warnings}."))
}
