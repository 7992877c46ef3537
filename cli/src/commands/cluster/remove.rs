//! `gateraft cluster remove`.

use anyhow::Result;
use gateraft_proto::v1::RemoveMemberRequest;
use serde_json::json;

use crate::api::errors::explain;
use crate::command_line::Globals;

/// Take a replica out of the cluster for good
#[derive(clap::Args)]
#[command(after_help = "gateraft cluster remove n3")]
pub struct Args {
    name: String,
}

pub async fn run(Args { name }: Args, globals: &Globals) -> Result<()> {
    let (client, format) = (&globals.client()?, globals.format());
    let members = client.cluster_status().await?.members;
    let id = members.iter().find(|member| member.name == name).map(|member| member.id);
    let removed = client.remove_member(RemoveMemberRequest { name: name.clone(), id }).await;
    removed.map_err(|error| explain(error, "see `gateraft cluster status`"))?;
    let text =
        format!("{name} is removed; it stops if it runs, and its data folder is of no further use");
    Ok(format.print(&text, json!({"removed": name}))?)
}
