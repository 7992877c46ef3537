//! `gateraft cluster set`.

use std::time::Duration;

use anyhow::Result;
use bytesize::ByteSize;
use clap::ArgGroup;
use gateraft_proto::v1::ConfigureClusterRequest;
use serde_json::json;

use crate::api::errors::explain_repeatable;
use crate::command_line::Globals;
use crate::files::config::milliseconds;

/// Change how long things are kept, and how large the state may grow
#[derive(clap::Args)]
#[command(group(ArgGroup::new("setting").required(true).multiple(true)))]
#[command(after_help = "gateraft cluster set --retention 30d")]
pub struct Args {
    /// How long finished tasks and events are kept, such as 90d
    #[arg(long, value_name = "TIME", group = "setting", value_parser = humantime::parse_duration)]
    retention: Option<Duration>,
    /// The size of all tasks at which new ones are refused, such as 1GiB
    #[arg(long, value_name = "SIZE", group = "setting")]
    quota: Option<ByteSize>,
}

pub async fn run(Args { retention, quota }: Args, globals: &Globals) -> Result<()> {
    let (client, format) = (&globals.client()?, globals.format());
    let (retention_ms, quota_bytes) =
        (retention.map(milliseconds), quota.map(|size| size.as_u64()));
    let request = ConfigureClusterRequest { retention_ms, quota_bytes, ..Default::default() };
    client.configure_cluster(request).await.map_err(explain_repeatable)?;
    Ok(format.print(
        "the settings are changed",
        json!({"retention_ms": retention_ms, "quota_bytes": quota_bytes}),
    )?)
}
