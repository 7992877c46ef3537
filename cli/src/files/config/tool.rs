//! `[agent]` and `[[gate.check]]`. The path in a `KeyError` starts at the table.

use std::path::{Path, PathBuf};
use std::time::Duration;

use gateraft_proto::v1 as pb;
use gateraft_worker::catalog::scanner_presets;
use pb::agent_tool::Program;
use pb::check::Kind;
use pb::scan::Scanner;
use schemars::JsonSchema;
use serde::Deserialize;

use super::{milliseconds, patterns, within};
use crate::files::{KeyError, key_error, read_text};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Agent {
    /// A shell command that changes the worktree.
    run: Option<String>,
    /// An agent that gateraft knows.
    preset: Option<String>,
    /// A shell command that speaks the Agent Client Protocol.
    acp: Option<String>,
    /// Default: the agent's own.
    model: Option<String>,
    /// Added to its command line, each as one word.
    #[serde(default)]
    args: Vec<String>,
    /// What it may do unasked.
    #[serde(default)]
    allowed_tools: Vec<String>,
    /// It is stopped when it goes over.
    max_iterations: Option<u32>,
    /// For an agent that reports tokens and no dollars.
    price: Option<Price>,
    /// For one run. Default: 1h.
    #[serde(default, with = "humantime_serde")]
    #[schemars(with = "Option<String>")]
    timeout: Option<Duration>,
    /// Each has its own agents. Default: main.
    #[serde(default)]
    modules: Vec<String>,
    /// Agents for each module. Default: 1.
    parallel: Option<u32>,
    /// The worker's variables that it gets.
    #[serde(default)]
    pass_env: Vec<String>,
    /// Whether it has a network in the sandbox.
    network: Option<bool>,
    /// What a worker needs to run it.
    #[serde(default)]
    labels: Vec<String>,
    /// Takes over when this agent's provider is out for long, and makes the last correction.
    fallback: Option<Box<Agent>>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Check {
    /// Named in each finding.
    name: String,
    /// A shell command. Exit status 0 approves.
    run: Option<String>,
    /// A check that gateraft has itself.
    builtin: Option<String>,
    /// A scanner, or an agent that reviews.
    preset: Option<String>,
    /// A reviewer that speaks the Agent Client Protocol.
    acp: Option<String>,
    /// For one run. Default: 30m.
    #[serde(default, with = "humantime_serde")]
    #[schemars(with = "Option<String>")]
    timeout: Option<Duration>,
    /// How many more times it runs before its request for changes counts. A command always runs once more.
    #[serde(default)]
    retries: u32,
    /// Patterns. If the change touches none, the check is skipped.
    #[serde(default)]
    paths: Vec<String>,
    /// Whether it is skipped if it has no verdict.
    #[serde(default)]
    optional: bool,
    /// The worker's variables that it gets.
    #[serde(default)]
    pass_env: Vec<String>,
    /// Whether it has a network in the sandbox.
    network: Option<bool>,
    /// Added to the command line of a `preset` or an `acp`.
    #[serde(default)]
    args: Vec<String>,

    /// Of the report that `run` writes to $GATERAFT_REPORT.
    format: Option<String>,
    /// A scanner preset's `--config`.
    #[serde(default)]
    rules: Vec<String>,
    /// The lowest level that counts. Default: warning.
    severity: Option<String>,
    /// Whether findings that the base has too count. Default: new.
    count: Option<String>,
    /// Findings that do not count.
    #[serde(default)]
    ignore: Vec<Exception>,

    /// What a reviewer looks for.
    instructions: Option<String>,
    /// The same, from a file.
    pub(super) instructions_file: Option<PathBuf>,
    /// Default: the reviewer's own.
    model: Option<String>,
    /// What a reviewer may do unasked.
    #[serde(default)]
    allowed_tools: Vec<String>,
    /// A reviewer is stopped when it goes over. Default: 60.
    max_iterations: Option<u32>,
    /// For a reviewer that reports tokens and no dollars.
    price: Option<Price>,
}

/// Dollars for a million tokens.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Price {
    input: f64,
    output: f64,
    cached_input: Option<f64>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a table such as { rule = \"B101\", path = \"tests/\" }")]
struct Exception {
    rule: Option<String>,
    path: Option<String>,
}

impl Agent {
    pub fn into_request(self) -> Result<pb::Agent, KeyError> {
        let Self { model, args, allowed_tools, max_iterations, pass_env, network, .. } = self;
        let program = program(self.run, self.preset, self.acp)?;
        let price = self.price.map(Price::into_request).transpose()?;
        Ok(pb::Agent {
            tool: Some(pb::AgentTool {
                program,
                model,
                args,
                allowed_tools,
                max_iterations,
                price,
            }),
            timeout_ms: self.timeout.map(milliseconds),
            modules: self.modules,
            parallel: self.parallel,
            access: Some(pb::Access { pass_env, network }),
            labels: self.labels,
            fallback: within(
                "fallback",
                self.fallback.map(|it| it.into_request().map(Box::new)).transpose(),
            )?,
        })
    }
}

