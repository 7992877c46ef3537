//! `gateraft webhook remove`.

use anyhow::Result;
use gateraft_proto::v1::RemoveWebhookRequest;
use serde_json::json;

use crate::api::errors::explain_repeatable;
use crate::command_line::Globals;

/// Stop a webhook, and drop what it is owed
#[derive(clap::Args)]
#[command(after_help = "gateraft webhook remove tracker")]
pub struct Args {
    name: String,
}

pub async fn run(Args { name }: Args, globals: &Globals) -> Result<()> {
    let (client, format) = (&globals.client()?, globals.format());
    let request = RemoveWebhookRequest { name: name.clone(), ..Default::default() };
    client.remove_webhook(request).await.map_err(explain_repeatable)?;
    Ok(format.print(&format!("the webhook {name} is removed"), json!({"name": name}))?)
}
