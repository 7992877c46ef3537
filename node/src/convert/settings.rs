//! Turns a stored config back into the API's messages, which workers are sent.

use gateraft_proto::v1 as pb;
use gateraft_proto::v1::check::Kind;
use gateraft_proto::v1::scan::Scanner;
use gateraft_statemachine::{ApiBytes, ForgeConfig, ForgeKind, GateConfig, Labels, ProjectConfig};
use prost::Message;
use tonic::Status;

/// Decodes the project's commands and their settings, including those of its agent and its gates.
pub(super) fn project(config: &ProjectConfig) -> Result<pb::Project, Status> {
    Ok(pb::Project {
        agent: config.agent.as_ref().map(|agent| decode(&agent.settings)).transpose()?,
        gates: config.gates.iter().map(gate).collect::<Result<_, _>>()?,
        ..decode(&config.settings)?
    })
}

fn gate(gate: &GateConfig) -> Result<pb::Gate, Status> {
    let (name, labels) = (gate.name.to_string(), names(&gate.labels));
    Ok(pb::Gate { name, labels, ..decode(&gate.settings)? })
}

pub(crate) fn forge(forge: &ForgeConfig) -> Result<pb::GitHub, Status> {
    let (repository, labels) = (forge.repository.clone(), names(&forge.labels));
    let is_gitea = forge.kind == ForgeKind::Gitea;
    Ok(pb::GitHub { repository, labels, is_gitea, ..decode(&forge.settings)? })
}

/// The project's `[intake]` table.
pub(crate) fn intake(config: &ProjectConfig) -> Result<Option<pb::Intake>, Status> {
    decode(&config.settings).map(|project: pb::Project| project.intake)
}

/// Every entry of a `pass_env` in the project.
pub(crate) fn passed_env(project: &pb::Project) -> impl Iterator<Item = &String> {
    let checks = project.gates.iter().flat_map(|gate| &gate.checks).map(|check| &check.access);
    let agents =
        project.agent.iter().flat_map(|first| first.fallback.as_deref().into_iter().chain([first]));
    let all = checks.chain(agents.map(|agent| &agent.access));
    all.chain([&project.access]).flatten().flat_map(|access| &access.pass_env)
}

/// The project's `setup`, and the command of each check whose exit status decides.
pub(super) fn commands(project: &pb::Project) -> Vec<String> {
    let of_checks =
        project.gates.iter().flat_map(|gate| &gate.checks).filter_map(pb::Check::command);
    project.setup.as_deref().into_iter().chain(of_checks).map(Into::into).collect()
}

/// The gates that check for secrets, each with those checks alone.
pub(super) fn secret_checks(project: &pb::Project) -> Vec<pb::Gate> {
    let is_for_secrets = |check: &&pb::Check| match &check.kind {
        Some(Kind::Builtin(name)) => name == "secrets",
        Some(Kind::Scan(pb::Scan { scanner: Some(Scanner::Preset(name)), .. })) => {
            name == "gitleaks"
        }
        _ => false,
    };
    let gates = project.gates.iter().filter_map(|gate| {
        let checks: Vec<_> = gate.checks.iter().filter(is_for_secrets).cloned().collect();
        (!checks.is_empty()).then(|| pb::Gate {
            name: gate.name.clone(),
            checks,
            labels: Vec::new(),
        })
    });
    gates.collect()
}

fn names(labels: &Labels) -> Vec<String> {
    labels.iter().map(ToString::to_string).collect()
}

/// Decodes stored settings, and fails if they hold a key that only a newer version knows. Decoding
/// would drop that key, and it may be a safeguard, so no worker may get the step without it.
fn decode<M: Message + Default>(ApiBytes(bytes): &ApiBytes) -> Result<M, Status> {
    let whole = M::decode(&bytes[..]).ok().filter(|message| message.encoded_len() == bytes.len());
    whole.ok_or_else(|| {
        Status::failed_precondition(
            "the project's config has a key that the leader does not know; \
             run the newer gateraft on every replica",
        )
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn settings_with_a_key_of_a_newer_version_are_refused_whole() {
        let known = pb::Project { setup: Some("make".into()), ..Default::default() };
        let mut bytes = ApiBytes(known.encode_to_vec());
        assert_eq!(decode::<pb::Project>(&bytes).unwrap(), known);

        prost::encoding::bool::encode(999, &true, &mut bytes.0);

        let refusal = decode::<pb::Project>(&bytes).unwrap_err();
        assert!(refusal.message().contains("a key that the leader does not know"), "{refusal}");
    }
}
