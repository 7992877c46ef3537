//! The messages of `project.proto` that the migration writes, with only the fields that it fills.
//!
//! They are spelt out here, and not generated, so that no later change to the API alters a migration.

use prost::{Message, Oneof};
use serde::{Deserialize, Serialize};

#[derive(Clone, PartialEq, Eq, Message)]
pub struct Project {
    #[prost(string, optional, tag = "7")]
    pub setup: Option<String>,
    #[prost(uint64, optional, tag = "10")]
    pub setup_timeout_ms: Option<u64>,
    #[prost(message, optional, tag = "12")]
    pub access: Option<Access>,
    #[prost(string, repeated, tag = "13")]
    pub protected_paths: Vec<String>,
}

#[derive(Clone, PartialEq, Eq, Message)]
pub struct GitHub {
    #[prost(string, optional, tag = "2")]
    pub api_url: Option<String>,
    #[prost(string, optional, tag = "3")]
    pub token_env: Option<String>,
    #[prost(string, optional, tag = "4")]
    pub merge_method: Option<String>,
    #[prost(uint64, optional, tag = "5")]
    pub poll_interval_ms: Option<u64>,
}

#[derive(Clone, PartialEq, Eq, Message)]
pub struct Agent {
    #[prost(message, optional, tag = "1")]
    pub tool: Option<AgentTool>,
    #[prost(uint64, optional, tag = "2")]
    pub timeout_ms: Option<u64>,
    #[prost(message, optional, tag = "5")]
    pub access: Option<Access>,
}

#[derive(Clone, PartialEq, Eq, Message)]
pub struct AgentTool {
    #[prost(oneof = "Program", tags = "1, 2, 3")]
    pub program: Option<Program>,
    #[prost(string, optional, tag = "4")]
    pub model: Option<String>,
    #[prost(string, repeated, tag = "5")]
    pub args: Vec<String>,
    #[prost(string, repeated, tag = "6")]
    pub allowed_tools: Vec<String>,
    #[prost(uint32, optional, tag = "7")]
    pub max_iterations: Option<u32>,
    #[prost(message, optional, tag = "8")]
    pub price: Option<Price>,
}

#[derive(Clone, PartialEq, Eq, Oneof)]
pub enum Program {
    #[prost(string, tag = "1")]
    Run(String),
    #[prost(string, tag = "2")]
    Preset(String),
    #[prost(string, tag = "3")]
    Acp(String),
}

#[derive(Clone, PartialEq, Eq, Message)]
pub struct Price {
    #[prost(uint64, tag = "1")]
    pub input_micros: u64,
    #[prost(uint64, tag = "2")]
    pub output_micros: u64,
    #[prost(uint64, optional, tag = "3")]
    pub cached_input_micros: Option<u64>,
}

/// What a command may reach. Format 1 stores this type too, with the same fields.
#[derive(Clone, PartialEq, Eq, Message, Serialize, Deserialize)]
pub struct Access {
    #[prost(string, repeated, tag = "1")]
    pub pass_env: Vec<String>,
    #[prost(bool, optional, tag = "2")]
    pub network: Option<bool>,
}

#[derive(Clone, PartialEq, Eq, Message)]
pub struct Gate {
    #[prost(message, repeated, tag = "2")]
    pub checks: Vec<Check>,
}

#[derive(Clone, PartialEq, Eq, Message)]
pub struct Check {
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(oneof = "Kind", tags = "2, 3, 6, 7, 8")]
    pub kind: Option<Kind>,
    #[prost(uint64, optional, tag = "4")]
    pub timeout_ms: Option<u64>,
    #[prost(uint32, tag = "5")]
    pub retries: u32,
    #[prost(string, repeated, tag = "9")]
    pub paths: Vec<String>,
    #[prost(bool, tag = "10")]
    pub optional: bool,
    #[prost(message, repeated, tag = "11")]
    pub ignore: Vec<Exception>,
    #[prost(message, optional, tag = "12")]
    pub access: Option<Access>,
}

#[derive(Clone, PartialEq, Eq, Oneof)]
pub enum Kind {
    #[prost(string, tag = "2")]
    Run(String),
    #[prost(string, tag = "3")]
    Builtin(String),
    #[prost(string, tag = "6")]
    Junit(String),
    #[prost(message, tag = "7")]
    Scan(Scan),
    #[prost(message, tag = "8")]
    Review(Review),
}

#[derive(Clone, PartialEq, Eq, Message)]
pub struct Scan {
    #[prost(oneof = "Scanner", tags = "1, 2")]
    pub scanner: Option<Scanner>,
    #[prost(string, repeated, tag = "3")]
    pub args: Vec<String>,
    #[prost(string, repeated, tag = "4")]
    pub rules: Vec<String>,
    #[prost(int32, tag = "5")]
    pub severity: i32,
    #[prost(bool, tag = "6")]
    pub count_all: bool,
}

#[derive(Clone, PartialEq, Eq, Oneof)]
pub enum Scanner {
    #[prost(string, tag = "1")]
    Run(String),
    #[prost(string, tag = "2")]
    Preset(String),
}

/// Findings that a check ignores. Format 1 stores this type too, with the same fields.
#[derive(Clone, PartialEq, Eq, Message, Serialize, Deserialize)]
pub struct Exception {
    #[prost(string, optional, tag = "1")]
    pub rule: Option<String>,
    #[prost(string, optional, tag = "2")]
    pub path: Option<String>,
}

#[derive(Clone, PartialEq, Eq, Message)]
pub struct Review {
    #[prost(message, optional, tag = "1")]
    pub agent: Option<AgentTool>,
    #[prost(string, tag = "2")]
    pub instructions: String,
}
