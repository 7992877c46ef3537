//! `gateraft project pause`.

use anyhow::Result;

use crate::command_line::{Globals, ProjectArg};

/// Start none of a project's steps until it is resumed; those that run finish
#[derive(clap::Args)]
#[command(after_help = "gateraft project pause shop")]
pub struct Args {
    #[command(flatten)]
    project: ProjectArg,
}

pub async fn run(Args { project }: Args, globals: &Globals) -> Result<()> {
    super::set_paused(project, true, globals).await
}
