//! Converts a project's dev agents to the API's list, with advice for the operator.

use gateraft_proto::v1 as pb;
use gateraft_statemachine::{
    AgentId, AgentOrigin, DevAgent, Project, ProjectId, State, TaskId, Timestamp, limits,
};

use super::views::budget_out;

pub(crate) fn agents(
    state: &State,
    (id, project): (&ProjectId, &Project),
    page: Vec<(&AgentId, &DevAgent)>,
    now: Timestamp,
) -> pb::ListAgentsResponse {
    let agent = |(agent, row): (&AgentId, &DevAgent)| pb::DevAgent {
        id: agent.to_string(),
        module: agent.module.to_string(),
        status: state.agent_status(id, row).to_string(),
        task: row.task.as_ref().map(ToString::to_string),
        branch: row.task.as_ref().map(TaskId::branch),
        task_budget: Some(budget_out(row.ceilings.budget)),
        max_gate_corrections: row.ceilings.max_gate_corrections,
        retiring: row.origin == AgentOrigin::Retiring,
    };
    let events = project.events().map(|(at, by, event)| pb::AgentEvent {
        by: by.as_ref().map(ToString::to_string),
        unix_ms: at.0,
        kind: event.name().into(),
        message: event.to_string(),
    });
    let is_held = project.is_paused()
        || project.has_spent_its_day(now)
        || state.outage_waits().any(|(project, ..)| project == id);
    pb::ListAgentsResponse {
        agents: page.into_iter().map(agent).collect(),
        holds: holds(state, id, project, now),
        suggestions: if is_held { Vec::new() } else { suggestions(state, id, project) },
        events: events.collect(),
        next_page_token: String::new(),
    }
}

/// Says what keeps the project's agents from working, and how to end each cause.
fn holds(state: &State, id: &ProjectId, project: &Project, now: Timestamp) -> Vec<String> {
    let mut holds = Vec::new();
    if project.is_paused() {
        holds.push(format!("The project is paused until `gateraft project resume {id}`."));
    }
    if project.has_spent_its_day(now) {
        holds.push(format!(
            "The project has spent {} today, so no agent starts a run until midnight UTC or a \
             higher daily_budget_usd.",
            project.spent_on(now)
        ));
    }
    let outages = state.outage_waits().filter(|(project, ..)| *project == id);
    holds.extend(outages.map(|(_, service, outage, wait)| {
        format!(
            "Since {}, {service} is out: {}. It is tried again at {}, or at once after \
             `gateraft project resume {id}`.",
            outage.since,
            outage.reason.trim_end_matches('.'),
            wait.until
        )
    }));
    holds.extend(project.stopped_modules().map(|(module, crashes)| {
        format!(
            "Agents of the module {module} crashed {} times in a row ({}). No fresh one starts \
             until `gateraft agent rearm {id} {}`.",
            limits::CRASHES_IN_A_ROW,
            crashes.last_reason,
            AgentId::base(module)
        )
    }));
    holds.extend(project.agents().filter(|(_, row)| row.is_halted()).map(|(agent, row)| {
        let tasks: Vec<_> = row.blocked.iter().map(TaskId::as_str).collect();
        format!(
            "{agent} has halted because {} blocked in a row. It works again after `gateraft \
             agent rearm {id} {agent}`.",
            tasks.join(", ")
        )
    }));
    holds
}

/// Suggests another agent for each module whose tasks wait for one. Only tasks whose dependencies
/// are done count, since more agents cannot speed up a chain.
fn suggestions(state: &State, id: &ProjectId, project: &Project) -> Vec<String> {
    let modules = project.current().agent.iter().flat_map(|agent| &agent.modules);
    let suggest = |module| {
        let ready = match state.tasks_short_of_an_agent(id, module) {
            0 => return None,
            1 => format!("1 task of the module {module} is ready and has"),
            count => format!("{count} tasks of the module {module} are ready and have"),
        };
        Some(format!("{ready} no agent; `gateraft agent parallelize {id} {module}` adds one."))
    };
    let is_sound = |module: &&_| {
        project.stopped_modules().all(|(stopped, _)| stopped != *module)
            && project.agents_of(module).all(|(_, row)| !row.is_halted())
    };
    modules.filter(is_sound).filter_map(suggest).collect()
}
