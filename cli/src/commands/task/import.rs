//! `gateraft task import`.

use std::path::PathBuf;

use anyhow::Result;

use crate::api::backlog::import;
use crate::command_line::{Globals, ProjectArg};
use crate::dev::config_check;
use crate::files::backlog;
use crate::output::terminal::{self, Format};

/// Submit the new tasks of a backlog file, and update those that have not started
///
/// If one task is refused, nothing changes.
#[derive(clap::Args)]
#[command(allow_missing_positional = true)]
#[command(
    after_help = "gateraft task import shop backlog.toml\ngateraft task import backlog.toml --dry-run"
)]
pub struct Args {
    /// [default: the one that the file names, or else that of the gateraft.toml in this repository]
    project: Option<String>,
    /// TOML, with a [[task]] table for each task, or - for standard input
    file: PathBuf,
    /// Only say what would change
    #[arg(long)]
    dry_run: bool,
}

pub async fn run(Args { project, file, dry_run }: Args, globals: &Globals) -> Result<()> {
    let request = backlog::load(&file, project, || ProjectArg::default().name(globals))?;
    let (client, format) = (globals.client_for(Some(&request.project))?, globals.format());
    config_check::warn_unless_applied(&client, &request.project, globals).await;
    let outcome = import(&client, request, dry_run).await?;
    format.print(&outcome.to_text(), outcome.to_json())?;
    if format == Format::Text && !dry_run && outcome.answer.added > 0 {
        terminal::warn(&format!("follow them with `gateraft task wait {}`", outcome.project));
    }
    Ok(())
}
