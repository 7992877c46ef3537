//! `gateraft cluster resume`.

use anyhow::Result;

use crate::command_line::Globals;

/// Let steps start and webhooks be sent again
#[derive(clap::Args)]
#[command(after_help = "gateraft cluster resume")]
pub struct Args;

pub async fn run(_: Args, globals: &Globals) -> Result<()> {
    super::set_paused(false, globals).await
}
