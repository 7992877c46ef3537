//! Codex, through `codex exec`. A whole run is one turn, and its output counts the tokens only at
//! the end. Until then they are read from its session file.

mod session;

use std::io;
use std::path::PathBuf;

use gateraft_proto::v1::{AgentTool, Price};
use gateraft_sandbox::Lent;
use serde_json::Value;

use self::session::SessionFile;
use super::{
    AgentPreset, Launch, LaunchInput, Transcript, refuse_allowed_tools, require_price, words,
};
use crate::agents::clouds::Cloud;
use crate::agents::logins::Login;
use crate::agents::settings::Environment;
use crate::agents::{EventSender, RunEvent, TokenUsage, api_failure};
use crate::{AgentEnd, AgentRun};

pub(super) const PRESET: AgentPreset = AgentPreset {
    name: "codex",
    validate: |tool| refuse_allowed_tools(tool).and_then(|()| require_price(tool)),
    script: SCRIPT,
    pass_env: &["CODEX_ACCESS_TOKEN", "CODEX_API_KEY", "CODEX_HOME", "OPENAI_*"],
    login: Login {
        programs: &["codex", "codex-acp"],
        variable: Some("CODEX_HOME"),
        folder: ".codex",
        files: &[
            ("auth.json", Lent::Renewable),
            ("config.toml", Lent::Whole),
            ("AGENTS.md", Lent::Whole),
        ],
        file_variables: &[],
    },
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
///
/// The first line of the output says where Codex keeps its sessions.
const SCRIPT: &str = r#"printf 'sessions: %s\n' "${CODEX_HOME:-$HOME/.codex}/sessions"
gateway=${OPENAI_BASE_URL:+--config=openai_base_url=$OPENAI_BASE_URL}
alone=--config=agents.enabled=false
codex ${gateway:+"$gateway"} $alone features list > /dev/null 2>&1 || alone=--config=features.multi_agent=false
exec codex exec ${gateway:+"$gateway"} $alone --add-dir "$GATERAFT_CACHE_DIR" "$@" - < "$GATERAFT_PROMPT_FILE""#;

/// The clouds that Codex is set to use. It has only Bedrock built in, and the last choice of a
/// provider counts.
fn clouds(tool: &AgentTool, environment: &Environment) -> Vec<Cloud> {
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
        "--json --color never -c approval_policy=never",
        "-c check_for_update_on_startup=false -c analytics.enabled=false",
        // It would fetch their catalogue from three hosts at each start.
        "-c features.plugins=false",
        // Without these two, the commands that it runs would see its key.
        "-c shell_environment_policy.ignore_default_excludes=false -c \
         features.shell_snapshot=false",
    ]);
    args.extend(input.tool.model.iter().flat_map(|model| ["--model".into(), model.into()]));
    // The sandbox is given as a setting, so that `--sandbox` in `args` can override it.
    args.extend(words([match (input.is_under_landlock, input.reviews) {
        (true, _) => "-c sandbox_mode=danger-full-access",
        (false, true) => "-c sandbox_mode=read-only",
        (false, false) => "-c sandbox_mode=workspace-write",
    }]));
    if input.reviews {
        args.extend(words(["-c web_search=disabled --skip-git-repo-check"]));
        args.extend(["--output-schema".into(), input.schema_file.into()]);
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
    let stream = CodexTranscript {
        price: input.tool.price,
        is_confined: input.home.is_some(),
        ..CodexTranscript::default()
    };
    Ok(Launch { args, variables, transcript: Box::new(stream) })
}

#[derive(Default)]
struct CodexTranscript {
    price: Option<Price>,
    is_confined: bool,
    /// The folder of the session files.
    sessions: Option<PathBuf>,
    session: Option<SessionFile>,
    reply: String,
    has_worked: bool,
    run: Option<AgentRun>,
}

impl Transcript for CodexTranscript {
    fn read(&mut self, line: &str, events: &EventSender) -> bool {
        if let Some(folder) = line.strip_prefix("sessions: ").filter(|_| self.sessions.is_none()) {
            self.sessions = Some(folder.into());
            return false;
        }
        // Each call of the model leads to a line, so no timer is needed.
        let so_far = self.session.as_mut().and_then(SessionFile::newer_usage);
        self.has_worked |= events.cost(so_far.and_then(|usage| cost(&usage, self.price)));
        let event: Value = serde_json::from_str(line).unwrap_or_default();
        match event["type"].as_str() {
            Some("thread.started") if self.session.is_none() => {
                let both = self.sessions.clone().zip(event["thread_id"].as_str());
                self.session = both.map(|(folder, id)| SessionFile::new(folder, id));
                self.session.iter_mut().for_each(|session| session.is_left = self.is_confined);
            }
            Some("item.completed") => self.read_item(&event["item"], events),
            Some("turn.completed") => {
                let cost_is_known = events.cost(cost(&event["usage"], self.price));
                let end = AgentEnd::Finished(std::mem::take(&mut self.reply));
                self.run = Some(AgentRun { end, cost_is_known });
            }
            Some("turn.failed") => {
                let end = api_failure(text(&event["error"]["message"]).into());
                let is_counted = self.session.as_ref().is_some_and(SessionFile::has_usage);
                let cost_is_known = !self.has_worked || is_counted && self.price.is_some();
                self.run = Some(AgentRun { end, cost_is_known });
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

/// What these tokens cost. Codex counts the cached ones as input too.
fn cost(usage: &Value, price: Option<Price>) -> Option<u64> {
    let count = |name| usage[name].as_u64();
    let cached_input = count("cached_input_tokens").unwrap_or(0);
    let input = count("input_tokens")?.saturating_sub(cached_input);
    TokenUsage { input, cached_input, output: count("output_tokens")? }.cost(price)
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}
