//! `gateraft cluster`, and what its commands share.

use anyhow::Result;
use gateraft_proto::v1::SetClusterPausedRequest;
use serde_json::json;

use crate::api::errors::explain_repeatable;
use crate::command_line::{Globals, group};

group! {
    /// See, secure, change and back up the cluster
    status,
    credentials,
    remove,
    transfer_leader,
    backup,
    restore,
    recover,
    verify,
    pause,
    resume,
    set,
}

async fn set_paused(paused: bool, globals: &Globals) -> Result<()> {
    let (client, format) = (&globals.client()?, globals.format());
    let request = SetClusterPausedRequest { paused, ..Default::default() };
    let changed = client.set_cluster_paused(request).await.map_err(explain_repeatable)?.changed;
    let text = if paused {
        "the cluster is paused; steps that run will finish"
    } else {
        "the cluster runs"
    };
    Ok(format.print(text, json!({"paused": paused, "changed": changed}))?)
}
