//! The agents that a config can name in `preset`: how each is started, and how its output is read.
//! To add one, write a file here that defines `PRESET`, and add its name to `register!` below.

#[cfg(test)]
pub(crate) mod tests;

use std::ffi::OsString;
use std::io;
use std::path::Path;

use anyhow::Result;
use gateraft_proto::v1::AgentTool;
use gateraft_proto::v1::agent_tool::Program;
use gateraft_sandbox::Home;

use super::clouds::Cloud;
use super::logins::Login;
use super::settings::Environment;
use super::{EventSender, programs_in};
use crate::AgentRun;
use crate::register::{ConfigError, register, require};

register! {
    const PRESET: AgentPreset;
    claude,
    codex,
    aider,
}

pub(crate) struct AgentPreset {
    /// What a config calls it, which is also the name of its program.
    pub name: &'static str,
    /// Refuses the settings that it cannot use.
    pub validate: fn(&AgentTool) -> Result<(), ConfigError>,
    /// A shell command that runs its arguments, and gives the transcript on standard output.
    pub script: &'static str,
    /// The worker's variables that hold its keys and addresses.
    pub pass_env: &'static [&'static str],
    /// Where it keeps its login and its settings.
    pub login: Login,
    /// Returns the clouds that it is set to use.
    pub clouds: fn(&AgentTool, &Environment) -> Vec<Cloud>,
    /// The folders that it makes in a worktree for itself. They are removed after each run.
    pub scratch_paths: &'static [&'static str],
    /// The names of the files that it reads for instructions or settings, with spaces between them.
    /// No reviewer's copy of a change has these.
    pub instruction_files: &'static str,
    /// Whether it confines its commands itself.
    pub has_sandbox: bool,
    /// Prepares one run.
    pub launch: fn(&LaunchInput) -> io::Result<Launch>,
}

/// What a preset is told of the run that it prepares.
pub(crate) struct LaunchInput<'a> {
    pub tool: &'a AgentTool,
    /// The worker's own variables.
    pub environment: &'a Environment,
    /// Whether it runs as a reviewer.
    pub reviews: bool,
    /// The command with which a dev agent runs the gates' commands, if there are any.
    pub checks: Option<&'a str>,
    /// Whether the config says `network = true`.
    pub asks_for_network: bool,
    /// Its home folder, if it is confined.
    pub home: Option<&'a Home>,
    /// Whether it runs under Landlock, where it cannot make a sandbox of its own.
    pub is_under_landlock: bool,
    pub checkout: &'a Path,
    /// A folder for the run's own files.
    pub scratch: &'a Path,
    pub prompt_file: &'a Path,
    /// The JSON schema of a reviewer's verdict.
    pub schema_file: &'a Path,
    /// What the run may spend. `None` if there is no limit.
    pub budget_micros: Option<u64>,
}

/// How one run is started and read.
pub(crate) struct Launch {
    /// The arguments of the preset's `script`. The config's `args` follow them.
    pub args: Vec<OsString>,
    pub variables: Vec<(&'static str, OsString)>,
    pub transcript: Box<dyn Transcript>,
}

/// The reader of one run's standard output.
pub(crate) trait Transcript: Send {
    /// Reads a line, and returns whether the agent is done: it has given its result, and none of
    /// its work is under way. A later line can show that it has gone back to work.
    fn read(&mut self, line: &str, events: &EventSender) -> bool;
    /// How the run ended. `None` unless the agent has said so. `output` is an excerpt of all else
    /// that it printed.
    fn conclude(&mut self, output: &str) -> Option<AgentRun>;
}

/// Checks an agent's settings against what is known of its program.
pub(crate) fn validate(tool: &AgentTool) -> Result<(), ConfigError> {
    let name = match &tool.program {
        Some(Program::Preset(name)) => name,
        Some(Program::Acp(command)) if reports_only_tokens(command) => return require_price(tool),
        _ => return Ok(()),
    };
    let preset = find(name).ok_or_else(|| ConfigError::UnknownPreset(name.clone()))?;
    (preset.validate)(tool)
}

/// Whether an `acp` command starts codex-acp or Gemini CLI.
fn reports_only_tokens(command: &str) -> bool {
    programs_in(command).any(|program| matches!(program, "codex-acp" | "gemini" | "gemini-cli"))
}

/// Refuses an agent that reports only tokens, unless it has a price for them.
fn require_price(tool: &AgentTool) -> Result<(), ConfigError> {
    require(
        tool.price.is_some(),
        "price",
        "this agent reports tokens and no dollars, so no budget could stop it; add your model's \
         dollars for a million tokens, as in `price = { input = 1.75, cached_input = 0.175, \
         output = 14 }`",
    )
}

/// The patterns of all the variables that some preset may get.
pub(crate) fn variables() -> Vec<&'static str> {
    let of_presets = ALL.iter().map(|preset| preset.pass_env);
    of_presets.chain(Cloud::ALL.map(Cloud::variables)).flatten().copied().collect()
}

/// The `validate` of an agent that cannot be given a list of tools.
fn refuse_allowed_tools(tool: &AgentTool) -> Result<(), ConfigError> {
    require(
        tool.allowed_tools.is_empty(),
        "allowed_tools",
        "this agent has no list of tools; use `args`",
    )
}

/// Splits these texts into arguments, at white space.
fn words<const N: usize>(texts: [&str; N]) -> Vec<OsString> {
    texts.iter().flat_map(|text| text.split_whitespace()).map(Into::into).collect()
}
