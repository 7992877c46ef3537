//! Claude Code, in print mode. It gives a result for each turn, and a subagent that ends in the
//! background starts another turn. So only the last result is the end of the run.

use std::collections::{HashMap, HashSet};
use std::io;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use anyhow::Result;
use gateraft_proto::money::{micros, plain_usd};
use gateraft_proto::v1::{AgentTool, Price};
use gateraft_sandbox::Lent;
use serde_json::Value;

use super::{AgentPreset, Launch, LaunchInput, Transcript, words};
use crate::agents::clouds::Cloud;
use crate::agents::logins::Login;
use crate::agents::prompt::SCHEMA;
use crate::agents::settings::Environment;
use crate::agents::{EventSender, RunEvent, TokenUsage, api_failure, out_of_iterations};
use crate::output::text::shorten;
use crate::register::{ConfigError, require};
use crate::{AgentEnd, AgentRun, ProviderOutage};

pub(super) const PRESET: AgentPreset = AgentPreset {
    name: "claude",
    validate,
    script: r#"exec "$@" < "$GATERAFT_PROMPT_FILE""#,
    pass_env: &[
        "ANTHROPIC_*",
        "API_TIMEOUT_MS",
        "CLAUDE_CODE_AWS_*",
        "CLAUDE_CODE_CERT_STORE",
        "CLAUDE_CODE_CLIENT_*",
        "CLAUDE_CODE_DISABLE_BEDROCK_*",
        "CLAUDE_CODE_DISABLE_EXPERIMENTAL_BETAS",
        "CLAUDE_CODE_OAUTH_TOKEN",
        "CLAUDE_CODE_PROXY_*",
        "CLAUDE_CODE_SKIP_*",
        "CLAUDE_CODE_SUBAGENT_MODEL",
        "CLAUDE_CODE_USE_*",
        "CLAUDE_CONFIG_DIR",
        "DISABLE_PROMPT_CACHING*",
        "ENABLE_PROMPT_CACHING*",
    ],
    login: Login {
        programs: &["claude", "claude-agent-acp", "claude-code", "claude-code-acp"],
        variable: Some("CLAUDE_CONFIG_DIR"),
        folder: ".claude",
        files: &[
            (".credentials.json", Lent::Renewable),
            ("settings.json", Lent::Whole),
            ("CLAUDE.md", Lent::Whole),
            ("../.claude.json", Lent::InPart(login_in_state)),
        ],
        file_variables: &["CLAUDE_CODE_CLIENT_CERT", "CLAUDE_CODE_CLIENT_KEY"],
    },
    clouds,
    scratch_paths: &[],
    instruction_files: "CLAUDE.md CLAUDE.local.md .claude .mcp.json",
    has_sandbox: false,
    launch,
};

/// The login in the file of Claude Code's state, which also has the account's other projects.
fn login_in_state(text: &str) -> String {
    let mut state: serde_json::Map<_, _> = serde_json::from_str(text).unwrap_or_default();
    state.retain(|key, _| {
        ["primaryApiKey", "oauthAccount", "hasCompletedOnboarding"].contains(&&**key)
    });
    Value::Object(state).to_string()
}

fn validate(tool: &AgentTool) -> Result<(), ConfigError> {
    let is_complete = tool.price.is_none_or(|price| price.cached_input_micros.is_some());
    require(is_complete, "price", "needs `cached_input`, which is most of what Claude Code reads")
}

/// The clouds that Claude Code is set to use. A variable selects each, and the `env` of the
/// account's settings overrides the worker's variables.
fn clouds(_: &AgentTool, environment: &Environment) -> Vec<Cloud> {
    let settings = environment.settings("CLAUDE_CONFIG_DIR", ".claude", "settings.json");
    let settings: Value = serde_json::from_str(&settings).unwrap_or_default();
    let is_on = |name: &str| {
        let value = settings["env"].get(name).map(Value::to_string);
        let value = value.as_deref().map(|json| json.trim_matches('"')).or(environment.get(name));
        value.is_some_and(|value| ["1", "true", "yes", "on"].contains(&&*value.to_lowercase()))
    };
    let switches = [
        ("CLAUDE_CODE_USE_BEDROCK", Cloud::Aws),
        ("CLAUDE_CODE_USE_MANTLE", Cloud::Aws),
        ("CLAUDE_CODE_USE_ANTHROPIC_AWS", Cloud::Aws),
        ("CLAUDE_CODE_USE_VERTEX", Cloud::Google),
        ("CLAUDE_CODE_USE_FOUNDRY", Cloud::Azure),
    ];
    switches.into_iter().filter(|(name, _)| is_on(name)).map(|(_, cloud)| cloud).collect()
}

