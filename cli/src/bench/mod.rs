//! `gateraft bench`: real replicas, the real worker loop and the public API, with steps that do nothing.

mod crew;
mod failover;
mod gauges;
mod idle_host;
mod load;
mod report;
mod times;

use std::future::pending;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use gateraft_proto::Client;
use tempfile::TempDir;
use tokio::time::timeout;

use self::crew::{Crew, PREFIX};
use self::gauges::Gauges;
use self::report::Report;
use crate::args::{BenchArgs, BenchCommand, LoadArgs};
use crate::process;
use crate::stage::{Stage, status_when};
use crate::terminal::Format;

/// A run fails when nothing has moved for this long.
const STALL: Duration = Duration::from_secs(60);
const INTERRUPTED: &str = "the benchmark was interrupted";

/// Each client that it makes has connections of its own.
type Connect<'a> = &'a dyn Fn() -> Result<Client>;

/// `endpoints` and `credentials` are those of the command line, and count only with `--existing`.
pub async fn run(
    args: BenchArgs,
    endpoints: &[String],
    credentials: Option<&Path>,
    format: Format,
) -> Result<()> {
    let interrupted = process::stop_signal()?;
    if args.load.existing {
        return on_existing(&args.load, endpoints, credentials, interrupted).await?.print(format);
    }
    tokio::select! {
        () = interrupted => bail!(INTERRUPTED),
        measured = on_own(args, format) => measured,
    }
}

async fn on_existing(
    args: &LoadArgs,
    endpoints: &[String],
    credentials: Option<&Path>,
    interrupted: impl Future<Output = ()>,
) -> Result<Report> {
    let connect = || crate::connect::as_user(endpoints, credentials);
    let status = connect()?.cluster_status().await?;
    ensure!(status.leader.is_some(), "the cluster has no leader; see `gateraft cluster status`");
    ensure!(
        status.workers.is_empty() && status.projects.iter().all(|name| name.starts_with(PREFIX)),
        "the cluster has workers or projects, and the benchmark's workers must not be given real \
         steps; use a cluster that is not in service"
    );
    load::run(args, Crew::new(&connect)?, None, interrupted).await
}

async fn on_own(args: BenchArgs, format: Format) -> Result<()> {
    let parent = args.dir.unwrap_or_else(std::env::temp_dir);
    let folder = TempDir::with_prefix_in("gateraft-bench-", &parent)
        .with_context(|| format!("cannot make a folder in {}", parent.display()))?;
    let mut stage = Stage::set_up(folder)?;
    let endpoints = stage.endpoints.clone();
    let connect = || crate::connect::anonymously(&endpoints, None);
    let measured = async {
        within_stall("elect a leader", status_when(&connect()?, |_| true)).await?;
        match args.command {
            Some(BenchCommand::Failover { signal, trials }) => {
                failover::run(&mut stage, &connect, signal, trials, format).await
            }
            None => {
                let gauges = Gauges::of(&mut stage)?;
                load::run(&args.load, Crew::new(&connect)?, Some(gauges), pending())
                    .await?
                    .print(format)
            }
        }
    };
    measured.await.map_err(|error| anyhow!("{error:#}; the replicas logged:\n{}", stage.logs()))
}

async fn within_stall<T>(what: &str, work: impl Future<Output = T>) -> Result<T> {
    timeout(STALL, work).await.map_err(|_| anyhow!("the cluster did not {what} in {STALL:?}"))
}
