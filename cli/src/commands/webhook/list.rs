//! `gateraft webhook list`.

use anyhow::Result;
use gateraft_proto::v1::{ListWebhooksRequest, Webhook};
use serde_json::json;

use crate::command_line::Globals;
use crate::output::terminal::print_list;

/// List the webhooks, what each is owed, and why it fails
#[derive(clap::Args)]
#[command(after_help = "gateraft webhook list")]
pub struct Args;

pub async fn run(_: Args, globals: &Globals) -> Result<()> {
    let (client, format) = (&globals.client()?, globals.format());
    let webhooks = client.list_webhooks(ListWebhooksRequest {}).await?.webhooks;
    let to_json = |w: Webhook| {
        json!({
            "name": w.name,
            "host": w.host,
            "format": w.format,
            "project": w.project,
            "pending": w.pending,
            "missed": w.missed,
            "problem": w.problem,
        })
    };
    let to_row = |w: Webhook| {
        let [project, problem] = [w.project, w.problem].map(|text| text.unwrap_or("-".into()));
        [w.name, w.host, w.format, project, w.pending.to_string(), w.missed.to_string(), problem]
    };
    let header = ["NAME", "HOST", "FORMAT", "PROJECT", "PENDING", "MISSED", "PROBLEM"];
    Ok(print_list(webhooks, format, to_json, header, to_row)?)
}
