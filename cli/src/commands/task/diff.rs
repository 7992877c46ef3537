//! `gateraft task diff`. A worker makes the diff, and the leader relays it.

use std::io::{self, IsTerminal, Write};

use anyhow::Result;
use gateraft_proto::RetryFor;
use gateraft_proto::v1::ReadDiffRequest;
use serde_json::json;

use super::TaskArgs;
use crate::api::tasks::{DIFF_RETRY_TIME, ShownWork, get};
use crate::command_line::Globals;
use crate::output::task::describe_concerns;
use crate::output::terminal::{self, Format};

/// Print the change that the task makes to its base commit
///
/// If the agent has a draft that is newer than the task's commit, this prints the draft.
#[derive(clap::Args)]
#[command(after_help = "gateraft task diff shop vat")]
pub struct Args {
    #[command(flatten)]
    task: TaskArgs,
    /// Print the commit that went to the gates, even if there is a draft
    #[arg(long)]
    no_draft: bool,
}

pub async fn run(Args { task, no_draft }: Args, globals: &Globals) -> Result<()> {
    let ((client, name), format) = (task.open(globals)?, globals.format());
    let task = get(&client, &name, None).await?;
    if format == Format::Text && !task.concerns.is_empty() {
        terminal::warn(describe_concerns(&task).trim_end());
    }
    let ShownWork { commit, base_commit, is_draft } = ShownWork::of(&task, !no_draft)?;
    if is_draft && format == Format::Text {
        terminal::warn("this is the agent's draft, which no gate has judged");
    }
    let request =
        ReadDiffRequest { task: Some(name), commit: commit.clone(), ..Default::default() };
    let diff = client.retrying(RetryFor::Time(DIFF_RETRY_TIME)).diff(request, usize::MAX).await?;
    let text = String::from_utf8_lossy(&diff);
    Ok(match format {
        Format::Json => terminal::json(
            &json!({"commit": commit, "base_commit": base_commit, "draft": is_draft, "diff": text}),
        ),
        Format::Text if io::stdout().is_terminal() => terminal::print(&text),
        // A file or `git apply` needs the exact bytes.
        Format::Text => io::stdout().write_all(&diff),
    }?)
}
