//! What a project needs of a worker, for `gateraft doctor`.

use std::collections::BTreeSet;

use gateraft_proto::v1 as pb;
use gateraft_statemachine::{
    Abilities, Capabilities, GateName, Labels, ProjectConfig, ProjectId, State, Worker,
};
use pb::agent_tool::Program;
use pb::check::Kind;
use pb::scan::Scanner;
use tonic::Status;

use super::assignment::workspace;
use super::projects::gate_names;
use super::settings;

/// Returns what `gateraft doctor` has a worker examine, and the project's steps that the worker
/// cannot take. There is no examination for a worker that lacks a label of the whole project.
pub(crate) fn examination(
    state: &State,
    id: &ProjectId,
    config: &ProjectConfig,
    worker: &Worker,
) -> Result<(Option<pb::Examination>, Vec<String>), Status> {
    let project = settings::project(config)?;
    let mut unable = Vec::new();
    let mut takes = |step: &str, labels: &Labels, capabilities: &Capabilities| {
        let needs =
            Abilities { labels: &config.labels | labels, capabilities: capabilities.clone() };
        let is_able = worker.has(&needs);
        unable.extend((!is_able).then(|| format!("{step}, which needs {}", in_words(&needs))));
        is_able
    };
    let tool = |used_by, command: Option<String>, optional| {
        command.map(|command| pb::Tool { used_by, command, optional })
    };
    let mut tools = Vec::from_iter(tool("setup".into(), project.setup, false));
    let mut accesses = vec![project.access];
    if let Some((needs, mut agent)) = config.agent.as_ref().zip(project.agent) {
        let fallback = needs.fallback.as_ref().zip(agent.fallback.take());
        let fallback = fallback.map(|(needs, agent)| {
            ("the fallback agent", &needs.labels, &needs.capabilities, *agent)
        });
        let first = ("the agent", &needs.labels, &needs.capabilities, agent);
        for (name, labels, capabilities, agent) in [first].into_iter().chain(fallback) {
            if takes(name, labels, capabilities) {
                tools.extend(tool(name.into(), agent.tool.and_then(agent_command), false));
                accesses.push(agent.access);
            }
        }
    }
    for (needs, gate) in config.gates.iter().zip(project.gates) {
        if takes(&format!("the gate {}", gate.name), &needs.labels, &needs.capabilities) {
            for pb::Check { name, kind, optional, access, .. } in gate.checks {
                let used_by = format!("{}/{name}", gate.name);
                tools.extend(tool(used_by, kind.and_then(check_command), optional));
                accesses.push(access);
            }
        }
    }
    let pass_env: BTreeSet<_> = accesses.into_iter().flatten().flat_map(|it| it.pass_env).collect();
    let forge = config.forge.as_ref();
    let forge = forge.filter(|it| takes("the forge", &it.labels, state.forge_capabilities()));
    let examination = pb::Examination {
        project: id.to_string(),
        repo: config.repo.clone(),
        handoff_repo: config.handoff_repo().into(),
        base: config.base.to_string(),
        tools,
        pass_env: pass_env.into_iter().collect(),
        github: forge.map(settings::forge).transpose()?,
        intake: project.intake,
        gates: gate_names(config),
    };
    Ok((config.labels.is_subset(&worker.labels).then_some(examination), unable))
}

/// Returns what `gateraft doctor --gates` has a worker run for one gate, or else why the worker cannot.
pub(crate) fn gate_trial(
    id: &ProjectId,
    config: &ProjectConfig,
    worker: &Worker,
    name: &GateName,
) -> Result<Result<pb::GateTrial, String>, Status> {
    let unknown = || Status::not_found(format!("project \"{id}\" has no gate \"{name}\""));
    let gate = config.gate(name).ok_or_else(unknown)?;
    let capabilities = gate.capabilities.iter().chain(Capabilities::for_evidence().iter());
    let needs = Abilities {
        labels: &config.labels | &gate.labels,
        capabilities: capabilities.cloned().collect(),
    };
    if !worker.has(&needs) {
        return Ok(Err(format!("the gate {name}, which needs {}", in_words(&needs))));
    }
    let trials = gate_trials(id, config)?.into_iter();
    let mut trials =
        trials.filter(|it| it.gate.as_ref().is_some_and(|gate| gate.name == name.as_str()));
    trials.next().map(Ok).ok_or_else(unknown)
}

/// What `gateraft doctor --gates` runs for each of the project's gates.
pub(crate) fn gate_trials(
    id: &ProjectId,
    config: &ProjectConfig,
) -> Result<Vec<pb::GateTrial>, Status> {
    let project = settings::project(config)?;
    let forge = config.forge.as_ref().map(settings::forge).transpose()?;
    let withheld_env = Vec::from_iter(forge.map(|forge| forge.token_env().into()));
    let workspace = pb::Workspace { withheld_env, ..workspace(config, &project) };
    let trial = |gate: &pb::Gate| pb::GateTrial {
        project: id.to_string(),
        workspace: Some(workspace.clone()),
        commands: settings::commands(&project),
        gate: Some(gate.clone()),
    };
    Ok(project.gates.iter().map(trial).collect())
}

/// All that a step needs, and not only what one worker lacks: clients compare these words between workers.
fn in_words(Abilities { labels, capabilities }: &Abilities) -> String {
    let names = Vec::from_iter(capabilities.iter().map(|it| it.as_str())).join(", ");
    let labels = labels.iter().map(|label| format!("the label {label} and "));
    labels.chain([format!("the capabilities {names}")]).collect()
}

fn agent_command(tool: pb::AgentTool) -> Option<String> {
    let (Program::Run(command) | Program::Acp(command) | Program::Preset(command)) = tool.program?;
    Some(command)
}

fn check_command(kind: Kind) -> Option<String> {
    match kind {
        Kind::Run(command) | Kind::Junit(command) => Some(command),
        Kind::Scan(scan) => scan.scanner.map(|(Scanner::Run(it) | Scanner::Preset(it))| it),
        Kind::Review(review) => agent_command(review.agent?),
        Kind::Builtin(_) => None,
    }
}
