//! `gateraft token revoke`.

use anyhow::Result;
use gateraft_proto::v1::RevokeTokenRequest;
use serde_json::json;

use crate::api::errors::explain_repeatable;
use crate::command_line::Globals;

/// Make a token useless, at once
#[derive(clap::Args)]
#[command(after_help = "gateraft token revoke dashboard")]
pub struct Args {
    name: String,
}

pub async fn run(Args { name }: Args, globals: &Globals) -> Result<()> {
    let (client, format) = (&globals.client()?, globals.format());
    let request = RevokeTokenRequest { name: name.clone(), ..Default::default() };
    client.revoke_token(request).await.map_err(explain_repeatable)?;
    Ok(format.print(&format!("the token {name} is revoked"), json!({"name": name}))?)
}
