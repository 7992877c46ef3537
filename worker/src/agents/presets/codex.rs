//! Codex, through `codex exec`. A whole run is one turn, and it counts its tokens only at the end.

use gateraft_proto::v1::Price;
use serde_json::Value;

use super::*;

pub(super) const PRESET: Preset = Preset {
    name: "codex",
    script: SCRIPT,
    pass_env: &["CODEX_ACCESS_TOKEN", "CODEX_API_KEY", "CODEX_HOME", "OPENAI_*"],
    clouds,
    litter: &[],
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

/// Bedrock is the one cloud that it has built in. The last choice of a provider counts.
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

fn launch(brief: &Brief) -> io::Result<Launch> {
    let mut args = words([
        "--json --ephemeral --color never -c approval_policy=never",
        "-c check_for_update_on_startup=false -c analytics.enabled=false",
        // It would fetch their catalogue from three hosts at each start.
        "-c features.plugins=false",
        // Without these two, the commands that it runs would see its key.
        "-c shell_environment_policy.ignore_default_excludes=false -c \
         features.shell_snapshot=false",
    ]);
    args.extend(brief.tool.model.iter().flat_map(|model| ["--model".into(), model.into()]));
    // As settings, so that `--sandbox` in `args` can take their place.
    if brief.reviews {
        args.extend(words([
            "-c sandbox_mode=read-only -c web_search=disabled --skip-git-repo-check",
        ]));
        args.extend(["--output-schema".into(), brief.schema_file.into()]);
    } else {
        args.extend(words(["-c sandbox_mode=workspace-write"]));
    }
    // Without the network, its sandbox lets no command listen on loopback either.
    if brief.asks_for_network {
        args.extend(words(["-c sandbox_workspace_write.network_access=true"]));
    }
    let mut variables = Vec::new();
    // `codex exec` passes over the name that most people keep their key under. That key belongs to
    // the gateway, if one is named, and aider's users name it in `OPENAI_API_BASE`.
    let get = |name| brief.environment.get(name);
    if let (None, Some(key)) = (get("CODEX_API_KEY"), get("OPENAI_API_KEY")) {
        variables.push(("CODEX_API_KEY", key.into()));
        let gateway = get("OPENAI_BASE_URL").or(get("OPENAI_API_BASE"));
        variables.extend(gateway.map(|address| ("OPENAI_BASE_URL", address.into())));
    }
    let stream = Stream { price: brief.tool.price, ..Stream::default() };
    Ok(Launch { args, variables, transcript: Box::new(stream) })
}

#[derive(Default)]
struct Stream {
    price: Option<Price>,
    reply: String,
    has_worked: bool,
    run: Option<AgentRun>,
}

impl Transcript for Stream {
    fn read(&mut self, line: &str, events: &Events) -> bool {
        let event: Value = serde_json::from_str(line).unwrap_or_default();
        match event["type"].as_str() {
            Some("item.completed") => self.read_item(&event["item"], events),
            Some("turn.completed") => {
                let count = |name| event["usage"][name].as_u64();
                let cached_input = count("cached_input_tokens").unwrap_or(0);
                let tokens =
                    count("input_tokens").zip(count("output_tokens")).map(|(all, output)| Tokens {
                        input: all.saturating_sub(cached_input),
                        cached_input,
                        output,
                    });
                let cost_is_known = events.cost(tokens.and_then(|tokens| tokens.cost(self.price)));
                let end = AgentEnd::Finished(std::mem::take(&mut self.reply));
                self.run = Some(AgentRun { end, cost_is_known });
            }
            Some("turn.failed") => {
                let end = api_failure(text(&event["error"]["message"]).into());
                self.run = Some(AgentRun { end, cost_is_known: !self.has_worked });
            }
            // It goes on after these.
            Some("error") => events.say(text(&event["message"])),
            Some(_) => {}
            None => events.say(line),
        }
        self.run.is_some()
    }

    fn conclude(&mut self, _: &str) -> Option<AgentRun> {
        self.run.take()
    }
}

impl Stream {
    fn read_item(&mut self, item: &Value, events: &Events) {
        self.has_worked |= item["type"] != "error";
        match text(&item["type"]) {
            "agent_message" => {
                self.reply = text(&item["text"]).into();
                events.say(&self.reply);
            }
            "error" => events.say(text(&item["message"])),
            "reasoning" | "todo_list" => {}
            "command_execution" => {
                events.say(format!(
                    "> {}\n{}",
                    text(&item["command"]),
                    text(&item["aggregated_output"])
                ));
                events.send(Event::Iteration);
            }
            _ => {
                events.say(format!("> {item}"));
                events.send(Event::Iteration);
            }
        }
    }
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}