fn launch(input: &LaunchInput) -> io::Result<Launch> {
    let LaunchInput { tool, .. } = input;
    let mut args =
        words(["claude -p --output-format stream-json --verbose --no-session-persistence"]);
    args.extend(["--add-dir".into(), input.checkout.into()]);
    // The repository's settings and `.mcp.json` name commands, which it would run unasked.
    args.extend(words(["--setting-sources user"]));
    let mut variables = vec![
        ("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1".into()),
        ("CLAUDE_CODE_DISABLE_BACKGROUND_TASKS", "1".into()),
        // Should a subagent still get into the background, it would be killed after ten minutes.
        ("CLAUDE_CODE_PRINT_BG_WAIT_CEILING_MS", "0".into()),
    ];
    let mut option = |name: &str, value: Option<String>| {
        args.extend(value.into_iter().flat_map(|value| [name.into(), value.into()]));
    };
    option("--model", tool.model.clone());
    option("--max-turns", tool.max_iterations.map(|cap| cap.to_string()));
    option("--max-budget-usd", input.budget_micros.map(plain_usd));
    option("--allowedTools", Some(allowed_tools(input).join(",")).filter(|list| !list.is_empty()));
    if input.reviews {
        let more = tool.allowed_tools.iter().filter_map(|rule| rule.split('(').next());
        let tools: Vec<_> = ["Read", "Grep", "Glob"].into_iter().chain(more).collect();
        option("--tools", Some(tools.join(",")));
        option("--json-schema", Some(SCHEMA.split_whitespace().collect()));
        args.extend(words(["--permission-mode dontAsk --strict-mcp-config"]));
        // Otherwise an `@path` in the diff would pull that file into the prompt.
        variables.push(("CLAUDE_CODE_DISABLE_ATTACHMENTS", "1".into()));
    } else {
        args.extend(words(["--permission-mode acceptEdits"]));
        // Without the repository's settings, it reads a `CLAUDE.md` only from an added folder.
        variables.push(("CLAUDE_CODE_ADDITIONAL_DIRECTORIES_CLAUDE_MD", "1".into()));
    }
    let stream = ClaudeTranscript {
        price: tool.price,
        cap: tool.max_iterations(),
        ..ClaudeTranscript::default()
    };
    Ok(Launch { args, variables, transcript: Box::new(stream) })
}

/// What it may do unasked, beside editing. In a sandbox that is any command, unless the config
/// lists some: a test that the agent wrote could do as much. The project's checks are always allowed.
fn allowed_tools(LaunchInput { tool, reviews, checks, home, .. }: &LaunchInput) -> Vec<String> {
    let mut allowed = tool.allowed_tools.clone();
    if !reviews && home.is_some() && !allowed.iter().any(|rule| rule.starts_with("Bash")) {
        allowed.push("Bash".into());
    }
    allowed.extend(checks.iter().flat_map(|it| [format!("Bash({it})"), format!("Bash({it} *)")]));
    allowed
}

#[derive(Default)]
struct ClaudeTranscript {
    /// When the limit that it has run into ends.
    limit_ends: Option<SystemTime>,
    price: Option<Price>,
    cap: u32,
    tokens: TokenUsage,
    /// The id of the last message of the agent and of each subagent. Each block of a message
    /// repeats the message's usage, which must count only once.
    last_message_of: HashMap<Option<String>, Value>,
    run: Option<AgentRun>,
    /// The ids of the subagents and workflows that have not ended. A command that it leaves running,
    /// such as a server, is not waited for.
    subagents: HashSet<String>,
    since_result: SinceResult,
}

/// What has happened since the last result, from least to most.
#[derive(Clone, Copy, Default, PartialEq, PartialOrd)]
enum SinceResult {
    #[default]
    Nothing,
    /// Another turn is due, to take the subagent's report.
    SubagentEnded,
    /// The result does not cover this work.
    MoreWork,
}

impl Transcript for ClaudeTranscript {
    fn read(&mut self, line: &str, events: &EventSender) -> bool {
        let event: Value = serde_json::from_str(line).unwrap_or_default();
        match event["type"].as_str() {
            Some("assistant") => {
                self.since_result = SinceResult::MoreWork;
                self.read_message(&event, events);
            }
            Some("result") => {
                let mut run = self.read_result(&event, events);
                // A failure stands, even if a later turn that takes a subagent's report succeeds.
                let earlier = self.run.take().map(|run| run.end);
                if let Some(failure) = earlier.filter(|end| !matches!(end, AgentEnd::Finished(_))) {
                    run.end = failure;
                }
                (self.run, self.since_result) = (Some(run), SinceResult::Nothing);
            }
            Some("rate_limit_event") => {
                let limit = &event["rate_limit_info"];
                let ends = limit["resetsAt"].as_u64().filter(|_| limit["status"] == "rejected");
                self.limit_ends =
                    ends.and_then(|at| UNIX_EPOCH.checked_add(Duration::from_secs(at)));
            }
            Some("system") if event["subtype"] == "api_retry" => {
                events.log(format!("retrying after {} {}", event["error_status"], event["error"]));
            }
            Some("system") => self.follow_subagents(&event),
            Some(_) => {}
            None => events.log(line),
        }
        self.run.is_some() && self.subagents.is_empty() && self.since_result == SinceResult::Nothing
    }

    fn conclude(&mut self, _: &str) -> Option<AgentRun> {
        let run = self.run.take()?;
        match (self.since_result, &run.end) {
            (SinceResult::MoreWork, AgentEnd::Finished(_)) => None,
            (SinceResult::MoreWork, _) => Some(AgentRun { cost_is_known: false, ..run }),
            _ => Some(run),
        }
    }
}

