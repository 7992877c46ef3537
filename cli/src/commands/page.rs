//! `gateraft page`.

use anyhow::{Context, Result, ensure};
use serde_json::json;
use tokio::net::lookup_host;

use crate::api::tokens::local_tokens;
use crate::command_line::values::address;
use crate::command_line::{DEFAULT_PAGE_ADDRESS, Globals};
use crate::dev::running;

/// Print a new address that signs one browser in to the page on this machine
#[derive(clap::Args)]
#[command(after_help = "gateraft page")]
pub struct Args {
    /// Where the page is served [default: by this repository's `gateraft dev`, or else at 127.0.0.1:7430]
    #[arg(long, value_name = "HOST:PORT", value_parser = address)]
    http: Option<String>,
}

pub async fn run(Args { http }: Args, globals: &Globals) -> Result<()> {
    let devs = running::all();
    let of_dev = || devs.iter().find(|dev| dev.is_here()).map(|dev| dev.page.to_string());
    let page = http.or_else(of_dev).unwrap_or(DEFAULT_PAGE_ADDRESS.into());
    let is_dev_there = devs.iter().any(|dev| dev.address.to_string() == page);
    ensure!(
        !is_dev_there && !globals.endpoints.contains(&page),
        "{page} is the address for commands; give that of the page, such as {DEFAULT_PAGE_ADDRESS}"
    );
    let tokens = local_tokens()?;
    let mut resolved = lookup_host(&page).await.with_context(|| format!("cannot find {page}"))?;
    let signs_in = |at| Some(gateraft_web::sign_in_address(at, &tokens.find(at)?));
    let address = resolved.find_map(signs_in).with_context(|| {
        format!(
            "no page with a local token of yours is at {page}; run `gateraft dev`, or name the \
             page with --http. Any other page takes a token from `gateraft token create`"
        )
    })?;
    Ok(globals.format().print(&address, json!({ "address": address }))?)
}
