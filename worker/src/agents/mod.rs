//! Running an agent, whether it develops or reviews. `launch` starts it, `monitor` holds it to its
//! limits, `ending` says how it ended, and `presets/` and `acp/` know how to talk to each kind. This
//! file has what they share.

mod acp;
mod clouds;
mod ending;
pub(crate) mod launch;
pub(crate) mod lending;
pub(crate) mod logins;
mod monitor;
mod never_started;
mod outage;
pub(crate) mod own_checks;
pub(crate) mod presets;
pub(crate) mod prompt;
pub(crate) mod reply;
mod settings;

use std::time::Duration;

use gateraft_proto::v1::Price;
use tokio::sync::{mpsc, oneshot};

use self::outage::api_failure;
use crate::AgentEnd;

/// How long an agent that has finished may stay before it is ended. Claude Code takes about 5 s to
/// end its own background commands.
pub(crate) const EXIT_WAIT: Duration = Duration::from_secs(20);

/// Something that a running agent has done, on its way to the monitor.
pub(crate) enum RunEvent {
    /// Text for the attempt's log.
    Log(String),
    /// What the run has cost so far, in millionths of a dollar.
    Cost(u64),
    /// The agent begins another call of its model or of a tool.
    Iteration,
    /// A request for a person, and where to send the answer.
    Permission(String, oneshot::Sender<bool>),
    /// Whether the agent is done. It is false when one that was done goes back to work.
    Done(bool),
}

#[derive(Clone)]
pub(crate) struct EventSender(pub mpsc::UnboundedSender<RunEvent>);

impl EventSender {
    pub fn send(&self, event: RunEvent) {
        self.0.send(event).ok();
    }

    fn log(&self, text: impl Into<String>) {
        self.send(RunEvent::Log(text.into()));
    }

    /// Sends the cost if it is known, and returns whether it is.
    fn cost(&self, micros: Option<u64>) -> bool {
        micros.inspect(|micros| self.send(RunEvent::Cost(*micros))).is_some()
    }
}

/// How many tokens a model has read and written.
#[derive(Clone, Copy, Default)]
struct TokenUsage {
    /// The input tokens that were not cached.
    input: u64,
    cached_input: u64,
    output: u64,
}

impl TokenUsage {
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

pub(crate) fn out_of_iterations(cap: u32) -> AgentEnd {
    AgentEnd::Failed(format!("the agent was stopped at its max_iterations of {cap}"))
}

/// Each word of a command as a program's name, such as `gemini-cli` in `npx @google/gemini-cli@1`.
fn programs_in(command: &str) -> impl Iterator<Item = &str> {
    let words = command.split_whitespace();
    words.filter_map(|word| word.trim_matches(['"', '\'']).rsplit('/').next()?.split('@').next())
}
