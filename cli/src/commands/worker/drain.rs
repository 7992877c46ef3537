//! `gateraft worker drain`.

use anyhow::Result;
use gateraft_proto::Client;
use gateraft_proto::v1::DrainWorkerRequest;
use serde_json::json;

use super::explain_repeatable;
use crate::terminal::Format;

pub async fn drain(client: &Client, name: String, format: Format) -> Result<()> {
    let request = DrainWorkerRequest { name: name.clone(), ..Default::default() };
    let running = client.drain_worker(request).await.map_err(explain_repeatable)?.running;
    let text =
        format!("worker {name} takes no new step, and exits once it has none; it has {running}");
    Ok(format.print(&text, json!({"name": name, "running": running}))?)
}
