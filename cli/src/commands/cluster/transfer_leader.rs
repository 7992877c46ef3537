//! `gateraft cluster transfer-leader`.

use anyhow::{Context, Result};
use gateraft_proto::v1::TransferLeaderRequest;
use serde_json::json;

use crate::api::errors::explain_repeatable;
use crate::command_line::Globals;

/// Have another replica lead
#[derive(clap::Args)]
#[command(after_help = "gateraft cluster transfer-leader n2")]
pub struct Args {
    /// [default: the follower that is furthest on]
    name: Option<String>,
}

pub async fn run(Args { name }: Args, globals: &Globals) -> Result<()> {
    let (client, format) = (&globals.client()?, globals.format());
    let to = match name {
        Some(name) => name,
        None => {
            let members = client.cluster_status().await?.members.into_iter();
            let able = members.filter(|member| member.role == "follower" && member.reachable);
            able.min_by_key(|member| member.lag).context("no follower can be reached")?.name
        }
    };
    client
        .transfer_leader(TransferLeaderRequest { to: to.clone() })
        .await
        .map_err(explain_repeatable)?;
    Ok(format.print(&format!("{to} leads"), json!({"leader": to}))?)
}
