//! A project's settings: its repository, its agent and its gates.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::tool::{validate_command, validate_list};
use crate::{
    Access, AgentId, AgentTool, Base, BranchName, Budget, Check, CheckKind, GateName, GitHub,
    Invalid, Labels, ModuleName, Money, StepKind, codec, limits,
};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Pipeline {
    pub repo: String,
    /// Carries commits between workers in place of `repo`.
    pub handoff_repo: Option<String>,
    pub base: BranchName,
    pub ceilings: Ceilings,
    /// For all the project's tasks together. Only the current pipeline's counts.
    pub daily_budget: Option<Money>,
    pub setup: Option<String>,
    pub setup_timeout_ms: u64,
    /// Its variables are for every command, and its network for `setup` alone.
    pub access: Access,
    pub protected_paths: Vec<String>,
    /// For every step.
    pub labels: Labels,
    pub agent: Option<Agent>,
    pub gates: Vec<Gate>,
    #[serde(default)]
    pub github: Option<GitHub>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Ceilings {
    pub budget: Budget,
    pub max_gate_corrections: u32,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Agent {
    pub tool: AgentTool,
    pub access: Access,
    pub labels: Labels,
    pub timeout_ms: u64,
    pub modules: Vec<ModuleName>,
    /// Agents for each module.
    pub parallel: u32,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Gate {
    pub name: GateName,
    pub checks: Vec<Check>,
    pub labels: Labels,
}

impl Pipeline {
    pub fn handoff_repo(&self) -> &str {
        self.handoff_repo.as_ref().unwrap_or(&self.repo)
    }

    pub fn gate(&self, name: &GateName) -> Option<&Gate> {
        self.gates.iter().find(|gate| gate.name == *name)
    }

    pub fn gate_after(&self, name: &GateName) -> Option<&Gate> {
        self.gates.iter().skip_while(|gate| gate.name != *name).nth(1)
    }

    /// Every entry of a `pass_env`.
    pub fn passed_env(&self) -> impl Iterator<Item = &String> {
        let checks = self.gates.iter().flat_map(|gate| &gate.checks).map(|check| &check.access);
        let all = checks.chain(self.agent.iter().map(|agent| &agent.access));
        all.chain([&self.access]).flat_map(|access| &access.pass_env)
    }

    pub(crate) fn labels_for(&self, step: &StepKind) -> Labels {
        let own = match step {
            StepKind::Write | StepKind::Correct => self.agent.as_ref().map(|agent| &agent.labels),
            StepKind::Gate(name) => self.gate(name).map(|gate| &gate.labels),
            StepKind::Publish | StepKind::Rebase | StepKind::Merge => None,
        };
        self.labels.iter().chain(own.into_iter().flatten()).cloned().collect()
    }

    pub(crate) fn has_reviewer(&self, step: &StepKind) -> bool {
        let StepKind::Gate(name) = step else { return false };
        let mut checks = self.gate(name).into_iter().flat_map(|gate| &gate.checks);
        checks.any(|check| matches!(check.kind, CheckKind::Review { .. }))
    }

    pub(crate) fn shares_repo_with(&self, other: &Self) -> bool {
        self.plain_repo() == other.plain_repo()
    }

    /// Spellings that differ only in a final `/` or `.git` name one repository.
    fn plain_repo(&self) -> &str {
        self.repo.trim_end_matches('/').trim_end_matches(".git").trim_end_matches('/')
    }

    /// Where merges land.
    pub(crate) fn target(&self) -> Base {
        Base { repo: self.plain_repo().into(), branch: self.base.clone() }
    }

    pub(crate) fn has_module(&self, module: &ModuleName) -> bool {
        self.agent.as_ref().is_some_and(|agent| agent.modules.contains(module))
    }

    pub(crate) fn calls_for(&self, id: &AgentId) -> bool {
        self.has_module(&id.module) && self.agent.iter().any(|agent| id.number <= agent.parallel)
    }

    /// An error's field is the key's path in `gateraft.toml`, such as `gate.1.check.0.run`.
    pub fn validate(&self) -> Result<(), Invalid> {
        validate_remote("repo", &self.repo)?;
        if let Some(remote) = &self.handoff_repo {
            validate_remote("handoff_repo", remote)?;
        }
        // On some file systems, letter case does not tell two branches apart.
        if self.base.as_str().split('/').take(1).any(|top| top.eq_ignore_ascii_case("gateraft")) {
            return Err(Invalid::new("base", "gateraft/ is kept for the branches of tasks"));
        }
        if self.ceilings.budget.is_zero() {
            return Err(Invalid::new("task_budget_usd", "must be above zero, or \"unlimited\""));
        }
        if self.daily_budget == Some(Money::default()) {
            return Err(Invalid::new("daily_budget_usd", "must be above zero"));
        }
        validate_timeout("setup_timeout", self.setup_timeout_ms)?;
        let corrections = self.ceilings.max_gate_corrections;
        Invalid::unless_in("max_gate_corrections", corrections, 0..=limits::GATE_CORRECTIONS)?;
        if let Some(setup) = &self.setup {
            validate_command("setup", setup)?;
        }
        if let Some(agent) = &self.agent {
            agent.validate()?;
        }
        self.access.validate()?;
        if let Some(github) = &self.github {
            github.validate(self).map_err(|invalid| invalid.within("github"))?;
        }
        validate_list("protected_paths", &self.protected_paths)?;
        validate_labels("labels", &self.labels)?;
        Invalid::unless_counted("gate", self.gates.len(), "gates", 1..=limits::GATES)?;
        validate_unique(self.gates.iter().map(|gate| &gate.name), |i| format!("gate.{i}.name"))?;
        for (index, gate) in self.gates.iter().enumerate() {
            gate.validate(&format!("gate.{index}"))?;
        }
        let checks = self.gates.iter().map(|gate| gate.checks.len()).sum();
        Invalid::unless_counted("gate", checks, "checks in all", 1..=limits::CHECKS)?;
        Invalid::unless_within("project", codec::encoded_len(self), limits::PIPELINE_BYTES)
    }
}

impl Agent {
    fn validate(&self) -> Result<(), Invalid> {
        self.tool.validate().and(self.access.validate()).map_err(|bad| bad.within("agent"))?;
        validate_labels("agent.labels", &self.labels)?;
        validate_timeout("agent.timeout", self.timeout_ms)?;
        let modules = self.modules.len();
        Invalid::unless_counted("agent.modules", modules, "modules", 1..=limits::MODULES)?;
        validate_unique(self.modules.iter(), |i| format!("agent.modules.{i}"))?;
        for (index, module) in self.modules.iter().enumerate() {
            if let Some((stem, number)) = module.as_str().rsplit_once('-')
                && number.parse::<u32>().is_ok_and(|number| number > 1)
                && self.modules.iter().any(|other| other.as_str() == stem)
            {
                let cause = format!("dev-{module} would also name an agent of \"{stem}\"");
                return Err(Invalid::new(format!("agent.modules.{index}"), cause));
            }
        }
        Invalid::unless_in("agent.parallel", self.parallel, 1..=(limits::AGENTS / modules) as u32)
    }
}

impl Gate {
    fn validate(&self, path: &str) -> Result<(), Invalid> {
        Invalid::unless_counted(path, self.checks.len(), "checks", 1..=limits::CHECKS)?;
        let names = self.checks.iter().map(|check| &check.name);
        validate_unique(names, |i| format!("{path}.check.{i}.name"))?;
        for (index, check) in self.checks.iter().enumerate() {
            check.validate().map_err(|invalid| invalid.within(&format!("{path}.check.{index}")))?;
        }
        validate_labels(&format!("{path}.labels"), &self.labels)
    }
}

fn validate_remote(field: &str, remote: &str) -> Result<(), Invalid> {
    Invalid::unless_filled(field, remote, limits::REPO_BYTES)?;
    if remote.starts_with('-') || remote.contains(char::is_control) {
        return Err(Invalid::new(field, "is not a git URL or path"));
    }
    Ok(())
}

pub(crate) fn validate_labels(field: &str, labels: &Labels) -> Result<(), Invalid> {
    Invalid::unless_counted(field, labels.len(), "labels", 0..=limits::LABELS)
}

pub(crate) fn validate_timeout(field: &str, timeout_ms: u64) -> Result<(), Invalid> {
    if (1..=limits::TIMEOUT_MS).contains(&timeout_ms) {
        return Ok(());
    }
    Err(Invalid::new(field, "must be above zero and at most 7 days"))
}

fn validate_unique<'a, T: Ord + std::fmt::Display + 'a>(
    names: impl Iterator<Item = &'a T>,
    field: impl Fn(usize) -> String,
) -> Result<(), Invalid> {
    let mut seen = BTreeSet::new();
    for (index, name) in names.enumerate() {
        if !seen.insert(name) {
            return Err(Invalid::new(field(index), format!("\"{name}\" is used twice")));
        }
    }
    Ok(())
}