impl ClaudeTranscript {
    fn follow_subagents(&mut self, event: &Value) {
        let Some(id) = event["task_id"].as_str() else { return };
        let status = event["status"].as_str().or(event["patch"]["status"].as_str());
        let since = match (event["subtype"].as_str(), status) {
            (Some("task_started"), _) if event["task_type"] != "local_bash" => {
                self.subagents.insert(id.into());
                return;
            }
            (_, Some("completed" | "failed")) => SinceResult::SubagentEnded,
            // It was cut off in the middle of its work.
            (_, Some("stopped" | "killed")) => SinceResult::MoreWork,
            _ => return,
        };
        if self.subagents.remove(id) && since > self.since_result {
            self.since_result = since;
        }
    }

    fn read_message(&mut self, event: &Value, events: &EventSender) {
        let (message, subagent) = (&event["message"], event["parent_tool_use_id"].as_str());
        let last = self.last_message_of.insert(subagent.map(Into::into), message["id"].clone());
        if last.as_ref() != Some(&message["id"]) && event["error"].is_null() {
            if subagent.is_none() {
                events.send(RunEvent::Iteration);
            }
            // Its count of output tokens is not final yet, so this is a lower bound.
            self.tokens = self.tokens.plus(tokens(&message["usage"]));
            events.cost(self.tokens.cost(self.price));
        }
        for block in message["content"].as_array().into_iter().flatten() {
            match (block["text"].as_str(), block["name"].as_str()) {
                (Some(text), _) => events.log(text),
                (_, Some(tool)) => events.log(format!("> {tool} {}", block["input"])),
                _ => {}
            }
        }
    }

    fn read_result(&self, result: &Value, events: &EventSender) -> AgentRun {
        let dollars = result["total_cost_usd"].as_f64().and_then(micros);
        let priced = tokens_of_run(result).and_then(|tokens| tokens.cost(self.price));
        let cost_is_known =
            events.cost(dollars.filter(|micros| *micros > 0).or(priced).or(dollars));
        for denial in result["permission_denials"].as_array().into_iter().flatten() {
            events.log(format!(
                "not in allowed_tools: {} {}",
                denial["tool_name"], denial["tool_input"]
            ));
        }
        let text = result["result"].as_str().unwrap_or_default();
        let reason = result["terminal_reason"].as_str().unwrap_or_default();
        let end = match result["subtype"].as_str() {
            Some("error_max_budget_usd") => AgentEnd::OverBudget,
            Some("error_max_turns") => out_of_iterations(self.cap),
            Some("success") if reason.starts_with("aborted_") || reason == "tool_deferred" => {
                AgentEnd::Failed(format!("the agent stopped early: {reason}"))
            }
            // A failure of the API also has the subtype "success".
            Some("success") if result["is_error"] != true => {
                let verdict = result.get("structured_output").filter(|value| !value.is_null());
                AgentEnd::Finished(verdict.map_or(text.into(), Value::to_string))
            }
            subtype => {
                let status = result["api_error_status"].as_u64().map(|n| format!("status {n}"));
                let errors =
                    result["errors"].as_array().into_iter().flatten().flat_map(Value::as_str);
                let parts =
                    [status.as_deref().or(subtype.filter(|word| *word != "success")), Some(text)]
                        .into_iter()
                        .flatten();
                let parts: Vec<_> = parts.chain(errors).filter(|part| !part.is_empty()).collect();
                let reason = shorten(parts.join(": "), 4096);
                // With extra usage, a run goes on past a limit, and may fail for another cause.
                match self.limit_ends.filter(|_| reason.contains("limit")) {
                    Some(ends) => {
                        let retry_after = ends.duration_since(SystemTime::now()).ok();
                        AgentEnd::Outage(ProviderOutage { reason, retry_after })
                    }
                    None => api_failure(reason),
                }
            }
        };
        AgentRun { end, cost_is_known }
    }
}

/// The tokens of the whole run. A result's `modelUsage` has them all, and its `usage` only those of
/// the last turn, without subagents.
fn tokens_of_run(result: &Value) -> Option<TokenUsage> {
    let of_model = |usage: &Value| {
        let count = |name| usage[name].as_u64().unwrap_or(0);
        TokenUsage {
            input: count("inputTokens").saturating_add(count("cacheCreationInputTokens")),
            cached_input: count("cacheReadInputTokens"),
            output: count("outputTokens"),
        }
    };
    let models = result["modelUsage"].as_object().into_iter().flat_map(|models| models.values());
    models.map(of_model).reduce(TokenUsage::plus).or(result.get("usage").map(tokens))
}

fn tokens(usage: &Value) -> TokenUsage {
    let count = |name| usage[name].as_u64().unwrap_or(0);
    TokenUsage {
        input: count("input_tokens").saturating_add(count("cache_creation_input_tokens")),
        cached_input: count("cache_read_input_tokens"),
        output: count("output_tokens"),
    }
}
