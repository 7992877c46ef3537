//! `gateraft bench`: throughput and latency under load.

use std::future::pending;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, ensure};

use crate::bench::load_args::LoadArgs;
use crate::bench::process_stats::ProcessStats;
use crate::bench::report::LoadReport;
use crate::bench::workers::{PREFIX, WorkerPool};
use crate::bench::{load, on_new_cluster};
use crate::command_line::{Globals, subcommands};
use crate::process;

subcommands! {
    failover,
}

/// Measure three new replicas, with tasks whose steps do nothing
#[derive(clap::Args)]
#[command(args_conflicts_with_subcommands = true)]
#[command(after_help = "gateraft bench --tasks 10000")]
pub struct Args {
    #[command(flatten)]
    load: LoadArgs,
    /// Where the replicas keep their data for the run [default: the folder for temporary files]
    #[arg(long, value_name = "DIR", global = true)]
    dir: Option<PathBuf>,
    #[command(subcommand)]
    command: Option<Subcommand>,
}

pub async fn run(args: Args, globals: &Globals) -> Result<ExitCode> {
    ensure!(
        args.load.existing || !globals.names_endpoints,
        "this would measure three new replicas, and not those of --endpoints; \
         `gateraft bench --existing` measures a running cluster"
    );
    if let Some(command) = args.command {
        return command.run(globals).await;
    }
    let report = if args.load.existing {
        on_existing_cluster(&args.load, globals).await?
    } else {
        on_new_cluster(args.dir, async |cluster, connect| {
            let stats = ProcessStats::of(cluster)?;
            load::run(&args.load, WorkerPool::new(connect)?, Some(stats), pending()).await
        })
        .await?
    };
    report.print(globals.format())?;
    Ok(ExitCode::SUCCESS)
}

async fn on_existing_cluster(args: &LoadArgs, globals: &Globals) -> Result<LoadReport> {
    let interrupted = process::stop_signal()?;
    let connect = || globals.client();
    let status = connect()?.cluster_status().await?;
    ensure!(status.leader.is_some(), "the cluster has no leader; see `gateraft cluster status`");
    ensure!(
        status.workers.is_empty() && status.projects.iter().all(|name| name.starts_with(PREFIX)),
        "the cluster has workers or projects, and the benchmark's workers must not be given real \
         steps; use a cluster that is not in service"
    );
    load::run(args, WorkerPool::new(&connect)?, None, interrupted).await
}
