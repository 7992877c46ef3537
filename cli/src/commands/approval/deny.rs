//! `gateraft approval deny`.

use anyhow::Result;

use crate::command_line::Globals;

/// Refuse it; the agent goes on without
#[derive(clap::Args)]
#[command(after_help = "gateraft approval deny 17-1")]
pub struct Args {
    id: String,
}

pub async fn run(Args { id }: Args, globals: &Globals) -> Result<()> {
    super::answer(id, false, globals).await
}
