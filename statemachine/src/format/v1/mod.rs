//! What only format 1 needs. It stored every setting in a type of its own, and reasons as sentences.
//!
//! Nothing in this folder may change: a replica of the first release must read what it writes, and
//! every replica must migrate to the same bytes.

mod api;
mod from_api;
mod pipeline;
mod sentences;
mod to_api;

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use self::pipeline::Pipeline;
pub(crate) use self::sentences::{sentence, unknown_module};
use crate::ProjectConfig;

/// The most bytes that a config may take in format 1. A replica of the first release refuses a
/// larger one in `apply`.
const PIPELINE_BYTES: usize = 1024 * 1024;

/// Every capability that a project of format 1 can need.
pub(crate) const CAPABILITIES: [&str; 19] = [
    "step.dev",
    "step.gate",
    "step.rebase",
    "step.merge",
    "github",
    "setup",
    "protected_paths",
    "agent.run",
    "agent.acp",
    "check.run",
    "check.junit",
    "check.scan",
    "check.review",
    "builtin.secrets",
    "preset.claude",
    "preset.codex",
    "preset.aider",
    "preset.semgrep",
    "preset.gitleaks",
];

/// A project's config as format 1 stores it, beside the same config as the rules read it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "Arc<Pipeline>", into = "Arc<Pipeline>")]
pub struct Config {
    stored: Arc<Pipeline>,
    migrated: Arc<ProjectConfig>,
}

impl Config {
    /// The config in the form of format 1. It is `None` if the config is too large, or has anything
    /// that format 1 does not know, such as a newer key or preset. Such a thing is lost when the
    /// config is converted to format 1 and back, which is how it is found.
    pub(crate) fn from_current(config: &ProjectConfig) -> Option<Self> {
        let stored = from_api::pipeline(config)?;
        let fits = super::encode(1, &stored).len() <= PIPELINE_BYTES;
        Some(Self::from(Arc::new(stored))).filter(|it| fits && *it.migrated == *config)
    }

    pub(crate) fn migrated(&self) -> &Arc<ProjectConfig> {
        &self.migrated
    }
}

impl From<Arc<Pipeline>> for Config {
    fn from(stored: Arc<Pipeline>) -> Self {
        Self { migrated: Arc::new(to_api::config(Pipeline::clone(&stored))), stored }
    }
}

impl From<Config> for Arc<Pipeline> {
    fn from(config: Config) -> Self {
        config.stored
    }
}
