//! A project's settings on the way in, with their defaults.

use std::str::FromStr;

use gateraft_proto::v1 as pb;
use gateraft_statemachine::{
    Agent, Budget, Ceilings, Gate, Invalid, Labels, Money, Pipeline, ProjectId,
};

use super::check::{access, agent_tool, check};
use super::pull_requests::github;

const DEFAULT_BUDGET: Budget = Budget::Limited(Money { micros: 5_000_000 });
const DEFAULT_CORRECTIONS: u32 = 3;
const DEFAULT_AGENT_TIMEOUT_MS: u64 = 60 * 60 * 1000;
const DEFAULT_SETUP_TIMEOUT_MS: u64 = 60 * 60 * 1000;

/// Says what the cluster would refuse: the key's path in `gateraft.toml`, such as
/// `gate.1.check.0.run`, and the cause.
pub fn check_project(config: pb::Project) -> Result<(), (String, String)> {
    let checked = project(config).and_then(|(_, pipeline)| pipeline.validate());
    checked.map_err(|Invalid { field, cause }| (field, cause))
}

pub(super) fn parse_at<T: FromStr<Err = Invalid>>(text: &str, field: &str) -> Result<T, Invalid> {
    text.parse().map_err(|invalid: Invalid| invalid.at(field))
}

pub(crate) fn project(config: pb::Project) -> Result<(ProjectId, Pipeline), Invalid> {
    let id = config.name.parse()?;
    let gates = config.gates.into_iter().enumerate().map(|(i, g)| gate(g, &format!("gate.{i}")));
    let pipeline = Pipeline {
        repo: config.repo,
        handoff_repo: config.handoff_repo,
        base: parse_at(config.base.as_deref().unwrap_or("main"), "base")?,
        ceilings: Ceilings {
            budget: config.task_budget.map_or(Ok(DEFAULT_BUDGET), budget)?,
            max_gate_corrections: config.max_gate_corrections.unwrap_or(DEFAULT_CORRECTIONS),
        },
        daily_budget: match config.daily_budget.map(budget).transpose()? {
            Some(Budget::Limited(money)) => Some(money),
            Some(Budget::Unlimited) | None => None,
        },
        setup: config.setup,
        setup_timeout_ms: config.setup_timeout_ms.unwrap_or(DEFAULT_SETUP_TIMEOUT_MS),
        access: access(config.access),
        protected_paths: config.protected_paths,
        labels: labels(&config.labels, "labels")?,
        agent: config.agent.map(agent).transpose()?,
        gates: gates.collect::<Result<_, _>>()?,
        github: config
            .github
            .map(github)
            .transpose()
            .map_err(|invalid| invalid.within("github"))?,
    };
    Ok((id, pipeline))
}

pub(crate) fn budget(budget: pb::Budget) -> Result<Budget, Invalid> {
    match budget.limit {
        Some(pb::budget::Limit::Micros(micros)) => Ok(Budget::Limited(Money { micros })),
        Some(pb::budget::Limit::Unlimited(true)) => Ok(Budget::Unlimited),
        _ => Err(Invalid::new("budget", "needs an amount, or unlimited set to true")),
    }
}

fn agent(mut agent: pb::Agent) -> Result<Agent, Invalid> {
    if agent.modules.is_empty() {
        agent.modules.push("main".into());
    }
    let module = |(i, name): (usize, &String)| parse_at(name, &format!("agent.modules.{i}"));
    Ok(Agent {
        modules: agent.modules.iter().enumerate().map(module).collect::<Result<_, _>>()?,
        tool: agent_tool(agent.tool).map_err(|invalid| invalid.within("agent"))?,
        access: access(agent.access),
        labels: labels(&agent.labels, "agent.labels")?,
        timeout_ms: agent.timeout_ms.unwrap_or(DEFAULT_AGENT_TIMEOUT_MS),
        parallel: agent.parallel.unwrap_or(1),
    })
}

fn gate(gate: pb::Gate, path: &str) -> Result<Gate, Invalid> {
    let name = parse_at(&gate.name, &format!("{path}.name"))?;
    let checks = gate.checks.into_iter().enumerate().map(|(index, given)| {
        check(given).map_err(|invalid| invalid.within(&format!("{path}.check.{index}")))
    });
    let labels = labels(&gate.labels, &format!("{path}.labels"))?;
    Ok(Gate { name, checks: checks.collect::<Result<_, _>>()?, labels })
}

/// Letter case does not count, since a label is typed once for a project and once for each worker.
pub(crate) fn labels(labels: &[String], field: &str) -> Result<Labels, Invalid> {
    labels.iter().map(|label| parse_at(&label.to_ascii_lowercase(), field)).collect()
}
