//! `gateraft serve` and `gateraft worker`.

use std::collections::BTreeSet;
use std::io::{self, IsTerminal};
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use gateraft_node::{Acceptor, Member, Seams, read_first_tokens};
use gateraft_proto::credentials::{Tls, identity};
use gateraft_proto::{Client, Network, Patience, Tcp};
use gateraft_worker::{LocalHost, Machine, Sandbox};
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};
use tonic::transport::server::TcpIncoming;
use tracing_subscriber::EnvFilter;

use crate::args::{Logging, MachineArgs, ServeArgs, WorkerArgs};

const ENTRIES_BETWEEN_SNAPSHOTS: u64 = 5_000;
/// Long enough for an election.
const PAGE_PATIENCE: Duration = Duration::from_secs(5);
/// A worker has this label exactly if it confines its commands, so a project can insist on that.
const SANDBOX_LABEL: &str = "sandbox";

pub async fn serve(args: ServeArgs, credentials: Option<&Path>) -> Result<()> {
    start_logging("info", &args.logging);
    let shutdown = stop_signal()?;
    let may_be_public = args.insecure || credentials.is_some();
    let listener = listen("--listen", &args.listen, may_be_public).await?;
    let http = match &args.http {
        Some(address) => Some(listen("--http", address, may_be_public).await?),
        None => None,
    };
    run_replica(args, credentials, listener, http, shutdown).await
}

pub async fn work(
    args: WorkerArgs,
    machine: MachineArgs,
    logging: &Logging,
    client: &Client,
) -> Result<()> {
    start_logging("info", logging);
    run_worker(args, machine, client, stop_signal()?).await
}

pub async fn listen(flag: &str, address: &str, may_be_public: bool) -> Result<TcpListener> {
    let cannot = || format!("cannot listen on {address} ({flag} chooses the address)");
    let resolved: Vec<_> = tokio::net::lookup_host(address).await.with_context(cannot)?.collect();
    ensure!(
        may_be_public || resolved.iter().all(|address| address.ip().is_loopback()),
        "{address} is not a loopback address, and whoever can connect to a replica can run commands \
         on every worker; use `gateraft serve --credentials DIR` (see `gateraft cluster credentials`) \
         or, on a network that you trust, --insecure"
    );
    TcpListener::bind(&resolved[..]).await.with_context(cannot)
}

pub async fn run_replica(
    args: ServeArgs,
    credentials: Option<&Path>,
    listener: TcpListener,
    http: Option<TcpListener>,
    shutdown: impl Future<Output = ()>,
) -> Result<()> {
    let bound = listener.local_addr()?;
    let members = initial_members(&args, bound)?;
    let acceptor = credentials
        .map(Acceptor::new)
        .transpose()
        .context("a replica needs the folder `replica` of `gateraft cluster credentials`")?;
    let config = gateraft_node::Config {
        own: members
            .iter()
            .find(|member| member.name == args.name)
            .expect("it is among them")
            .clone(),
        initial_members: if args.join.is_empty() { members } else { Vec::new() },
        join: args.join,
        is_secured: credentials.is_some(),
        first_tokens: credentials.map(read_first_tokens).transpose()?.unwrap_or_default(),
        election_timeout: args.timers.election_timeout,
        entries_between_snapshots: ENTRIES_BETWEEN_SNAPSHOTS,
        assigns_ahead: true,
        rescue_stale_after: args.timers.rescue_stale_after,
        rescue_interval: args.timers.rescue_interval,
    };
    let mut seams = Seams::open(&args.data_dir)?;
    if let Some(folder) = credentials {
        seams.network = Arc::new(Tls::new(folder, Some(identity(folder)?))?);
    }
    if let Some(http) = http {
        tracing::info!(address = %http.local_addr()?, "serving the page");
        let page = gateraft_page::router(page_client(bound, credentials)?, args.http_host);
        seams.http = Some((http, page));
    }
    tracing::info!(name = args.name, address = %bound, tls = config.is_secured, "replica listening");
    let incoming = TcpIncoming::from(listener).with_nodelay(Some(true));
    let served = match acceptor {
        Some(acceptor) => {
            gateraft_node::serve(config, seams, acceptor.secure(incoming), shutdown).await
        }
        None => gateraft_node::serve(config, seams, incoming, shutdown).await,
    };
    served.with_context(|| format!("the replica in {} has stopped", args.data_dir.display()))
}

/// It has neither the replica's identity nor a token, so a visitor gets only what their own allows.
fn page_client(mut bound: SocketAddr, credentials: Option<&Path>) -> Result<Client> {
    if bound.ip().is_unspecified() {
        bound.set_ip(if bound.is_ipv4() {
            Ipv4Addr::LOCALHOST.into()
        } else {
            Ipv6Addr::LOCALHOST.into()
        });
    }
    let network: Arc<dyn Network> = match credentials {
        Some(folder) => Arc::new(Tls::new(folder, None)?),
        None => Arc::new(Tcp),
    };
    Ok(Client::new(network, &[bound.to_string()], rand::random(), Patience::For(PAGE_PATIENCE))?)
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

fn initial_members(args: &ServeArgs, bound: SocketAddr) -> Result<Vec<Member>> {
    let ServeArgs { name, advertise, initial_cluster: members, .. } = args;
    if members.is_empty() {
        ensure!(
            advertise.is_some() || !bound.ip().is_unspecified(),
            "nobody can connect to {bound}; give --advertise"
        );
        return Ok(vec![Member {
            name: name.clone(),
            address: advertise.clone().unwrap_or(bound.to_string()),
        }]);
    }
    let own = members.iter().find(|member| member.name == *name);
    let own =
        own.with_context(|| format!("--initial-cluster does not name this replica, {name}"))?;
    ensure!(
        advertise.as_ref().is_none_or(|address| *address == own.address),
        "--advertise differs from {name}={} in --initial-cluster",
        own.address
    );
    let (mut names, mut addresses) = (BTreeSet::new(), BTreeSet::new());
    for Member { name, address } in members {
        ensure!(names.insert(name), "--initial-cluster names {name} twice");
        ensure!(addresses.insert(address), "--initial-cluster gives {address} to two replicas");
    }
    Ok(members.clone())
}

/// `GATERAFT_LOG` takes a filter such as `debug` or `info,openraft=info`.
pub fn start_logging(level: &str, logging: &Logging) {
    // openraft logs an error for every heartbeat that a stopped replica misses.
    let default = || EnvFilter::new(format!("{level},openraft=off"));
    let log = tracing_subscriber::fmt()
        .with_env_filter(EnvFilter::try_from_env("GATERAFT_LOG").unwrap_or_else(|_| default()))
        .with_target(false)
        .with_writer(io::stderr)
        .log_internal_errors(false);
    match logging.log_format.as_deref() {
        Some("json") => log.json().flatten_event(true).with_span_list(false).init(),
        _ => log.with_ansi(io::stderr().is_terminal()).init(),
    }
}

/// Completes at SIGTERM or Ctrl-C.
pub fn stop_signal() -> io::Result<impl Future<Output = ()>> {
    let (mut terminate, mut interrupt) =
        (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    })
}