impl Check {
    pub fn into_request(mut self, folder: &Path) -> Result<pb::Check, KeyError> {
        let kind = self.take_kind(folder)?;
        let (reviewer, scanner) = ("goes with a reviewer", "goes with a scanner");
        // `take_kind` has removed the keys that this kind of check reads, so any that is left is an
        // error.
        let left = [
            ("format", self.format.is_some(), "goes with a `run` that has no `instructions`"),
            ("args", !self.args.is_empty(), "goes with `preset` or `acp`"),
            ("rules", !self.rules.is_empty(), scanner),
            ("severity", self.severity.is_some(), scanner),
            ("count", self.count.is_some(), scanner),
            ("instructions", self.instructions.is_some(), reviewer),
            ("instructions_file", self.instructions_file.is_some(), reviewer),
            ("model", self.model.is_some(), reviewer),
            ("allowed_tools", !self.allowed_tools.is_empty(), reviewer),
            ("max_iterations", self.max_iterations.is_some(), reviewer),
            ("price", self.price.is_some(), reviewer),
        ];
        if let Some((key, _, cause)) = left.into_iter().find(|left| left.1 && kind.is_some()) {
            return key_error(key, cause);
        }
        patterns("ignore", self.ignore.iter().filter_map(|entry| entry.path.clone()).collect())?;
        let exception = |Exception { rule, path }| pb::Exception { rule, path };
        Ok(pb::Check {
            name: self.name,
            kind,
            timeout_ms: self.timeout.map(milliseconds),
            retries: self.retries,
            paths: patterns("paths", self.paths)?,
            optional: self.optional,
            ignore: self.ignore.into_iter().map(exception).collect(),
            access: Some(pb::Access { pass_env: self.pass_env, network: self.network }),
        })
    }

    fn take_kind(&mut self, folder: &Path) -> Result<Option<Kind>, KeyError> {
        let program = program(self.run.take(), self.preset.take(), self.acp.take())?;
        let is_instructed = self.instructions.is_some() || self.instructions_file.is_some();
        Ok(Some(match (program, self.builtin.take()) {
            (None, builtin) => return Ok(builtin.map(|name| Kind::Builtin(name.to_lowercase()))),
            (Some(_), Some(_)) => {
                return key_error("builtin", "cannot stand beside `run`, `preset` or `acp`");
            }
            (Some(Program::Preset(name)), _) if scanner_presets().any(|it| it == name) => {
                self.format.take_if(|format| format.eq_ignore_ascii_case("sarif"));
                self.take_scan(Scanner::Preset(name))?
            }
            (Some(Program::Run(command)), _) if !is_instructed => {
                match self.format.take().map(|format| format.to_lowercase()).as_deref() {
                    None => Kind::Run(command),
                    Some("junit") => Kind::Junit(command),
                    Some("sarif") => self.take_scan(Scanner::Run(command))?,
                    Some(_) => return key_error("format", "expected \"sarif\" or \"junit\""),
                }
            }
            (program, _) => self.take_review(program, folder)?,
        }))
    }

    fn take_scan(&mut self, scanner: Scanner) -> Result<Kind, KeyError> {
        let severity = match self.severity.take().map(|word| word.to_lowercase()).as_deref() {
            None => pb::Severity::Unspecified,
            Some("note" | "info" | "low") => pb::Severity::Note,
            Some("warning" | "medium") => pb::Severity::Warning,
            Some("error" | "high") => pb::Severity::Error,
            Some(_) => return key_error("severity", "expected \"note\", \"warning\" or \"error\""),
        };
        let count_all = match self.count.take().map(|word| word.to_lowercase()).as_deref() {
            None | Some("new") => false,
            Some("all") => true,
            Some(_) => return key_error("count", "expected \"new\" or \"all\""),
        };
        Ok(Kind::Scan(pb::Scan {
            scanner: Some(scanner),
            args: std::mem::take(&mut self.args),
            rules: std::mem::take(&mut self.rules),
            severity: severity.into(),
            count_all,
        }))
    }

    fn take_review(&mut self, program: Option<Program>, folder: &Path) -> Result<Kind, KeyError> {
        let instructions = match (self.instructions.take(), self.instructions_file.take()) {
            (Some(_), Some(_)) => {
                return key_error("instructions_file", "cannot stand beside `instructions`");
            }
            (_, Some(file)) => read_text(&folder.join(file))
                .or_else(|error| key_error("instructions_file", format!("{error:#}")))?,
            (text, None) => text.unwrap_or_default(),
        };
        let agent = pb::AgentTool {
            program,
            model: self.model.take(),
            args: std::mem::take(&mut self.args),
            allowed_tools: std::mem::take(&mut self.allowed_tools),
            max_iterations: self.max_iterations.take(),
            price: self.price.take().map(Price::into_request).transpose()?,
        };
        Ok(Kind::Review(pb::Review { agent: Some(agent), instructions }))
    }
}

fn program(
    run: Option<String>,
    preset: Option<String>,
    acp: Option<String>,
) -> Result<Option<Program>, KeyError> {
    match (run, preset, acp) {
        (run, None, None) => Ok(run.map(Program::Run)),
        (None, Some(name), None) => Ok(Some(Program::Preset(name.to_lowercase()))),
        (None, None, Some(command)) => Ok(Some(Program::Acp(command))),
        (.., acp) => key_error(
            if acp.is_some() { "acp" } else { "preset" },
            "give only one of `run`, `preset` and `acp`",
        ),
    }
}

impl Price {
    fn into_request(self) -> Result<pb::Price, KeyError> {
        let micros = |usd: f64| match usd {
            0.0..=1e6 => Ok((usd * 1e6).round() as u64),
            _ => key_error("price", "expected dollars for a million tokens, such as 2.5"),
        };
        Ok(pb::Price {
            input_micros: micros(self.input)?,
            output_micros: micros(self.output)?,
            cached_input_micros: self.cached_input.map(micros).transpose()?,
        })
    }
}
