//! The migration of a config: from the types of format 1 to the API's bytes.

use prost::Message;

use super::api;
use super::pipeline::*;
use crate::{
    AgentConfig, ApiBytes, Capabilities, ForgeConfig, ForgeKind, GateConfig, ProjectConfig,
    Severity,
};

pub(super) fn config(old: Pipeline) -> ProjectConfig {
    let setup = old.setup.as_ref().map(|_| "setup");
    let protection = (!old.protected_paths.is_empty()).then_some("protected_paths");
    let gates = old.gates.into_iter().enumerate();
    let gates = gates.map(|(index, old)| gate(old, [setup, protection.filter(|_| index == 0)]));
    ProjectConfig {
        repo: old.repo,
        handoff_repo: old.handoff_repo,
        base: old.base,
        ceilings: old.ceilings,
        daily_budget: old.daily_budget,
        assumed_cost: None,
        stack: false,
        merge_batch: None,
        labels: old.labels,
        agent: old.agent.map(|old| agent(old, setup)),
        gates: gates.collect(),
        forge: old.github.map(github),
        settings: encode(api::Project {
            setup: old.setup,
            setup_timeout_ms: Some(old.setup_timeout_ms),
            access: Some(old.access),
            protected_paths: old.protected_paths,
        }),
    }
}

fn encode(message: impl Message) -> ApiBytes {
    ApiBytes(message.encode_to_vec())
}

/// Migrates the `[agent]` table. `for_project` is a capability that the project's own settings add.
fn agent(old: Agent, for_project: Option<&str>) -> AgentConfig {
    let Agent { tool, access, labels, timeout_ms, modules, parallel } = old;
    let own = ["step.dev", capability_of(&tool)];
    let capabilities = Capabilities::named(own.into_iter().chain(for_project));
    let (tool, timeout_ms, access) = (Some(agent_tool(tool)), Some(timeout_ms), Some(access));
    let settings = encode(api::Agent { tool, timeout_ms, access });
    AgentConfig { modules, parallel, labels, capabilities, settings, fallback: None }
}

fn capability_of(tool: &AgentTool) -> &'static str {
    match tool.program {
        Program::Run(_) => "agent.run",
        Program::Acp(_) => "agent.acp",
        Program::Claude => "preset.claude",
        Program::Codex => "preset.codex",
        Program::Aider => "preset.aider",
    }
}

fn agent_tool(old: AgentTool) -> api::AgentTool {
    api::AgentTool {
        program: Some(match old.program {
            Program::Run(command) => api::Program::Run(command),
            Program::Acp(command) => api::Program::Acp(command),
            Program::Claude => api::Program::Preset("claude".into()),
            Program::Codex => api::Program::Preset("codex".into()),
            Program::Aider => api::Program::Preset("aider".into()),
        }),
        model: old.model,
        args: old.args,
        allowed_tools: old.allowed_tools,
        max_iterations: old.max_iterations,
        price: old.price.map(|price| api::Price {
            input_micros: price.input.micros,
            output_micros: price.output.micros,
            cached_input_micros: Some(price.cached_input.micros),
        }),
    }
}

/// Migrates a gate. `for_project` has the capabilities that the project's own settings add.
fn gate(Gate { name, checks, labels }: Gate, for_project: [Option<&str>; 2]) -> GateConfig {
    let has_reviewer = checks.iter().any(|check| matches!(check.kind, CheckKind::Review { .. }));
    let of_checks = checks.iter().flat_map(|check| match &check.kind {
        CheckKind::Run(_) => vec!["check.run"],
        CheckKind::Tests(_) => vec!["check.junit"],
        CheckKind::Secrets => vec!["builtin.secrets"],
        CheckKind::Scan(scan) => match scan.scanner {
            Scanner::Run(_) => vec!["check.scan"],
            Scanner::Semgrep => vec!["check.scan", "preset.semgrep"],
            Scanner::Gitleaks => vec!["check.scan", "preset.gitleaks"],
        },
        CheckKind::Review { agent, .. } => vec!["check.review", capability_of(agent)],
    });
    let own = ["step.gate"].into_iter().chain(for_project.into_iter().flatten());
    let capabilities = Capabilities::named(own.chain(of_checks));
    let settings = encode(api::Gate { checks: checks.into_iter().map(check).collect() });
    GateConfig { name, has_reviewer, labels, capabilities, settings }
}

fn check(old: Check) -> api::Check {
    api::Check {
        name: old.name.to_string(),
        kind: Some(match old.kind {
            CheckKind::Run(command) => api::Kind::Run(command),
            CheckKind::Tests(command) => api::Kind::Junit(command),
            CheckKind::Secrets => api::Kind::Builtin("secrets".into()),
            CheckKind::Scan(old) => api::Kind::Scan(scan(old)),
            CheckKind::Review { agent, instructions } => {
                api::Kind::Review(api::Review { agent: Some(agent_tool(agent)), instructions })
            }
        }),
        timeout_ms: Some(old.timeout_ms),
        retries: old.retries,
        paths: old.paths,
        optional: old.optional,
        ignore: old.ignore,
        access: Some(old.access),
    }
}

fn scan(Scan { scanner, args, rules, severity, counts_all }: Scan) -> api::Scan {
    let scanner = Some(match scanner {
        Scanner::Run(command) => api::Scanner::Run(command),
        Scanner::Semgrep => api::Scanner::Preset("semgrep".into()),
        Scanner::Gitleaks => api::Scanner::Preset("gitleaks".into()),
    });
    let severity = match severity {
        Severity::Note => 1,
        Severity::Warning => 2,
        Severity::Error => 3,
    };
    api::Scan { scanner, args, rules, severity, count_all: counts_all }
}

fn github(old: GitHub) -> ForgeConfig {
    let merge_method = match old.merge_method {
        MergeMethod::Squash => "squash",
        MergeMethod::Merge => "merge",
        MergeMethod::Rebase => "rebase",
    };
    let settings = encode(api::GitHub {
        api_url: Some(old.api_url),
        token_env: Some(old.token_env),
        merge_method: Some(merge_method.into()),
        poll_interval_ms: Some(old.poll_interval_ms),
    });
    ForgeConfig {
        kind: ForgeKind::GitHub,
        repository: old.repository,
        labels: old.labels,
        settings,
    }
}
