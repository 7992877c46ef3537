//! aider. It exits with 0 whatever its model's API said, and a model's prose can imitate its
//! messages. So the transcript is its two log files, which are sent to one pipe.

mod prices;

use std::io;

use gateraft_proto::money::micros;
use gateraft_proto::v1::{AgentTool, Price};
use gateraft_sandbox::Lent;
use serde_json::Value;

use super::{AgentPreset, Launch, LaunchInput, Transcript, refuse_allowed_tools, words};
use crate::agents::clouds::Cloud;
use crate::agents::logins::Login;
use crate::agents::settings::Environment;
use crate::agents::{EventSender, RunEvent, TokenUsage, api_failure, reply};
use crate::process::environment::is_named;
use crate::{AgentEnd, AgentRun};

pub(super) const PRESET: AgentPreset = AgentPreset {
    name: "aider",
    validate: refuse_allowed_tools,
    script: r#"exec "$@" 3>&1 >&2"#,
    pass_env: &[
        "AIDER_*",
        "ANTHROPIC_*",
        "AZURE_API_*",
        "DEEPSEEK_API_KEY",
        "GEMINI_API_KEY",
        "GROQ_API_KEY",
        "OLLAMA_API_*",
        "OPENAI_*",
        "OPENROUTER_API_KEY",
        "XAI_API_KEY",
    ],
    login: Login {
        programs: &["aider"],
        variable: None,
        folder: "",
        files: &[
            (".aider.conf.yml", Lent::Whole),
            (".aider.model.metadata.json", Lent::Whole),
            (".aider.model.settings.yml", Lent::Whole),
            (".aider/oauth-keys.env", Lent::Whole),
            (".env", Lent::InPart(own_variables)),
        ],
        file_variables: &[],
    },
    clouds,
    scratch_paths: &[".aider.tags.cache.v3", ".aider.tags.cache.v4"],
    instruction_files: ".aider* .env",
    has_sandbox: false,
    launch,
};
const REPLY_BYTES: usize = 1024 * 1024;

/// The lines of a `.env` that set one of aider's variables. Other programs keep their keys there too.
fn own_variables(text: &str) -> String {
    let is_own = |line: &&str| {
        let name = line.trim_start().trim_start_matches("export ").split('=').next();
        name.is_some_and(|name| is_named(PRESET.pass_env, name.trim()))
    };
    text.lines().filter(is_own).flat_map(|line| [line, "\n"]).collect()
}

/// The models that the config, the worker or the account names. The repository's own settings do not
/// count, since a change could then ask for a cloud's credentials.
fn models(tool: &AgentTool, environment: &Environment) -> Vec<String> {
    let is_key = |key: &str| ["model", "weak-model", "editor-model"].contains(&key);
    let settings = environment.settings("HOME", "", ".aider.conf.yml");
    let in_settings = settings.lines().filter_map(|line| line.split_once(':'));
    let in_settings = in_settings.filter(|(key, _)| is_key(key));
    let in_variables = ["AIDER_MODEL", "AIDER_WEAK_MODEL", "AIDER_EDITOR_MODEL"];
    let args: Vec<_> = tool.args.iter().flat_map(|arg| arg.splitn(2, '=')).collect();
    let in_args = args.windows(2).filter(|pair| pair[0].strip_prefix("--").is_some_and(is_key));
    in_settings
        .filter_map(|(_, value)| value.split([' ', '"', '\'']).find(|word| !word.is_empty()))
        .chain(in_variables.into_iter().filter_map(|name| environment.get(name)))
        .chain(in_args.map(|pair| pair[1]))
        .chain(tool.model.as_deref())
        .map(Into::into)
        .collect()
}

/// The clouds that aider is set to use. The start of a model's name selects its cloud.
fn clouds(tool: &AgentTool, environment: &Environment) -> Vec<Cloud> {
    let cloud_of = |model: &str| match model.split_once('/').map(|(provider, _)| provider) {
        Some("bedrock" | "bedrock_converse" | "sagemaker") => Some(Cloud::Aws),
        Some("vertex_ai" | "vertex_ai_beta") => Some(Cloud::Google),
        Some("azure" | "azure_ai") => Some(Cloud::Azure),
        // Bedrock's own ids, such as `us.anthropic.claude-...`.
        None if model.contains("anthropic.") => Some(Cloud::Aws),
        _ => None,
    };
    models(tool, environment).iter().filter_map(|model| cloud_of(model)).collect()
}

