//! `gateraft mcp`.

use anyhow::Result;
use rmcp::ServiceExt;

use crate::command_line::Globals;
use crate::mcp::Server;

/// Let your own assistant plan, submit and follow tasks, over the Model Context Protocol
///
/// It speaks the protocol on standard input and output. It has no way to merge, to apply a config, to
/// raise a budget, to accept a concern or to grant a permission.
#[derive(clap::Args)]
#[command(after_help = "gateraft mcp")]
pub struct Args {}

pub async fn run(_: Args, globals: &Globals) -> Result<()> {
    let session = Server::new(globals.clone()).serve(rmcp::transport::stdio()).await?;
    session.waiting().await?;
    Ok(())
}
