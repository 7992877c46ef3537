//! What a project needs of a worker, for `gateraft doctor`.

use gateraft_proto::v1 as pb;
use gateraft_statemachine::{Labels, Pipeline, ProjectId};
use pb::agent_tool::Program;
use pb::check::Kind;
use pb::scan::Scanner;

use super::check::{agent_tool_out, check_out};
use super::pull_requests::github_out;

/// There is no examination for a worker that takes none of the project's steps. The list names the
/// steps that it cannot take.
pub(crate) fn examination(
    project: &ProjectId,
    pipeline: &Pipeline,
    has: &Labels,
) -> (Option<pb::Examination>, Vec<String>) {
    let mut unable = Vec::new();
    let mut takes = |step: &str, own: &Labels| {
        let needed: Vec<_> = pipeline.labels.union(own).collect();
        let is_able = needed.iter().all(|label| has.contains(*label));
        let needed: Vec<_> = needed.iter().map(|label| label.as_str()).collect();
        unable.extend((!is_able).then(|| format!("{step}, which needs {}", needed.join(" and "))));
        is_able
    };
    let tool = |used_by, command: Option<String>, optional| {
        command.map(|command| pb::Tool { used_by, command, optional })
    };
    let mut tools = Vec::from_iter(tool("setup".into(), pipeline.setup.clone(), false));
    let mut pass_env = pipeline.access.pass_env.clone();
    if let Some(agent) = pipeline.agent.as_ref().filter(|agent| takes("the agent", &agent.labels)) {
        tools.extend(tool("the agent".into(), agent_command(agent_tool_out(&agent.tool)), false));
        pass_env.extend_from_slice(&agent.access.pass_env);
    }
    for gate in &pipeline.gates {
        if takes(&format!("the gate {}", gate.name), &gate.labels) {
            for check in &gate.checks {
                let used_by = format!("{}/{}", gate.name, check.name);
                let pb::Check { kind, optional, .. } = check_out(check);
                tools.extend(tool(used_by, kind.and_then(check_command), optional));
                pass_env.extend_from_slice(&check.access.pass_env);
            }
        }
    }
    pass_env.sort();
    pass_env.dedup();
    let github = pipeline.github.as_ref().filter(|github| takes("GitHub", &github.labels));
    let examination = pipeline.labels.is_subset(has).then(|| pb::Examination {
        project: project.to_string(),
        repo: pipeline.repo.clone(),
        handoff_repo: pipeline.handoff_repo().into(),
        base: pipeline.base.to_string(),
        tools,
        pass_env,
        github: github.map(github_out),
    });
    (examination, unable)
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
