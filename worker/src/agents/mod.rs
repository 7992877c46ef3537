//! How each kind of agent is started, and how what it says is read. Nothing here runs a process.

pub(crate) mod acp;
mod aider;
mod aider_prices;
mod allow_list;
mod claude;
mod clouds;
mod codex;
pub(crate) mod prompt;
mod settings;
#[cfg(test)]
pub(crate) mod tests;

use std::ffi::OsString;
use std::io;
use std::path::Path;
use std::sync::LazyLock;
use std::time::Duration;

use gateraft_proto::v1::{AgentTool, Price};
use regex::Regex;
use tokio::sync::{mpsc, oneshot};

pub(crate) use self::clouds::Cloud;
pub(crate) use self::settings::Environment;
use crate::{AgentEnd, AgentRun};

pub(crate) const PRESETS: [&Preset; 3] = [&claude::PRESET, &codex::PRESET, &aider::PRESET];
/// How long an agent that has finished may stay before it is ended. Claude Code takes about 5 s to
/// end its own background commands.
pub(crate) const LINGER: Duration = Duration::from_secs(20);

/// What one run is given.
pub(crate) struct Brief<'a> {
    pub tool: &'a AgentTool,
    /// The worker's.
    pub environment: &'a Environment,
    pub reviews: bool,
    /// Whether the config says `network = true`.
    pub asks_for_network: bool,
    pub checkout: &'a Path,
    /// A folder for the run's own files.
    pub scratch: &'a Path,
    pub prompt_file: &'a Path,
    pub schema_file: &'a Path,
    /// `None` if it is unlimited.
    pub budget_micros: Option<u64>,
}

pub(crate) struct Preset {
    pub name: &'static str,
    /// Runs its arguments, and gives the transcript on standard output.
    pub script: &'static str,
    /// Its keys and addresses.
    pub pass_env: &'static [&'static str],
    /// Those that it is set to use.
    pub clouds: fn(&AgentTool, &Environment) -> Vec<Cloud>,
    /// What it leaves in a worktree that is no part of its work.
    pub litter: &'static [&'static str],
    /// Whether it confines its commands itself.
    pub has_sandbox: bool,
    pub launch: fn(&Brief) -> io::Result<Launch>,
}

pub(crate) struct Launch {
    pub args: Vec<OsString>,
    pub variables: Vec<(&'static str, OsString)>,
    pub transcript: Box<dyn Transcript>,
}

pub(crate) trait Transcript: Send {
    /// Returns whether the agent is done: it has given its result, and none of its work is under
    /// way. A later line can take that back.
    fn read(&mut self, line: &str, events: &Events) -> bool;
    /// `None` unless it has said how it ended. `output` is an excerpt of all else that it printed.
    fn conclude(&mut self, output: &str) -> Option<AgentRun>;
}

pub(crate) enum Event {
    /// For the log.
    Say(String),
    /// Of the run so far.
    Cost(u64),
    /// It begins another call of its model or of a tool.
    Iteration,
    Permission(String, oneshot::Sender<bool>),
    /// It is now done, or it has gone back to work.
    Done(bool),
}

#[derive(Clone)]
pub(crate) struct Events(pub mpsc::UnboundedSender<Event>);

impl Events {
    pub fn send(&self, event: Event) {
        self.0.send(event).ok();
    }

    fn say(&self, text: impl Into<String>) {
        self.send(Event::Say(text.into()));
    }

    /// Returns whether there was one.
    fn cost(&self, micros: Option<u64>) -> bool {
        micros.inspect(|micros| self.send(Event::Cost(*micros))).is_some()
    }
}

#[derive(Clone, Copy, Default)]
struct Tokens {
    /// Those that were not cached.
    input: u64,
    cached_input: u64,
    output: u64,
}

impl Tokens {
    fn plus(self, more: Self) -> Self {
        Self {
            input: self.input.saturating_add(more.input),
            cached_input: self.cached_input.saturating_add(more.cached_input),
            output: self.output.saturating_add(more.output),
        }
    }

    fn cost(self, price: Option<Price>) -> Option<u64> {
        let Price { input_micros, output_micros, cached_input_micros } = price?;
        let parts = [
            (self.input, input_micros),
            (self.cached_input, cached_input_micros.unwrap_or(input_micros)),
            (self.output, output_micros),
        ];
        let millionths = parts.map(|(count, price)| count.saturating_mul(price));
        Some(millionths.into_iter().fold(0, u64::saturating_add).div_ceil(1_000_000))
    }
}

pub(crate) fn micros(usd: f64) -> Option<u64> {
    (usd >= 0.0).then(|| (usd * 1e6).round() as u64)
}

/// A plain decimal number.
pub(crate) fn usd(micros: u64) -> String {
    (micros as f64 / 1e6).to_string()
}

fn words<const N: usize>(texts: [&str; N]) -> Vec<OsString> {
    texts.iter().flat_map(|text| text.split_whitespace()).map(Into::into).collect()
}

/// Tells a limit that passes with time from any other failure of a model's API.
fn api_failure(message: String) -> AgentEnd {
    static PASSING: LazyLock<Regex> = LazyLock::new(|| {
        let words =
            r"rate.?limit|too many requests|overloaded|at capacity|usage limit|resource.exhausted";
        Regex::new(&format!(r"(?i){words}|(?:status|code|error)\W{{1,4}}[45]29\b"))
            .expect("it is valid")
    });
    static LASTING: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?i)insufficient.quota|exceeded your current quota|credit balance|spend.limit|request too large")
            .expect("it is valid")
    });
    if PASSING.is_match(&message) && !LASTING.is_match(&message) {
        return AgentEnd::RateLimited(message);
    }
    AgentEnd::Failed(format!("the agent's model failed: {message}"))
}

pub(crate) fn out_of_iterations(cap: u32) -> AgentEnd {
    AgentEnd::Failed(format!("the agent was stopped at its max_iterations of {cap}"))
}
