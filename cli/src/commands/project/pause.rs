//! `gateraft project pause`.

use anyhow::Result;

use crate::command_line::Globals;

/// Start none of a project's steps until it is resumed; those that run finish
#[derive(clap::Args)]
#[command(after_help = "gateraft project pause shop")]
pub struct Args {
    project: String,
}

pub async fn run(Args { project }: Args, globals: &Globals) -> Result<()> {
    super::set_paused(project, true, globals).await
}
