//! Converts projects to the API's messages.

use std::collections::BTreeMap;

use gateraft_proto::v1 as pb;
use gateraft_statemachine::{ProjectConfig, State, Timestamp};

use super::evidence::flaky_test_out;

pub(super) fn gate_names(config: &ProjectConfig) -> Vec<String> {
    config.gates.iter().map(|gate| gate.name.to_string()).collect()
}

pub(crate) fn project_summaries(
    state: &State,
    now: Timestamp,
) -> impl Iterator<Item = pb::ProjectSummary> {
    let mut counts = BTreeMap::<_, Vec<_>>::new();
    for ((project, status), &count) in state.task_counts() {
        counts
            .entry(project)
            .or_default()
            .push(pb::StatusCount { status: status.to_string(), count });
    }
    state.projects().map(move |(id, project)| {
        let config = project.current();
        let modules = config.agent.iter().flat_map(|agent| &agent.modules);
        pb::ProjectSummary {
            name: id.to_string(),
            paused: project.is_paused(),
            base: config.base.to_string(),
            gates: gate_names(config),
            modules: modules.map(ToString::to_string).collect(),
            spent_today_micros: project.spent_on(now).micros,
            intake_problem: None,
            flaky_tests: project.flaky_tests(now).map(flaky_test_out).collect(),
            counts: counts.remove(id).unwrap_or_default(),
        }
    })
}
