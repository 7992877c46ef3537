//! `gateraft project resume`.

use anyhow::Result;

use crate::command_line::Globals;

/// Let a paused project's steps start again
#[derive(clap::Args)]
#[command(after_help = "gateraft project resume shop")]
pub struct Args {
    project: String,
}

pub async fn run(Args { project }: Args, globals: &Globals) -> Result<()> {
    super::set_paused(project, false, globals).await
}
