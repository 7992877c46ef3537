//! `gateraft worker`.

use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use gateraft_proto::Client;
use gateraft_worker::{HostSettings, LocalHost, Sandbox};

use crate::command_line::Globals;
use crate::command_line::subcommands;
use crate::process::{Logging, start_logging, stop_signal};

subcommands! {
    drain,
}

/// The label of a worker that runs its commands in a sandbox. No other worker may have it, so a
/// project can require a sandbox with it.
const SANDBOX_LABEL: &str = "sandbox";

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
    /// Confine commands to their worktree, without the network unless the project allows it
    #[arg(long, value_name = "KIND", value_parser = ["bubblewrap"])]
    sandbox: Option<String>,
    /// A path that confined commands may read, such as a toolchain's
    #[arg(long, value_name = "PATH", requires = "sandbox")]
    sandbox_read: Vec<PathBuf>,
    /// A path that confined commands may write
    #[arg(long, value_name = "PATH", requires = "sandbox")]
    sandbox_write: Vec<PathBuf>,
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
    run_worker(worker, machine, &client, stop_signal()?).await?;
    Ok(ExitCode::SUCCESS)
}

pub async fn run_worker(
    args: WorkerArgs,
    machine: MachineArgs,
    client: &Client,
    shutdown: impl Future<Output = ()>,
) -> Result<()> {
    let MachineArgs { slots, label: mut labels, pass_env, sandbox_read, sandbox_write, .. } =
        machine;
    ensure!(
        !labels.iter().any(|label| label.eq_ignore_ascii_case(SANDBOX_LABEL)),
        "the label {SANDBOX_LABEL} comes only with --sandbox"
    );
    let sandbox =
        machine.sandbox.map(|_| Sandbox::new(&sandbox_read, &sandbox_write)).transpose()?;
    labels.extend(sandbox.is_some().then(|| SANDBOX_LABEL.into()));
    let settings = HostSettings { name: args.name.clone(), pass_env, sandbox };
    let host = Arc::new(LocalHost::open(settings, &args.work_dir)?);
    let config = gateraft_worker::Config {
        name: args.name,
        slots,
        labels,
        capabilities: gateraft_worker::catalog::capabilities(),
        incarnation: rand::random(),
    };
    gateraft_worker::run(config, client.clone(), host, shutdown).await
}
