//! `gateraft schema`.

use anyhow::Result;

use crate::command_line::Globals;
use crate::files::config;
use crate::output::terminal;

/// Print the JSON Schema of gateraft.toml, for an editor
#[derive(clap::Args)]
#[command(after_help = "gateraft schema")]
pub struct Args;

pub async fn run(_: Args, _: &Globals) -> Result<()> {
    Ok(terminal::json(&config::schema())?)
}
