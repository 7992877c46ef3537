//! The commands for running a cluster.

mod backup;
mod credentials;
mod members;
mod tokens;
mod webhooks;

use std::fs::{File, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use anyhow::{Context, Result};
use gateraft_proto::Client;
use gateraft_proto::v1::{ConfigureClusterRequest, SetClusterPausedRequest};
use serde_json::json;

pub use self::credentials::{OPERATOR, new_token};
pub use self::tokens::run as tokens;
pub use self::webhooks::run as webhooks;
use crate::args::ClusterCommand;
use crate::query;
use crate::terminal::Format;
use crate::write::explain_repeatable;

/// Some of these need no cluster, and so no credentials either.
pub async fn cluster(
    connect: impl Fn() -> Result<Client>,
    command: ClusterCommand,
    format: Format,
) -> Result<()> {
    match command {
        ClusterCommand::Status => query::cluster(&connect()?, format).await,
        ClusterCommand::Credentials { dir, worker, host, reset_operator } => {
            credentials::make(&dir, &worker, host, reset_operator, format)
        }
        ClusterCommand::Remove { name } => members::remove(&connect()?, name, format).await,
        ClusterCommand::TransferLeader { name } => {
            members::transfer_leader(&connect()?, name, format).await
        }
        ClusterCommand::Verify => members::verify(&connect()?, format).await,
        ClusterCommand::Backup { file } => backup::save(&connect()?, &file, format).await,
        ClusterCommand::Restore { file, new } => backup::restore(&file, new, format).await,
        ClusterCommand::Recover { surviving_dir, new } => {
            backup::recover(&surviving_dir, new, format).await
        }
        ClusterCommand::Pause => set_paused(&connect()?, true, format).await,
        ClusterCommand::Resume => set_paused(&connect()?, false, format).await,
        ClusterCommand::Set { retention, quota } => {
            let (retention_ms, quota_bytes) = (
                retention.map(crate::files::config::milliseconds),
                quota.map(|size| size.as_u64()),
            );
            let request =
                ConfigureClusterRequest { retention_ms, quota_bytes, ..Default::default() };
            connect()?.configure_cluster(request).await.map_err(explain_repeatable)?;
            Ok(format.print(
                "the settings are changed",
                json!({"retention_ms": retention_ms, "quota_bytes": quota_bytes}),
            )?)
        }
    }
}

async fn set_paused(client: &Client, paused: bool, format: Format) -> Result<()> {
    let request = SetClusterPausedRequest { paused, ..Default::default() };
    let changed = client.set_cluster_paused(request).await.map_err(explain_repeatable)?.changed;
    let text = if paused {
        "the cluster is paused; steps that run will finish"
    } else {
        "the cluster runs"
    };
    Ok(format.print(text, json!({"paused": paused, "changed": changed}))?)
}

/// Only its owner can read the file, and it appears whole or not at all.
fn write_privately(path: &Path, bytes: &[u8]) -> Result<()> {
    write_whole(path, bytes, 0o600)
}

/// The file appears whole or not at all, with `mode` less the umask.
fn write_whole(path: &Path, bytes: &[u8], mode: u32) -> Result<()> {
    let write = || -> io::Result<()> {
        let folder = std::path::absolute(path)?.with_file_name("");
        let mut draft = tempfile::Builder::new()
            .permissions(Permissions::from_mode(mode))
            .tempfile_in(&folder)?;
        draft.write_all(bytes)?;
        draft.as_file().sync_all()?;
        draft.persist(path)?;
        File::open(folder)?.sync_all()
    };
    write().with_context(|| format!("cannot write {}", path.display()))
}
