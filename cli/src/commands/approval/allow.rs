//! `gateraft approval allow`.

use anyhow::Result;

use crate::command_line::Globals;

/// Let the agent do what it asks, this once
#[derive(clap::Args)]
#[command(after_help = "gateraft approval allow 17-1")]
pub struct Args {
    id: String,
}

pub async fn run(Args { id }: Args, globals: &Globals) -> Result<()> {
    super::answer(id, true, globals).await
}
