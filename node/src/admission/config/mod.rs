//! Admits a project's config. Each part is checked, gets its defaults, and is split in two: the
//! fields that the rules read, and the rest, which is stored as the API's bytes.
//!
//! An error's field is the key's path in `gateraft.toml`, such as `gate.1.check.0.run`.

mod agent;
mod forge;
mod gate;
mod values;

use std::collections::BTreeSet;
use std::mem::take;

use gateraft_proto::{capability, v1 as pb};
use gateraft_statemachine::{
    ApiBytes, BranchName, Budget, Capabilities, Ceilings, GateConfig, Invalid, Money,
    ProjectConfig, ProjectId,
};
use prost::Message;

use self::values::{admit_access, admit_labels, admit_timeout, check_list, check_shell_command};
use super::{CheckTools, check_unique, limits};
use crate::convert::{self, parse_at};

const DEFAULT_BUDGET: Budget = Budget::Limited(Money { micros: 5_000_000 });
const DEFAULT_CORRECTIONS: u32 = 3;
const DEFAULT_SETUP_TIMEOUT_MS: u64 = 60 * 60 * 1000;

/// The names of the capabilities that one step needs.
type Needs = BTreeSet<String>;

/// Checks a project's config, and returns the project's name with the config to store.
pub(crate) fn admit_project(
    mut project: pb::Project,
    check_tools: CheckTools,
) -> Result<(ProjectId, ProjectConfig), Invalid> {
    let (id, bytes) = (take(&mut project.name).parse()?, project.encoded_len());
    check_tools(&project).map_err(|(field, cause)| Invalid { field, cause })?;
    check_remote("repo", &project.repo)?;
    project.handoff_repo.iter().try_for_each(|remote| check_remote("handoff_repo", remote))?;
    project.setup.iter().try_for_each(|setup| check_shell_command("setup", setup))?;
    admit_timeout("setup_timeout", &mut project.setup_timeout_ms, DEFAULT_SETUP_TIMEOUT_MS)?;
    admit_access(&mut project.access)?;
    check_list("protected_paths", &project.protected_paths)?;
    let forge = forge::admit(&mut project);
    let needs = Needs::from_iter(project.setup.as_ref().map(|_| capability::SETUP.into()));

    let config = ProjectConfig {
        repo: take(&mut project.repo),
        handoff_repo: project.handoff_repo.take(),
        base: admit_base(project.base.take())?,
        ceilings: admit_ceilings(project.task_budget.take(), project.max_gate_corrections.take())?,
        daily_budget: admit_daily_budget(project.daily_budget.take())?,
        assumed_cost: project.assumed_cost_micros.take().map(|micros| Money { micros }),
        labels: admit_labels("labels", take(&mut project.labels))?,
        agent: project.agent.take().map(|agent| agent::admit(agent, needs.clone())).transpose()?,
        forge: forge?,
        gates: admit_gates(take(&mut project.gates), &project, &needs)?,
        stack: take(&mut project.stack),
        merge_batch: admit_batch(project.merge.take().and_then(|merge| merge.batch))?,
        settings: encode(&project),
    };
    Invalid::unless_within("project", bytes, limits::PROJECT_BYTES)?;
    Ok((id, config))
}

fn admit_gates(
    gates: Vec<pb::Gate>,
    project: &pb::Project,
    needs: &Needs,
) -> Result<Vec<GateConfig>, Invalid> {
    Invalid::unless_counted("gate", gates.len(), "gates", 1..=limits::GATES)?;
    check_unique(gates.iter().map(|gate| &gate.name), |index| format!("gate.{index}.name"))?;
    let checks = gates.iter().map(|gate| gate.checks.len()).sum();
    let gates = gates.into_iter().enumerate().map(|(index, gate)| {
        let mut needs = needs.clone();
        if index == 0 && !project.protected_paths.is_empty() {
            needs.insert(capability::PROTECTED_PATHS.into());
        }
        gate::admit(gate, &format!("gate.{index}"), needs)
    });
    let gates = gates.collect::<Result<_, _>>()?;
    Invalid::unless_counted("gate", checks, "checks in all", 1..=limits::CHECKS)?;
    Ok(gates)
}

fn check_remote(field: &str, remote: &str) -> Result<(), Invalid> {
    Invalid::unless_filled(field, remote, limits::URL_BYTES)?;
    if remote.starts_with('-') || remote.contains(char::is_control) {
        return Err(Invalid::new(field, "is not a git URL or path"));
    }
    Ok(())
}

fn admit_base(base: Option<String>) -> Result<BranchName, Invalid> {
    let base: BranchName = parse_at(base.as_deref().unwrap_or("main"), "base")?;
    // On some file systems, letter case does not tell two branches apart.
    if base.as_str().split('/').take(1).any(|top| top.eq_ignore_ascii_case("gateraft")) {
        return Err(Invalid::new("base", "gateraft/ is kept for the branches of tasks"));
    }
    Ok(base)
}

fn admit_ceilings(budget: Option<pb::Budget>, cap: Option<u32>) -> Result<Ceilings, Invalid> {
    let budget = budget.map_or(Ok(DEFAULT_BUDGET), convert::budget)?;
    if budget.is_zero() {
        return Err(Invalid::new("task_budget_usd", "must be above zero, or \"unlimited\""));
    }
    let cap = cap.unwrap_or(DEFAULT_CORRECTIONS);
    Invalid::unless_in("max_gate_corrections", cap, 0..=limits::GATE_CORRECTIONS)?;
    Ok(Ceilings { budget, max_gate_corrections: cap })
}

fn admit_batch(batch: Option<u32>) -> Result<Option<u32>, Invalid> {
    let check = |batch| Invalid::unless_in("merge.batch", batch, 1..=limits::MERGE_BATCH);
    batch.map_or(Ok(()), check).map(|()| batch)
}

fn admit_daily_budget(budget: Option<pb::Budget>) -> Result<Option<Money>, Invalid> {
    match budget.map(convert::budget).transpose()? {
        Some(budget) if budget.is_zero() => {
            Err(Invalid::new("daily_budget_usd", "must be above zero"))
        }
        Some(Budget::Limited(money)) => Ok(Some(money)),
        Some(Budget::Unlimited) | None => Ok(None),
    }
}

/// Encodes what is left of a message once the fields that the rules read have been taken out of it.
fn encode(rest: &impl Message) -> ApiBytes {
    ApiBytes(rest.encode_to_vec())
}

fn capabilities(needs: Needs) -> Result<Capabilities, Invalid> {
    needs.iter().map(|name| name.parse()).collect()
}
