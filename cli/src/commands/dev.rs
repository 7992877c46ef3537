//! `gateraft dev`: one replica and one worker in one process, for the checkout that the user is in.

use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use clap::Parser;
use gateraft_proto::v1::ApplyProjectRequest;
use tokio_util::sync::CancellationToken;

use crate::args::{DEFAULT_ADDRESS, DevArgs, Logging, ServeArgs, Timers, WorkerArgs};
use crate::files::config;
use crate::{daemons, git, init, process, terminal};

const NAME: &str = "dev";
const PAGE_ADDRESS: &str = "127.0.0.1:7430";

pub async fn run(args: DevArgs) -> Result<()> {
    let top = git::checkout()?;
    let file = top.join(config::FILE_NAME);
    ensure!(file.exists(), "there is no {}; `gateraft init` writes one", file.display());
    let project = config::load(&file)?;
    let data_dir = args.data_dir.map_or_else(|| default_data_dir(&top), Ok)?;
    let listener = daemons::listen("--listen", &args.listen, false).await?;
    let address = listener.local_addr()?.to_string();
    let http = match daemons::listen("--http", args.http.as_deref().unwrap_or(PAGE_ADDRESS), false)
        .await
    {
        Err(_) if args.http.is_none() => daemons::listen("--http", "127.0.0.1:0", false).await?,
        bound => bound?,
    };
    let page = http.local_addr()?.to_string();
    let client = crate::connect::anonymously(std::slice::from_ref(&address), None)?;
    process::start_logging(
        "warn,gateraft_worker::attempts=info,gateraft_worker::step=info",
        &Logging::default(),
    );
    let shutdown = process::stop_signal()?;

    let serve = ServeArgs {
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
    // The replica outlasts the worker, which needs it to hand its steps back.
    let worker_ended = CancellationToken::new();
    let replica = daemons::run_replica(serve, None, listener, Some(http), worker_ended.cancelled());
    let worker = async {
        let name = project.name.clone();
        client
            .apply_project(ApplyProjectRequest {
                request_id: String::new(),
                project: Some(project),
            })
            .await?;
        terminal::line(&greeting(&name, &address, &page, &data_dir))?;
        let worker = WorkerArgs { name: NAME.into(), work_dir: data_dir.join("worker") };
        daemons::run_worker(worker, args.machine, &client, shutdown).await?;
        worker_ended.cancel();
        Ok(())
    };
    tokio::try_join!(replica, worker).map(drop)
}

/// Outside the checkout: tools in a worktree look for their settings in the folders above it.
fn default_data_dir(top: &Path) -> Result<PathBuf> {
    let home = dirs::data_local_dir().context("this user has no data folder; give --data-dir")?;
    let name = init::name_from(&top.file_name().unwrap_or_default().to_string_lossy(), "project");
    let place = xxhash_rust::xxh3::xxh3_64(top.as_os_str().as_bytes()) as u32;
    Ok(home.join("gateraft").join(format!("{name}-{place:08x}")))
}

fn greeting(project: &str, address: &str, page: &str, data_dir: &Path) -> String {
    let export = match address {
        DEFAULT_ADDRESS => String::new(),
        _ => format!("  export GATERAFT_ENDPOINTS={address}\n"),
    };
    format!(
        "Serving the project {project} on {address}, with its data in {}. Ctrl-C stops.\n\
         The page is at http://{page}\n\
         In another terminal:\n{export}  \
         gateraft task submit {project} --id first --title \"My change\" --branch BRANCH\n  \
         gateraft task wait {project} first --timeout 30m",
        data_dir.display()
    )
}
