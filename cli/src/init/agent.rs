//! The agent that `init` writes into the config.

use clap::ValueEnum;

/// A preset, whose name is also that of its program. Of several that are installed, the first is taken.
#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Agent {
    Claude,
    Codex,
    Aider,
    None,
}

impl Agent {
    /// The agents on the `PATH`. None of them is run.
    pub fn installed() -> Vec<Self> {
        let presets = Self::value_variants().iter().copied().filter(|agent| *agent != Self::None);
        presets.filter(|agent| which::which(agent.name()).is_ok()).collect()
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Claude => "claude",
            Self::Codex => "codex",
            Self::Aider => "aider",
            Self::None => "none",
        }
    }

    /// What the user must know or do before the agent's first task.
    pub fn advice(self) -> &'static str {
        match self {
            Self::Claude => {
                "The agent is Claude Code. It uses your login, or an ANTHROPIC_API_KEY that `gateraft dev` is started with."
            }
            Self::Codex => {
                "The agent is Codex. It uses your login, or an OPENAI_API_KEY that `gateraft dev` is started with.\nBudgets count by `price` under [agent], which is a guess: put your model's prices there."
            }
            Self::Aider => {
                "The agent is aider. Start `gateraft dev` with the API key of its model in the environment."
            }
            Self::None => {
                "No agent is set up. To have one write and correct changes, fill in [agent]."
            }
        }
    }

    /// Its table, or a comment that says how to write one.
    pub(super) fn table(self) -> String {
        let price = match self {
            Self::None => {
                return "# The agent edits the files in its current folder, as the file $GATERAFT_PROMPT_FILE asks.\n\
                    # Without one, you submit branches and make the corrections yourself.\n\
                    # [agent]\n# run = 'my-agent < \"$GATERAFT_PROMPT_FILE\"'\n"
                    .into();
            }
            Self::Codex => {
                "# Dollars for a million tokens. Codex reports no cost, so put your model's prices here.\n\
                 price = { input = 1.75, cached_input = 0.175, output = 14 }\n"
            }
            Self::Claude | Self::Aider => "",
        };
        format!(
            "[agent]\npreset = \"{}\"\n{price}# How many tasks are written at a time.\nparallel = 1\n",
            self.name()
        )
    }
}
