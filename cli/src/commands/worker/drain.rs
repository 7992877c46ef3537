//! `gateraft worker drain`.

use anyhow::Result;
use gateraft_proto::v1::DrainWorkerRequest;
use serde_json::json;

use crate::api::errors::explain_repeatable;
use crate::command_line::Globals;

/// Give a worker no new step, and have it exit when those that it runs have finished
#[derive(clap::Args)]
#[command(after_help = "gateraft worker drain w1")]
pub struct Args {
    name: String,
}

pub async fn run(Args { name }: Args, globals: &Globals) -> Result<()> {
    let (client, format) = (&globals.client()?, globals.format());
    let request = DrainWorkerRequest { name: name.clone(), ..Default::default() };
    let running = client.drain_worker(request).await.map_err(explain_repeatable)?.running;
    let text =
        format!("worker {name} takes no new step, and exits once it has none; it has {running}");
    Ok(format.print(&text, json!({"name": name, "running": running}))?)
}
