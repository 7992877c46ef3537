//! Codex, through `codex exec`. A whole run is one turn, and it counts its tokens only at the end.

use std::io;

use gateraft_proto::v1::{AgentTool, Price};
use serde_json::Value;

use super::{AgentPreset, Launch, LaunchInput, Transcript, refuse_allowed_tools, words};
use crate::agents::clouds::Cloud;
use crate::agents::settings::Variables;
use crate::agents::{EventSender, RunEvent, TokenUsage, api_failure};
use crate::{AgentEnd, AgentRun};

pub(super) const PRESET: AgentPreset = AgentPreset {
    name: "codex",
    validate: refuse_allowed_tools,
    script: SCRIPT,
    pass_env: &["CODEX_ACCESS_TOKEN", "CODEX_API_KEY", "CODEX_HOME", "OPENAI_*"],
    clouds,
    scratch_paths: &[],
    instruction_files: "AGENTS.md AGENTS.override.md .agents .codex",
    has_sandbox: true,
    launch,
};

/// Codex does not read `OPENAI_BASE_URL`, so that becomes a setting. The shell fills it in, which
/// keeps the address out of the log.
///
/// Its subagents are turned off: it exits without waiting for them, and counts none of their tokens.
/// Older releases refuse that setting, so it is tried first.
const SCRIPT: &str = r#"gateway=${OPENAI_BASE_URL:+--config=openai_base_url=$OPENAI_BASE_URL}
alone=--config=agents.enabled=false
codex ${gateway:+"$gateway"} $alone features list > /dev/null 2>&1 || alone=--config=features.multi_agent=false
exec codex exec ${gateway:+"$gateway"} $alone --add-dir "$GATERAFT_CACHE_DIR" "$@" - < "$GATERAFT_PROMPT_FILE""#;

/// The clouds that Codex is set to use. It has only Bedrock built in, and the last choice of a
/// provider counts.
fn clouds(tool: &AgentTool, environment: &Variables) -> Vec<Cloud> {
    let settings = environment.settings("CODEX_HOME", ".codex", "config.toml");
    let outside_tables = settings.lines().take_while(|line| !line.trim_start().starts_with('['));
    let args = tool.args.iter().map(|arg| arg.trim_start_matches("--config="));
    let choices = outside_tables.chain(args).filter_map(|setting| setting.split_once('='));
    let chosen = choices.filter(|(key, _)| key.trim() == "model_provider").last();
    let is_bedrock = chosen.is_some_and(|(_, name)| {
        name.trim_start_matches([' ', '"', '\'']).starts_with("amazon-bedrock")
    });
    Vec::from_iter(is_bedrock.then_some(Cloud::Aws))
}

fn launch(input: &LaunchInput) -> io::Result<Launch> {
    let mut args = words([
        "--json --ephemeral --color never -c approval_policy=never",
        "-c check_for_update_on_startup=false -c analytics.enabled=false",
        // It would fetch their catalogue from three hosts at each start.
        "-c features.plugins=false",
        // Without these two, the commands that it runs would see its key.
        "-c shell_environment_policy.ignore_default_excludes=false -c \
         features.shell_snapshot=false",
    ]);
    args.extend(input.tool.model.iter().flat_map(|model| ["--model".into(), model.into()]));
    // The sandbox is given as a setting, so that `--sandbox` in `args` can override it.
    if input.reviews {
        args.extend(words([
            "-c sandbox_mode=read-only -c web_search=disabled --skip-git-repo-check",
        ]));
        args.extend(["--output-schema".into(), input.schema_file.into()]);
    } else {
        args.extend(words(["-c sandbox_mode=workspace-write"]));
    }
    // Without the network, its sandbox lets no command listen on loopback either.
    if input.asks_for_network {
        args.extend(words(["-c sandbox_workspace_write.network_access=true"]));
    }
    let mut variables = Vec::new();
    // `codex exec` does not read `OPENAI_API_KEY`, where most people keep their key. If a gateway
    // is named, the key belongs to that, and aider's users name it in `OPENAI_API_BASE`.
    let get = |name| input.environment.get(name);
    if let (None, Some(key)) = (get("CODEX_API_KEY"), get("OPENAI_API_KEY")) {
        variables.push(("CODEX_API_KEY", key.into()));
        let gateway = get("OPENAI_BASE_URL").or(get("OPENAI_API_BASE"));
        variables.extend(gateway.map(|address| ("OPENAI_BASE_URL", address.into())));
    }
    let stream = CodexTranscript { price: input.tool.price, ..CodexTranscript::default() };
    Ok(Launch { args, variables, transcript: Box::new(stream) })
}

#[derive(Default)]
struct CodexTranscript {
    price: Option<Price>,
    reply: String,
    has_worked: bool,
    run: Option<AgentRun>,
}

impl Transcript for CodexTranscript {
    fn read(&mut self, line: &str, events: &EventSender) -> bool {
        let event: Value = serde_json::from_str(line).unwrap_or_default();
        match event["type"].as_str() {
            Some("item.completed") => self.read_item(&event["item"], events),
            Some("turn.completed") => {
                let count = |name| event["usage"][name].as_u64();
                let cached_input = count("cached_input_tokens").unwrap_or(0);
                let tokens =
                    count("input_tokens").zip(count("output_tokens")).map(|(all, output)| {
                        TokenUsage { input: all.saturating_sub(cached_input), cached_input, output }
                    });
                let cost_is_known = events.cost(tokens.and_then(|tokens| tokens.cost(self.price)));
                let end = AgentEnd::Finished(std::mem::take(&mut self.reply));
                self.run = Some(AgentRun { end, cost_is_known });
            }
            Some("turn.failed") => {
                let end = api_failure(text(&event["error"]["message"]).into());
                self.run = Some(AgentRun { end, cost_is_known: !self.has_worked });
            }
            // Codex goes on after such an error.
            Some("error") => events.log(text(&event["message"])),
            Some(_) => {}
            None => events.log(line),
        }
        self.run.is_some()
    }

    fn conclude(&mut self, _: &str) -> Option<AgentRun> {
        self.run.take()
    }
}

impl CodexTranscript {
    fn read_item(&mut self, item: &Value, events: &EventSender) {
        self.has_worked |= item["type"] != "error";
        match text(&item["type"]) {
            "agent_message" => {
                self.reply = text(&item["text"]).into();
                events.log(&self.reply);
            }
            "error" => events.log(text(&item["message"])),
            "reasoning" | "todo_list" => {}
            "command_execution" => {
                events.log(format!(
                    "> {}\n{}",
                    text(&item["command"]),
                    text(&item["aggregated_output"])
                ));
                events.send(RunEvent::Iteration);
            }
            _ => {
                events.log(format!("> {item}"));
                events.send(RunEvent::Iteration);
            }
        }
    }
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}
