//! `gateraft project resume`.

use anyhow::Result;

use crate::command_line::{Globals, ProjectArg};

/// Let a paused project's steps start again
#[derive(clap::Args)]
#[command(after_help = "gateraft project resume shop")]
pub struct Args {
    #[command(flatten)]
    project: ProjectArg,
}

pub async fn run(Args { project }: Args, globals: &Globals) -> Result<()> {
    super::set_paused(project, false, globals).await
}
