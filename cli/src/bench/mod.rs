//! What `gateraft bench` measures with: real replicas, the real worker loop and the public API, with
//! steps that do nothing.

mod idle_host;
pub mod load;
pub mod load_args;
pub mod process_stats;
pub mod report;
pub mod times;
pub mod workers;

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use gateraft_proto::Client;
use tempfile::TempDir;
use tokio::time::timeout;

use crate::api::connect;
use crate::local_cluster::{LocalCluster, wait_for_status};
use crate::process;

/// How long a run may make no progress before it fails.
const STALL_LIMIT: Duration = Duration::from_secs(60);
const INTERRUPTED: &str = "the benchmark was interrupted";

/// Makes a client with connections of its own.
pub type Connect<'a> = &'a dyn Fn() -> Result<Client>;

/// Starts three replicas with their data under `dir`, and runs `measure` once they have a leader.
pub async fn on_new_cluster<T>(
    dir: Option<PathBuf>,
    measure: impl AsyncFnOnce(&mut LocalCluster, Connect<'_>) -> Result<T>,
) -> Result<T> {
    let interrupted = process::stop_signal()?;
    let parent = dir.unwrap_or_else(std::env::temp_dir);
    let folder = TempDir::with_prefix_in("gateraft-bench-", &parent)
        .with_context(|| format!("cannot make a folder in {}", parent.display()))?;
    let mut cluster = LocalCluster::start(folder)?;
    let endpoints = cluster.endpoints.clone();
    let connect = || connect::as_account(&endpoints);
    let measured = async {
        within_stall_limit("elect a leader", wait_for_status(&connect()?, |_| true)).await?;
        measure(&mut cluster, &connect).await
    };
    let measured = tokio::select! {
        () = interrupted => bail!(INTERRUPTED),
        measured = measured => measured,
    };
    measured.map_err(|error| anyhow!("{error:#}; the replicas logged:\n{}", cluster.logs()))
}

pub async fn within_stall_limit<T>(what: &str, work: impl Future<Output = T>) -> Result<T> {
    timeout(STALL_LIMIT, work)
        .await
        .map_err(|_| anyhow!("the cluster did not {what} in {STALL_LIMIT:?}"))
}
