//! `gateraft dev`: one replica and one worker in one process, for the checkout that the user is in.

use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use clap::Parser;
use gateraft_node::Access;
use gateraft_proto::private_folder::make_private;
use tokio_util::sync::CancellationToken;

use super::serve::{self, Timers, run_replica};
use super::worker::{MachineArgs, WorkerArgs, run_worker};
use crate::api::connect;
use crate::command_line::values::address;
use crate::command_line::{DEFAULT_ADDRESS, DEFAULT_PAGE_ADDRESS, Globals};
use crate::dev::config_watch::ConfigWatch;
use crate::dev::first_commands;
use crate::dev::running::{self, Record};
use crate::files::config;
use crate::git;
use crate::listener::Listener;
use crate::names::checkout_name;
use crate::open_files::ConnectionLimits;
use crate::output::terminal;
use crate::process::{self, Logging};

const NAME: &str = "dev";

/// Run one replica and one worker for the repository that you are in
///
/// It applies gateraft.toml, and each edit that you make to it. Another repository can have a `dev` of its own at the same time.
#[derive(clap::Args)]
#[command(after_help = "gateraft dev --slots 2")]
pub struct Args {
    /// Where to keep tasks, clones and logs [default: in your user's data folder]
    #[arg(long, value_name = "DIR")]
    data_dir: Option<PathBuf>,
    /// A loopback address to listen on [default: 127.0.0.1:7420, or any port if that is taken]
    #[arg(long, value_name = "HOST:PORT", value_parser = address)]
    listen: Option<String>,
    /// A loopback address for the page [default: 127.0.0.1:7430, or any port if that is taken]
    #[arg(long, value_name = "HOST:PORT", value_parser = address)]
    http: Option<String>,
    #[command(flatten)]
    machine: MachineArgs,
}

pub async fn run(args: Args, globals: &Globals) -> Result<()> {
    let top = git::checkout()?;
    let file = top.join(config::FILE_NAME);
    ensure!(file.exists(), "there is no {}; `gateraft init` writes one", file.display());
    if let Some(other) = running::all().iter().find(|dev| dev.checkout == top) {
        bail!(
            "`gateraft dev` runs for this repository already, on {}; see `gateraft project show`",
            other.address
        );
    }
    let (mut watch, project) = ConfigWatch::open(&top)?;
    let data_dir = args.data_dir.map_or_else(|| default_data_dir(&top), Ok)?;
    let private = [Some(data_dir.join("replica")), globals.credentials.clone()];
    let sandbox = args.machine.sandbox.open(private.iter().flatten().map(PathBuf::as_path))?;
    let listener = listen("--listen", args.listen.as_deref(), DEFAULT_ADDRESS).await?;
    let (socket, address) = (listener.address, listener.address.to_string());
    let http = listen("--http", args.http.as_deref(), DEFAULT_PAGE_ADDRESS).await?;
    let (page_socket, page) = (http.address, http.page_address());
    let client = connect::as_account(std::slice::from_ref(&address))?;
    make_private(&data_dir, &["replica", "worker"])
        .with_context(|| format!("data folder {}", data_dir.display()))?;
    process::start_logging("warn,gateraft_worker::attempt=info", &Logging::default());
    let shutdown = process::stop_signal()?;

    let serve = serve::Args {
        name: NAME.into(),
        data_dir: data_dir.join("replica"),
        listen: address.clone(),
        advertise: None,
        initial_cluster: Vec::new(),
        insecure: false,
        join: Vec::new(),
        http: None,
        http_host: Vec::new(),
        logging: Logging::default(),
        timers: Timers::parse_from([NAME]),
    };
    // The replica stops after the worker, which needs it to hand its steps back.
    let worker_ended = CancellationToken::new();
    let (limits, stop) = (ConnectionLimits::beside_a_worker(), worker_ended.cancelled());
    let replica = run_replica(serve, Access::Local, None, listener, Some(http), limits, stop);
    let worker = async {
        let has_agent = project.agent.is_some();
        let name = watch.apply_at_start(&client).await?;
        // Commands are told an address that the user has chosen.
        let record = args
            .listen
            .is_none()
            .then(|| Record::write(socket, page_socket, &top, &name))
            .transpose()?;
        let export = record.is_none() && address != DEFAULT_ADDRESS;
        terminal::line(&format!(
            "Serving the project {name} on {address}, with its data in {}. Ctrl-C stops.\n\
             The page is at {page}\nIn another terminal, in this repository:\n{}{}",
            data_dir.display(),
            if export { format!("  export GATERAFT_ENDPOINTS={address}\n") } else { String::new() },
            first_commands(has_agent)
        ))?;
        let worker = WorkerArgs { name: NAME.into(), work_dir: data_dir.join("worker") };
        tokio::select! {
            ended = run_worker(worker, args.machine, sandbox, &client, shutdown) => ended?,
            never = watch.run(&client, &name) => match never {},
        }
        worker_ended.cancel();
        Ok(())
    };
    tokio::try_join!(replica, worker).map(drop)
}

/// A data folder for this checkout. It lies outside the checkout, since tools in a worktree look
/// for their settings in the folders above it.
fn default_data_dir(top: &Path) -> Result<PathBuf> {
    let home = dirs::data_local_dir().context("this user has no data folder; give --data-dir")?;
    let name = checkout_name(top);
    let path_hash = xxhash_rust::xxh3::xxh3_64(top.as_os_str().as_bytes()) as u32;
    Ok(home.join("gateraft").join(format!("{name}-{path_hash:08x}")))
}

/// Listens on the given address, or else on the usual one, or else on any port.
async fn listen(flag: &str, given: Option<&str>, usual: &str) -> Result<Listener> {
    match Listener::open(flag, given.unwrap_or(usual), true).await {
        Err(_) if given.is_none() => Listener::open(flag, "127.0.0.1:0", true).await,
        bound => bound,
    }
}
