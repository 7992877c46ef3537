//! `gateraft token list`.

use anyhow::Result;
use gateraft_proto::v1::{AccessToken, ListTokensRequest};
use serde_json::json;

use crate::api::pages::all_pages;
use crate::command_line::Globals;
use crate::output::terminal::{self, print_list};

/// List the tokens' names and roles
#[derive(clap::Args)]
#[command(after_help = "gateraft token list")]
pub struct Args;

pub async fn run(_: Args, globals: &Globals) -> Result<()> {
    let (client, format) = (&globals.client()?, globals.format());
    let tokens = all_pages(async |page_token| {
        let page = client.list_tokens(ListTokensRequest { page_token }).await?;
        Ok((page.tokens, page.next_page_token))
    });
    let tokens = tokens.await?;
    let to_json = |t: AccessToken| {
        let created = terminal::time(t.created_unix_ms);
        json!({"name": t.name, "role": t.role, "created": created})
    };
    let to_row = |t: AccessToken| [t.name, t.role, terminal::time(t.created_unix_ms)];
    Ok(print_list(tokens, format, to_json, ["NAME", "ROLE", "CREATED"], to_row)?)
}
