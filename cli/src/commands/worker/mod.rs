//! `gateraft worker`.

mod sandbox;

use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::{Context, Result};
use bytesize::ByteSize;
use gateraft_proto::Client;
use gateraft_worker::{HostSettings, LocalHost, Sandbox};

pub use self::sandbox::SandboxArgs;
use crate::command_line::{Globals, subcommands};
use crate::process::{Logging, start_logging, stop_signal};

pub const CACHE_SIZE: ByteSize = ByteSize::gib(20);

subcommands! {
    drain,
}

/// Run a worker, which runs agents and checks, or drain one
#[derive(clap::Args)]
#[command(args_conflicts_with_subcommands = true, subcommand_negates_reqs = true)]
#[command(after_help = "gateraft worker --name w1 --work-dir w1 --slots 4")]
pub struct Args {
    #[command(flatten)]
    worker: Option<WorkerArgs>,
    #[command(flatten)]
    machine: MachineArgs,
    #[command(flatten)]
    logging: Logging,
    #[command(subcommand)]
    command: Option<Subcommand>,
}

#[derive(clap::Args)]
pub struct WorkerArgs {
    /// A name that no other running worker has
    #[arg(long)]
    pub name: String,
    /// Where to keep clones, worktrees and logs
    #[arg(long, value_name = "DIR")]
    pub work_dir: PathBuf,
}

/// What a worker offers to steps.
#[derive(clap::Args)]
pub struct MachineArgs {
    /// How many steps to run at a time
    #[arg(long, default_value_t = 4)]
    slots: u32,
    /// Something that this machine has, which a project's `labels` can ask for
    #[arg(long, value_name = "NAME,...", value_delimiter = ',')]
    label: Vec<String>,
    /// A variable that every command gets, such as NPM_TOKEN; a name may end in *
    #[arg(long, value_name = "NAME,...", value_delimiter = ',')]
    pass_env: Vec<String>,
    /// The most disk space for builds of the base, which later steps start from
    #[arg(long, value_name = "SIZE", default_value_t = CACHE_SIZE)]
    cache_size: ByteSize,
    #[command(flatten)]
    pub sandbox: SandboxArgs,
}

pub async fn run(
    Args { worker, machine, logging, command }: Args,
    globals: &Globals,
) -> Result<ExitCode> {
    if let Some(command) = command {
        return command.run(globals).await;
    }
    let worker = worker.context("a worker needs --name and --work-dir")?;
    let client = globals.client()?;
    start_logging("info", &logging);
    let sandbox = machine.sandbox.open(globals.credentials.as_deref())?;
    run_worker(worker, machine, sandbox, &client, stop_signal()?).await?;
    Ok(ExitCode::SUCCESS)
}

pub async fn run_worker(
    args: WorkerArgs,
    machine: MachineArgs,
    sandbox: Option<Sandbox>,
    client: &Client,
    shutdown: impl Future<Output = ()>,
) -> Result<()> {
    let MachineArgs { slots, label, pass_env, cache_size, .. } = machine;
    let labels = sandbox::labels(label, sandbox.as_ref())?;
    let capabilities =
        [gateraft_worker::catalog::capabilities(), Sandbox::capabilities(sandbox.as_ref())]
            .concat();
    let settings = HostSettings {
        name: args.name.clone(),
        pass_env,
        sandbox,
        cache_bytes: cache_size.as_u64(),
    };
    let host = Arc::new(LocalHost::open(settings, &args.work_dir)?);
    let config = gateraft_worker::Config {
        name: args.name,
        slots,
        labels,
        capabilities,
        incarnation: rand::random(),
    };
    gateraft_worker::run(config, client.clone(), host, shutdown).await
}
