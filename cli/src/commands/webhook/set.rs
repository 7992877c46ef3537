//! `gateraft webhook set`.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use base64::prelude::*;
use gateraft_proto::v1::SetWebhookRequest;
use serde_json::json;

use crate::api::errors::explain_repeatable;
use crate::command_line::Globals;
use crate::files::read_text;

const SECRET_START: &str = "whsec_";

/// Send events to a URL from now on, or change a webhook and keep its place
#[derive(clap::Args)]
#[command(after_help = "gateraft webhook set tracker https://tracker.example.com/gateraft")]
pub struct Args {
    name: String,
    url: String,
    /// json for every event, or slack for a message when a person is needed
    #[arg(long, default_value = "json", value_parser = ["json", "slack"], ignore_case = true)]
    format: String,
    /// Send only this project's events
    #[arg(long)]
    project: Option<String>,
    /// A file with the secret (whsec_...) to sign with [default: a new one, which is printed]
    #[arg(long, value_name = "FILE")]
    secret_file: Option<PathBuf>,
}

pub async fn run(
    Args { name, url, format, project, secret_file }: Args,
    globals: &Globals,
) -> Result<()> {
    let client = &globals.client()?;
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
    let signed =
        shown.as_ref().map(|secret| format!(", and is signed with this new secret:\n{secret}"));
    let text = format!("the webhook {name} is set{}", signed.unwrap_or_default());
    Ok(globals.format().print(&text, json!({"name": name, "secret": shown}))?)
}

fn read_secret(file: &Path) -> Result<Vec<u8>> {
    let secret =
        BASE64_STANDARD.decode(read_text(file)?.trim().trim_start_matches(SECRET_START)).ok();
    secret.with_context(|| format!("{} must hold {SECRET_START} and then base64", file.display()))
}
