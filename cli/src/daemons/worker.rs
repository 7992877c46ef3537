//! `gateraft worker`.

use std::sync::Arc;

use anyhow::{Result, ensure};
use gateraft_proto::Client;
use gateraft_worker::{LocalHost, Machine, Sandbox};

use crate::args::{Logging, MachineArgs, WorkerArgs};
use crate::process::{start_logging, stop_signal};

/// A worker has this label exactly if it confines its commands, so a project can insist on that.
const SANDBOX_LABEL: &str = "sandbox";

pub async fn work(
    args: WorkerArgs,
    machine: MachineArgs,
    logging: &Logging,
    client: &Client,
) -> Result<()> {
    start_logging("info", logging);
    run_worker(args, machine, client, stop_signal()?).await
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
    let machine = Machine { name: args.name.clone(), pass_env, sandbox };
    let host = Arc::new(LocalHost::open(machine, &args.work_dir)?);
    let config =
        gateraft_worker::Config { name: args.name, slots, labels, incarnation: rand::random() };
    gateraft_worker::run(config, client.clone(), host, shutdown).await
}
