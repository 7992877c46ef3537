//! Converts a config from the API's bytes to the types of format 1, for one that is applied before
//! the barrier.
//!
//! Each function gives `None` for a value that format 1 does not know.

use prost::Message;

use super::api;
use super::pipeline::*;
use crate::{AgentConfig, ApiBytes, ForgeConfig, GateConfig, Money, ProjectConfig, Severity};

pub(super) fn pipeline(config: &ProjectConfig) -> Option<Pipeline> {
    let rest: api::Project = decode(&config.settings)?;
    Some(Pipeline {
        repo: config.repo.clone(),
        handoff_repo: config.handoff_repo.clone(),
        base: config.base.clone(),
        ceilings: config.ceilings,
        daily_budget: config.daily_budget,
        setup: rest.setup,
        setup_timeout_ms: rest.setup_timeout_ms?,
        access: rest.access?,
        protected_paths: rest.protected_paths,
        labels: config.labels.clone(),
        agent: config.agent.as_ref().and_then(agent),
        gates: config.gates.iter().map(gate).collect::<Option<_>>()?,
        github: config.forge.as_ref().and_then(github),
    })
}

fn decode<M: Message + Default>(ApiBytes(bytes): &ApiBytes) -> Option<M> {
    M::decode(&bytes[..]).ok()
}

fn agent(config: &AgentConfig) -> Option<Agent> {
    let rest: api::Agent = decode(&config.settings)?;
    Some(Agent {
        tool: agent_tool(rest.tool?)?,
        access: rest.access?,
        labels: config.labels.clone(),
        timeout_ms: rest.timeout_ms?,
        modules: config.modules.clone(),
        parallel: config.parallel,
    })
}

fn agent_tool(tool: api::AgentTool) -> Option<AgentTool> {
    let api::AgentTool { program, model, args, allowed_tools, max_iterations, price } = tool;
    let program = match program? {
        api::Program::Run(command) => Program::Run(command),
        api::Program::Acp(command) => Program::Acp(command),
        api::Program::Preset(name) => match &*name {
            "claude" => Program::Claude,
            "codex" => Program::Codex,
            "aider" => Program::Aider,
            _ => return None,
        },
    };
    let price = price.map(|price| Price {
        input: Money { micros: price.input_micros },
        cached_input: Money { micros: price.cached_input_micros() },
        output: Money { micros: price.output_micros },
    });
    Some(AgentTool { program, model, args, allowed_tools, max_iterations, price })
}

fn gate(config: &GateConfig) -> Option<Gate> {
    let api::Gate { checks } = decode(&config.settings)?;
    let checks = checks.into_iter().map(check).collect::<Option<_>>()?;
    Some(Gate { name: config.name.clone(), checks, labels: config.labels.clone() })
}

fn check(given: api::Check) -> Option<Check> {
    Some(Check {
        name: given.name.parse().ok()?,
        kind: match given.kind? {
            api::Kind::Run(command) => CheckKind::Run(command),
            api::Kind::Junit(command) => CheckKind::Tests(command),
            api::Kind::Builtin(name) => (name == "secrets").then_some(CheckKind::Secrets)?,
            api::Kind::Scan(given) => CheckKind::Scan(scan(given)?),
            api::Kind::Review(api::Review { agent, instructions }) => {
                CheckKind::Review { agent: agent_tool(agent?)?, instructions }
            }
        },
        timeout_ms: given.timeout_ms?,
        retries: given.retries,
        paths: given.paths,
        optional: given.optional,
        ignore: given.ignore,
        access: given.access?,
    })
}

fn scan(given: api::Scan) -> Option<Scan> {
    let scanner = match given.scanner? {
        api::Scanner::Run(command) => Scanner::Run(command),
        api::Scanner::Preset(name) if name == "semgrep" => Scanner::Semgrep,
        api::Scanner::Preset(name) if name == "gitleaks" => Scanner::Gitleaks,
        api::Scanner::Preset(_) => return None,
    };
    let severity = match given.severity {
        1 => Severity::Note,
        2 => Severity::Warning,
        3 => Severity::Error,
        _ => return None,
    };
    Some(Scan {
        scanner,
        args: given.args,
        rules: given.rules,
        severity,
        counts_all: given.count_all,
    })
}

fn github(config: &ForgeConfig) -> Option<GitHub> {
    let rest: api::GitHub = decode(&config.settings)?;
    Some(GitHub {
        repository: config.repository.clone(),
        merge_method: match rest.merge_method() {
            "squash" => MergeMethod::Squash,
            "merge" => MergeMethod::Merge,
            "rebase" => MergeMethod::Rebase,
            _ => return None,
        },
        api_url: rest.api_url?,
        token_env: rest.token_env?,
        poll_interval_ms: rest.poll_interval_ms?,
        labels: config.labels.clone(),
    })
}
