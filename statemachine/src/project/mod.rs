//! A project's row: its settings, its agents, and what holds its steps back.

use std::sync::Arc;

use imbl::{OrdMap, Vector};
use serde::{Deserialize, Serialize};

use crate::{
    Actor, AgentEvent, AgentId, Crashes, DevAgent, ModuleName, Money, Pipeline, Timestamp, limits,
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Project {
    pub(crate) version: u64,
    /// The current pipeline, and each older one that a task still uses.
    pub(crate) pipelines: OrdMap<u64, Arc<Pipeline>>,
    pub(crate) agents: OrdMap<AgentId, DevAgent>,
    pub(crate) crashes: OrdMap<ModuleName, Crashes>,
    pub(crate) events: Vector<(Timestamp, Option<Actor>, AgentEvent)>,
    pub(crate) paused: bool,
    /// The spend of the last few days, the one written last at the end. More than one is kept so
    /// that leaders whose clocks disagree about the day cannot hand out its budget twice.
    pub(crate) spend_by_day: Vec<(u64, Money)>,
    /// Rises whenever a task lets go of a git ref, which tells the leader to have it deleted.
    pub(crate) releases: u64,
}

impl Project {
    pub(crate) fn new(pipeline: Arc<Pipeline>) -> Self {
        Self {
            version: 1,
            pipelines: OrdMap::unit(1, pipeline),
            agents: OrdMap::new(),
            crashes: OrdMap::new(),
            events: Vector::new(),
            paused: false,
            spend_by_day: Vec::new(),
            releases: 0,
        }
    }

    pub fn current(&self) -> &Arc<Pipeline> {
        &self.pipelines[&self.version]
    }

    pub fn pipelines(&self) -> impl Iterator<Item = &Arc<Pipeline>> {
        self.pipelines.values()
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

    /// Oldest first.
    pub fn events(&self) -> impl Iterator<Item = &(Timestamp, Option<Actor>, AgentEvent)> {
        self.events.iter()
    }

    pub fn is_paused(&self) -> bool {
        self.paused
    }

    pub fn releases(&self) -> u64 {
        self.releases
    }

    /// What was reported on the day of `at`.
    pub fn spent_on(&self, at: Timestamp) -> Money {
        let days = self.spend_by_day.iter().filter(|(day, _)| *day == at.day());
        days.map(|(_, spent)| *spent).sum()
    }

    pub fn has_spent_its_day(&self, at: Timestamp) -> bool {
        self.current().daily_budget.is_some_and(|budget| self.spent_on(at) >= budget)
    }

    pub(crate) fn is_stopped(&self, module: &ModuleName) -> bool {
        self.crashes.get(module).is_some_and(Crashes::stop_the_module)
    }

    pub(crate) fn add_spend(&mut self, at: Timestamp, amount: Money) {
        let total = [self.spent_on(at), amount].into_iter().sum();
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
