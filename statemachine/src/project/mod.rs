//! A project's row: its configs, its agents, its pause and its spend.

mod remove;
mod rules;

use imbl::{OrdMap, OrdSet, Vector};
use serde::{Deserialize, Serialize};

use crate::evidence::runs::CheckRuns;
use crate::{
    Actor, AgentEvent, AgentId, Crashes, DevAgent, FailureKey, FlakyTest, ModuleName, Money,
    ProjectConfig, Repository, StoredConfig, TaskId, Timestamp, limits,
};

/// A project as the state holds it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Project {
    /// The version of the current config, counted from 1.
    pub(crate) version: u64,
    /// The current config, and each older one that a task still uses, by version.
    #[serde(rename = "pipelines")]
    pub(crate) configs: OrdMap<u64, StoredConfig>,
    pub(crate) agents: OrdMap<AgentId, DevAgent>,
    pub(crate) crashes: OrdMap<ModuleName, Crashes>,
    pub(crate) events: Vector<(Timestamp, Option<Actor>, AgentEvent)>,
    pub(crate) paused: bool,
    /// The spend of the last few days, with the day that was written last at the end. Several are
    /// kept so that leaders whose clocks disagree about the day cannot hand out its budget twice.
    pub(crate) spend_by_day: Vec<(u64, Money)>,
    /// A counter that rises whenever a task releases a git ref. It tells the leader to have refs
    /// deleted.
    pub(crate) releases: u64,
    #[serde(default, skip_serializing_if = "CheckRuns::is_empty")]
    pub(crate) runs: CheckRuns,
    /// The flaky tests. The one that was seen last is at the end.
    #[serde(default, skip_serializing_if = "Vector::is_empty")]
    pub(crate) flaky: Vector<FlakyTest>,
    /// For each failure of the base, the task that is to mend it.
    #[serde(default, skip_serializing_if = "OrdMap::is_empty")]
    pub(crate) menders: OrdMap<FailureKey, TaskId>,
    /// The numbers of the issues that have had a task. They outlast their tasks, so that none has two.
    #[serde(default, skip_serializing_if = "OrdMap::is_empty")]
    pub(crate) taken_issues: OrdMap<Repository, OrdSet<u64>>,
}

impl Project {
    pub(crate) fn new(config: StoredConfig) -> Self {
        Self {
            version: 1,
            configs: OrdMap::unit(1, config),
            agents: OrdMap::new(),
            crashes: OrdMap::new(),
            events: Vector::new(),
            paused: false,
            spend_by_day: Vec::new(),
            releases: 0,
            runs: CheckRuns::default(),
            flaky: Vector::new(),
            menders: OrdMap::new(),
            taken_issues: OrdMap::new(),
        }
    }

    /// The config that new tasks start under.
    pub fn current(&self) -> &ProjectConfig {
        self.configs[&self.version].get()
    }

    /// The current config, and each older one that a task may still use.
    pub fn configs(&self) -> impl Iterator<Item = &ProjectConfig> {
        self.configs.values().map(StoredConfig::get)
    }

    pub fn agents(&self) -> impl Iterator<Item = (&AgentId, &DevAgent)> {
        self.agents.iter()
    }

    pub fn agents_of(&self, module: &ModuleName) -> impl Iterator<Item = (&AgentId, &DevAgent)> {
        let last = AgentId { module: module.clone(), number: u32::MAX };
        self.agents.range(AgentId::base(module)..=last)
    }

    /// The modules that get no fresh agent until a person rearms them.
    pub fn stopped_modules(&self) -> impl Iterator<Item = (&ModuleName, &Crashes)> {
        self.crashes.iter().filter(|(_, crashes)| crashes.stop_the_module())
    }

    /// The latest events of the project's agents, oldest first, each with its time and its actor.
    pub fn events(&self) -> impl Iterator<Item = &(Timestamp, Option<Actor>, AgentEvent)> {
        self.events.iter()
    }

    pub fn is_paused(&self) -> bool {
        self.paused
    }

    /// A counter that rises whenever a task of the project releases a git ref.
    pub fn releases(&self) -> u64 {
        self.releases
    }

    /// The spend that was reported on the day of `at`.
    pub fn spent_on(&self, at: Timestamp) -> Money {
        let days = self.spend_by_day.iter().filter(|(day, _)| *day == at.day());
        days.map(|(_, spent)| *spent).sum()
    }

    /// Whether the project has used up its daily budget on the day of `at`.
    pub fn has_spent_its_day(&self, at: Timestamp) -> bool {
        self.current().daily_budget.is_some_and(|budget| self.spent_on(at) >= budget)
    }

    pub(crate) fn is_stopped(&self, module: &ModuleName) -> bool {
        self.crashes.get(module).is_some_and(Crashes::stop_the_module)
    }

    pub(crate) fn set_spend(&mut self, at: Timestamp, total: Money) {
        self.spend_by_day.retain(|(day, _)| *day != at.day());
        if self.spend_by_day.len() == limits::DAYS_OF_SPEND {
            self.spend_by_day.remove(0);
        }
        self.spend_by_day.push((at.day(), total));
    }

    pub(crate) fn record(&mut self, at: Timestamp, by: Option<Actor>, event: AgentEvent) {
        if self.events.len() == limits::EVENTS_PER_PROJECT {
            self.events.pop_front();
        }
        self.events.push_back((at, by, event));
    }
}
