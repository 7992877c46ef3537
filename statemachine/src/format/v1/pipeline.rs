//! A project's config in the types that format 1 stores.

use serde::{Deserialize, Serialize};

use super::api::{Access, Exception};
use crate::{BranchName, Ceilings, CheckName, GateName, Labels, ModuleName, Money, Severity};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Pipeline {
    pub repo: String,
    pub handoff_repo: Option<String>,
    pub base: BranchName,
    pub ceilings: Ceilings,
    pub daily_budget: Option<Money>,
    pub setup: Option<String>,
    pub setup_timeout_ms: u64,
    pub access: Access,
    pub protected_paths: Vec<String>,
    pub labels: Labels,
    pub agent: Option<Agent>,
    pub gates: Vec<Gate>,
    #[serde(default)]
    pub github: Option<GitHub>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Agent {
    pub tool: AgentTool,
    pub access: Access,
    pub labels: Labels,
    pub timeout_ms: u64,
    pub modules: Vec<ModuleName>,
    pub parallel: u32,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct AgentTool {
    pub program: Program,
    pub model: Option<String>,
    pub args: Vec<String>,
    pub allowed_tools: Vec<String>,
    pub max_iterations: Option<u32>,
    pub price: Option<Price>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Program {
    Run(String),
    Acp(String),
    Claude,
    Codex,
    Aider,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Price {
    pub input: Money,
    pub cached_input: Money,
    pub output: Money,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Gate {
    pub name: GateName,
    pub checks: Vec<Check>,
    pub labels: Labels,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Check {
    pub name: CheckName,
    pub kind: CheckKind,
    pub timeout_ms: u64,
    pub retries: u32,
    pub paths: Vec<String>,
    pub optional: bool,
    pub ignore: Vec<Exception>,
    pub access: Access,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum CheckKind {
    Run(String),
    Tests(String),
    Secrets,
    Scan(Scan),
    Review { agent: AgentTool, instructions: String },
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Scan {
    pub scanner: Scanner,
    pub args: Vec<String>,
    pub rules: Vec<String>,
    pub severity: Severity,
    pub counts_all: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Scanner {
    Run(String),
    Semgrep,
    Gitleaks,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct GitHub {
    pub repository: String,
    pub api_url: String,
    pub token_env: String,
    pub merge_method: MergeMethod,
    pub poll_interval_ms: u64,
    pub labels: Labels,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum MergeMethod {
    Squash,
    Merge,
    Rebase,
}
