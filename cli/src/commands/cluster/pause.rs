//! `gateraft cluster pause`.

use anyhow::Result;

use crate::command_line::Globals;

/// Start no step and send no webhook until `resume`; steps that run finish
#[derive(clap::Args)]
#[command(after_help = "gateraft cluster pause")]
pub struct Args;

pub async fn run(_: Args, globals: &Globals) -> Result<()> {
    super::set_paused(true, globals).await
}
