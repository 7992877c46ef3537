//! `gateraft webhook`.

use std::path::Path;

use anyhow::{Context, Result};
use base64::prelude::*;
use gateraft_proto::Client;
use gateraft_proto::v1::*;
use serde_json::json;

use crate::args::WebhookCommand;
use crate::files::read_text;
use crate::terminal::{Format, print_list};
use crate::write::explain_repeatable;

const SECRET_START: &str = "whsec_";

pub async fn run(client: &Client, command: WebhookCommand, output: Format) -> Result<()> {
    match command {
        WebhookCommand::Set { name, url, format, project, secret_file } => {
            let given = secret_file.as_deref().map(read_secret).transpose()?;
            let secret = given.clone().unwrap_or_else(|| rand::random::<[u8; 32]>().into());
            let shown = (given.is_none() && format.eq_ignore_ascii_case("json"))
                .then(|| [SECRET_START, &BASE64_STANDARD.encode(&secret)].concat());
            let request = SetWebhookRequest {
                name: name.clone(),
                url,
                secret: secret.into(),
                format,
                project,
                ..Default::default()
            };
            client.set_webhook(request).await.map_err(explain_repeatable)?;
            let signed = shown
                .as_ref()
                .map(|secret| format!(", and is signed with this new secret:\n{secret}"));
            let text = format!("the webhook {name} is set{}", signed.unwrap_or_default());
            Ok(output.print(&text, json!({"name": name, "secret": shown}))?)
        }
        WebhookCommand::Remove { name } => {
            let request = RemoveWebhookRequest { name: name.clone(), ..Default::default() };
            client.remove_webhook(request).await.map_err(explain_repeatable)?;
            Ok(output.print(&format!("the webhook {name} is removed"), json!({"name": name}))?)
        }
        WebhookCommand::List => {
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
                let [project, problem] =
                    [w.project, w.problem].map(|text| text.unwrap_or("-".into()));
                [
                    w.name,
                    w.host,
                    w.format,
                    project,
                    w.pending.to_string(),
                    w.missed.to_string(),
                    problem,
                ]
            };
            let header = ["NAME", "HOST", "FORMAT", "PROJECT", "PENDING", "MISSED", "PROBLEM"];
            Ok(print_list(webhooks, output, to_json, header, to_row)?)
        }
    }
}

fn read_secret(file: &Path) -> Result<Vec<u8>> {
    let secret =
        BASE64_STANDARD.decode(read_text(file)?.trim().trim_start_matches(SECRET_START)).ok();
    secret.with_context(|| format!("{} must hold {SECRET_START} and then base64", file.display()))
}
