//! One run of an agent: what it is for, how it ended, and what it tells the cluster meanwhile.

use std::time::Duration;

use anyhow::Result;
use async_trait::async_trait;
use gateraft_proto::v1::{Check, DevStep, GateStep};

/// A running agent's link to the cluster.
#[async_trait]
pub trait AgentReporter: Sync {
    /// What the attempt may still spend, in millionths of a dollar. `None` if there is no limit.
    fn budget_left(&self) -> Option<u64>;
    /// What all the attempt's runs have cost, in millionths of a dollar.
    fn spent(&self) -> u64;
    /// Records what the present run has cost so far. The highest figure counts.
    fn note_cost(&self, micros: u64);
    /// Records that the agent begins another iteration, and returns the number of that.
    fn count_iteration(&self) -> u32;
    /// Suspends the step until a person answers the request, and returns whether it is allowed.
    async fn ask_permission(&self, job: AgentJob<'_>, request: String) -> Result<bool>;
}

/// What an agent is run for.
#[derive(Clone, Copy)]
pub enum AgentJob<'a> {
    Develop(&'a DevStep),
    Review(&'a GateStep, &'a Check),
}

impl<'a> AgentJob<'a> {
    pub fn check(self) -> Option<&'a Check> {
        match self {
            Self::Develop(_) => None,
            Self::Review(_, check) => Some(check),
        }
    }
}

/// The outcome of one run.
pub struct AgentRun {
    pub end: AgentEnd,
    /// Whether the reporter has been told all that the run cost.
    pub cost_is_known: bool,
}

#[derive(Debug, PartialEq)]
pub enum AgentEnd {
    /// It finished, and this is its last message.
    Finished(String),
    /// The dev agent needs a person's answer to this question.
    Asked(String),
    /// Its model's provider is down or rate-limiting.
    Outage(ProviderOutage),
    OverBudget,
    /// It ran, and gave up or timed out.
    Failed(String),
    /// It could not start, or was killed.
    Crashed(String),
}

/// What a provider said when it could not be used.
#[derive(Clone, Debug, PartialEq)]
pub struct ProviderOutage {
    pub reason: String,
    /// How long it will last, if the provider has said so.
    pub retry_after: Option<Duration>,
}
