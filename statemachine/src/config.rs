//! A project's config, as the rules see it.
//!
//! Only what a rule reads has a field here. All else, such as commands, presets and time-outs, is
//! [`ApiBytes`], so a new preset or key needs no new format.

use serde::{Deserialize, Serialize};

use crate::format::v1;
use crate::{
    AgentId, Base, BranchName, Budget, Capabilities, GateName, Labels, ModuleName, Money, State,
    StepKind, Task,
};

/// An encoded message of the public API. The rules compare it and pass it on, and never decode it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct ApiBytes(#[serde(with = "serde_bytes")] pub Vec<u8>);

/// One version of a project's config.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ProjectConfig {
    pub repo: String,
    /// The remote that carries commits between workers, if that is not `repo`.
    pub handoff_repo: Option<String>,
    pub base: BranchName,
    pub ceilings: Ceilings,
    /// The budget of all the project's tasks together. Only that of the current config counts.
    pub daily_budget: Option<Money>,
    /// The config's `assumed_cost_usd`. See [`Self::assumed_cost`].
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub assumed_cost: Option<Money>,
    /// The labels that every step needs.
    pub labels: Labels,
    pub agent: Option<AgentConfig>,
    /// The gates, in the order in which they run. There is at least one.
    pub gates: Vec<GateConfig>,
    pub forge: Option<ForgeConfig>,
    /// Whether a task starts on the approved work of those that it comes after.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub stack: bool,
    /// The `batch` of the config's `[merge]`. See [`Self::merge_batch`].
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub merge_batch: Option<u32>,
    /// The rest of the API's `Project`.
    pub settings: ApiBytes,
}

/// The most that one task may use.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Ceilings {
    pub budget: Budget,
    pub max_gate_corrections: u32,
}

/// A project's `[agent]` table.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct AgentConfig {
    pub modules: Vec<ModuleName>,
    /// How many agents each module has.
    pub parallel: u32,
    /// The labels that the agent's steps need, beside the project's.
    pub labels: Labels,
    /// What a worker must be able to do to run this agent.
    pub capabilities: Capabilities,
    /// The rest of the API's `Agent`.
    pub settings: ApiBytes,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fallback: Option<FallbackConfig>,
}

/// What the steps of a project's `[agent.fallback]` need of a worker. Its settings are among the
/// agent's.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct FallbackConfig {
    pub labels: Labels,
    pub capabilities: Capabilities,
}

/// One `[[gate]]` table of a project.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct GateConfig {
    pub name: GateName,
    /// Whether one of its checks is an agent, so that the gate costs money.
    pub has_reviewer: bool,
    /// The labels that this gate needs, beside the project's.
    pub labels: Labels,
    /// What a worker must be able to do to run this gate.
    pub capabilities: Capabilities,
    /// The rest of the API's `Gate`, which is its checks.
    pub settings: ApiBytes,
}

/// A project's `[github]` or `[gitea]` table.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ForgeConfig {
    pub kind: ForgeKind,
    /// The repository on the forge, as `OWNER/NAME`.
    pub repository: String,
    /// The labels of the workers that may talk to the forge.
    pub labels: Labels,
    /// The rest of the API's `GitHub`.
    pub settings: ApiBytes,
}

/// The kind of server that holds a project's pull requests.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum ForgeKind {
    GitHub,
    /// Gitea or Forgejo.
    Gitea,
}

/// A repository on a forge, within which the number of a pull request or an issue means one thing.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Repository(ForgeKind, String);

impl ForgeConfig {
    pub fn id(&self) -> Repository {
        Repository(self.kind, self.repository.to_ascii_lowercase())
    }
}

/// A config in the form in which the log and the snapshot hold it. See [`State::config_to_store`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum StoredConfig {
    Current(std::sync::Arc<ProjectConfig>),
    Format1(v1::Config),
}

impl StoredConfig {
    /// The config as the rules read it, whichever format stores it.
    pub fn get(&self) -> &ProjectConfig {
        match self {
            Self::Current(config) => config,
            Self::Format1(config) => config.migrated(),
        }
    }

    /// The same config in the form of the newest format.
    pub(crate) fn migrated(&self) -> Self {
        match self {
            Self::Current(_) => self.clone(),
            Self::Format1(config) => Self::Current(config.migrated().clone()),
        }
    }
}

impl ProjectConfig {
    /// What a run counts as when its cost is unknown.
    pub fn assumed_cost(&self) -> Money {
        self.assumed_cost.unwrap_or(Money { micros: 1_000_000 })
    }

    /// The most changes that land without a run of the gates between them.
    pub fn merge_batch(&self) -> usize {
        self.merge_batch.map_or(20, |batch| batch.max(1) as usize)
    }

    /// The remote that carries commits between workers.
    pub fn handoff_repo(&self) -> &str {
        self.handoff_repo.as_ref().unwrap_or(&self.repo)
    }

    pub fn gate(&self, name: &GateName) -> Option<&GateConfig> {
        self.gates.iter().find(|gate| gate.name == *name)
    }

    /// The gate that runs after this one, unless this one is the last.
    pub fn gate_after(&self, name: &GateName) -> Option<&GateConfig> {
        self.gates.iter().skip_while(|gate| gate.name != *name).nth(1)
    }

    /// Whether the step runs a reviewer.
    pub(crate) fn has_reviewer(&self, step: &StepKind) -> bool {
        match step {
            StepKind::Gate(name) => self.gate(name).is_some_and(|gate| gate.has_reviewer),
            _ => matches!(step, StepKind::GateCandidate { reviews: true, .. }),
        }
    }

    /// Whether both have the same gates with the same checks, so that one's approvals hold for the other.
    pub(crate) fn has_gates_of(&self, other: &Self) -> bool {
        let [own, theirs] = [self, other]
            .map(|config| config.gates.iter().map(|it| (&it.name, &it.labels, &it.settings)));
        own.eq(theirs)
    }

    pub(crate) fn shares_repo_with(&self, other: &Self) -> bool {
        self.plain_repo() == other.plain_repo()
    }

    /// Whether both name the same repository of a forge, so that a pull request's number means the same
    /// under both.
    pub(crate) fn shares_pull_requests_with(&self, other: &Self) -> bool {
        let both = self.forge.as_ref().zip(other.forge.as_ref());
        both.is_some_and(|(a, b)| a.id() == b.id())
    }

    /// The repository without a final `/` or `.git`, since those spellings name the same one.
    fn plain_repo(&self) -> &str {
        self.repo.trim_end_matches('/').trim_end_matches(".git").trim_end_matches('/')
    }

    /// The branch on which merges land.
    pub fn target(&self) -> Base {
        Base { repo: self.plain_repo().into(), branch: self.base.clone() }
    }

    pub(crate) fn has_module(&self, module: &ModuleName) -> bool {
        self.agent.as_ref().is_some_and(|agent| agent.modules.contains(module))
    }

    /// Whether the config's `modules` and `parallel` include this agent.
    pub(crate) fn includes_agent(&self, id: &AgentId) -> bool {
        self.has_module(&id.module) && self.agent.iter().any(|agent| id.number <= agent.parallel)
    }
}

impl State {
    /// The forge's table that applies to a task. No approval depends on that table, so the task
    /// uses the project's current one, unless that names another repository.
    pub fn forge_of(&self, task: &Task) -> Option<&ForgeConfig> {
        let own = self.config_of(task);
        own.forge.as_ref()?;
        let current = self.projects[&task.key.project].current();
        (if own.shares_pull_requests_with(current) { current } else { own }).forge.as_ref()
    }
}