fn launch(input: &LaunchInput) -> io::Result<Launch> {
    let mut args = words([
        "aider --yes-always --no-pretty --no-fancy-input --no-show-release-notes --no-check-update",
        "--no-analytics --no-show-model-warnings --no-auto-commits --no-dirty-commits \
         --no-gitignore",
        // With `--yes-always`, aider would do these as well.
        "--no-detect-urls --disable-playwright --no-suggest-shell-commands --no-auto-lint",
        "--input-history-file /dev/null --chat-history-file /dev/null",
        // When it streams, it only estimates its tokens.
        "--no-stream --analytics-log /dev/fd/3 --llm-history-file /dev/fd/3",
    ]);
    args.extend(["--message-file".into(), input.prompt_file.into()]);
    args.extend(input.tool.model.iter().flat_map(|model| ["--model".into(), model.into()]));
    if let Some(checks) = input.checks {
        // The variables below are for aider alone. pytest would draw lines as wide as `COLUMNS`.
        let command = format!("unset COLUMNS PIP_NO_INDEX; {checks} --tidy");
        args.extend(["--auto-test".into(), "--test-cmd".into(), command.into()]);
    }
    if input.reviews {
        args.extend(words(["--no-git --chat-mode ask"]));
    }
    let variables = [
        // A secret that is broken over two lines could not be masked.
        ("COLUMNS", "1000000"),
        ("BROWSER", "true"),
        ("PIP_NO_INDEX", "1"),
        ("LITELLM_LOCAL_MODEL_COST_MAP", "True"),
    ];
    let mut variables = Vec::from(variables.map(|(name, value)| (name, value.into())));
    // aider need not download its list of prices, unless a model has no `price` and is newer than
    // aider.
    let LaunchInput { tool, environment, scratch, .. } = input;
    if tool.price.is_some() || prices::are_shipped(&models(tool, environment), environment) {
        if let Some(home) = input.home {
            home.write(prices::LIST, prices::EMPTY_LIST.as_bytes())?;
        } else {
            let home = scratch.join("home");
            prices::make_home(&home, environment.path("HOME"))?;
            variables.push(("HOME", home.into()));
        }
    }
    let logs = AiderTranscript {
        price: input.tool.price,
        reviews: input.reviews,
        cost_is_known: true,
        ..AiderTranscript::default()
    };
    Ok(Launch { args, variables, transcript: Box::new(logs) })
}

#[derive(Default)]
struct AiderTranscript {
    reviews: bool,
    price: Option<Price>,
    cost_micros: u64,
    cost_is_known: bool,
    /// Whether the model answered its last request. `None` until there has been one.
    is_answered: Option<bool>,
    /// Whether the present lines are a new reply. Each request in the history repeats the earlier
    /// replies.
    is_in_reply: bool,
    reply: String,
    has_exited: bool,
}

impl Transcript for AiderTranscript {
    fn read(&mut self, line: &str, events: &EventSender) -> bool {
        if line.starts_with("LLM RESPONSE") || line.starts_with("TO LLM") {
            self.is_in_reply = line.starts_with("LLM");
            self.reply.clear();
        } else if let Some(text) = line.strip_prefix("ASSISTANT ") {
            if self.is_in_reply && self.reply.len() < REPLY_BYTES {
                self.reply.extend([text, "\n"]);
            }
        } else if let Ok(event) = serde_json::from_str::<Value>(line) {
            self.read_event(&event, events);
        }
        self.has_exited
    }

    fn conclude(&mut self, output: &str) -> Option<AgentRun> {
        let end = match self.is_answered.filter(|_| self.has_exited)? {
            true if self.reviews => AgentEnd::Finished(std::mem::take(&mut self.reply)),
            true => AgentEnd::Finished(reply::without_edits(&self.reply)),
            false => {
                let is_cause =
                    |line: &&str| line.starts_with("litellm.") || line.contains("token limit!");
                api_failure(output.lines().rfind(is_cause).unwrap_or("it gave no reply").into())
            }
        };
        Some(AgentRun { end, cost_is_known: self.cost_is_known })
    }
}

impl AiderTranscript {
    fn read_event(&mut self, event: &Value, events: &EventSender) {
        let details = &event["properties"];
        match event["event"].as_str() {
            Some("message_send_starting") => {
                self.is_answered = Some(false);
                events.send(RunEvent::Iteration);
            }
            Some("message_send") => {
                let count = |name| details[name].as_u64().unwrap_or(0);
                let (input, output) = (count("prompt_tokens"), count("completion_tokens"));
                // aider records a request that was too long as one without output.
                self.is_answered = Some(output > 0);
                // It gives 0 for a model whose price it does not know.
                let dollars = details["cost"].as_f64().and_then(micros).filter(|cost| *cost > 0);
                let cost =
                    dollars.or(TokenUsage { input, cached_input: 0, output }.cost(self.price));
                self.cost_is_known &= cost.is_some();
                self.cost_micros = self.cost_micros.saturating_add(cost.unwrap_or(0));
                events.cost(Some(self.cost_micros));
            }
            Some("exit") => self.has_exited = details["reason"] == "Completed --message-file",
            _ => {}
        }
    }
}
