//! `gateraft serve`.

use std::collections::BTreeSet;
use std::io::{self, IsTerminal};
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use gateraft_node::{
    Acceptor, Access, Environment, Member, accept_all, accept_local, read_first_tokens,
    stored_format,
};
use gateraft_proto::credentials::{Tls, identity};
use gateraft_proto::port::Port;
use gateraft_web::{AccountClient, Clients};

use crate::api::connect;
use crate::command_line::values::{
    DAY, address, duration_in, host, member, reachable_address, replica_name,
};
use crate::command_line::{DEFAULT_ADDRESS, Globals};
use crate::listener::Listener;
use crate::open_files::ConnectionLimits;
use crate::process::{Logging, start_logging, stop_signal};

const ENTRIES_BETWEEN_SNAPSHOTS: u64 = 5_000;

/// Run a replica
#[derive(clap::Args)]
#[command(after_help = "gateraft serve --name n1 --data-dir n1 --http 127.0.0.1:7430")]
pub struct Args {
    /// This replica's name, which stays with its data folder
    #[arg(long, value_parser = replica_name)]
    pub name: String,
    /// Where to keep the log and snapshots
    #[arg(long, value_name = "DIR")]
    pub data_dir: PathBuf,
    /// The address for clients, workers and other replicas
    #[arg(long, value_name = "HOST:PORT", default_value = DEFAULT_ADDRESS, value_parser = address)]
    pub listen: String,
    /// The address at which others reach this replica [default: as in --initial-cluster, or --listen]
    #[arg(long, value_name = "HOST:PORT", value_parser = reachable_address)]
    pub advertise: Option<String>,
    /// Every replica of a new cluster, this one included [default: a cluster of one]
    #[arg(long, value_name = "NAME=HOST:PORT,...", value_delimiter = ',', value_parser = member)]
    pub initial_cluster: Vec<Member>,
    /// Replicas of a running cluster to join, as a learner until it has caught up
    #[arg(long, value_name = "HOST:PORT,...", value_delimiter = ',', value_parser = address, conflicts_with = "initial_cluster")]
    pub join: Vec<String>,
    /// Where to serve the page, and /metrics, /healthz and /readyz, in plain HTTP
    #[arg(long, value_name = "HOST:PORT", value_parser = address)]
    pub http: Option<String>,
    /// A name under which other machines may open the page [default: only this machine may]
    #[arg(long, value_name = "HOST", requires = "http", value_delimiter = ',', value_parser = host)]
    pub http_host: Vec<String>,
    /// Ask for no token and allow any address, though whoever can connect, an agent too, can then run commands on every worker
    #[arg(long)]
    pub insecure: bool,
    #[command(flatten)]
    pub timers: Timers,
    #[command(flatten)]
    pub logging: Logging,
}

#[derive(clap::Parser)]
pub struct Timers {
    /// How long a worker may be silent before its steps go to another
    #[arg(long, value_name = "TIME", default_value = "30s")]
    #[arg(value_parser = duration_in(Duration::from_millis(500)..=DAY))]
    rescue_stale_after: Duration,
    /// How often the leader looks for silent workers
    #[arg(long, value_name = "TIME", default_value = "1s")]
    #[arg(value_parser = duration_in(Duration::from_millis(10)..=DAY))]
    rescue_interval: Duration,
    /// How long followers wait for the leader; a round trip must fit in a third of it
    #[arg(long, value_name = "TIME", default_value = "150ms")]
    #[arg(value_parser = duration_in(Duration::from_millis(50)..=Duration::from_secs(10)))]
    election_timeout: Duration,
}

pub async fn run(args: Args, globals: &Globals) -> Result<()> {
    let credentials = globals.credentials.clone();
    start_logging("info", &args.logging);
    let shutdown = stop_signal()?;
    let access = match credentials {
        Some(_) => Access::Tls,
        None if args.insecure => Access::Open,
        None if stored_format(&args.data_dir) == Some(1) => Access::LocalAfterUpgrade,
        None => Access::Local,
    };
    let is_local = matches!(access, Access::Local | Access::LocalAfterUpgrade);
    let listener = Listener::open("--listen", &args.listen, is_local).await?;
    let http = match &args.http {
        Some(address) => Some(Listener::open("--http", address, is_local).await?),
        None => None,
    };
    let limits = ConnectionLimits::alone();
    // On the main thread, the leader would need a system call to be woken for each command.
    let replica = tokio::spawn(async move {
        run_replica(args, access, credentials.as_deref(), listener, http, limits, shutdown).await
    });
    replica.await?
}

pub async fn run_replica(
    args: Args,
    access: Access,
    credentials: Option<&Path>,
    listener: Listener,
    http: Option<Listener>,
    limits: ConnectionLimits,
    shutdown: impl Future<Output = ()>,
) -> Result<()> {
    let bound = listener.address;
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
        access,
        first_tokens: credentials.map(read_first_tokens).transpose()?.unwrap_or_default(),
        election_timeout: args.timers.election_timeout,
        entries_between_snapshots: ENTRIES_BETWEEN_SNAPSHOTS,
        assigns_ahead: true,
        knows_format: gateraft_node::NEWEST_FORMAT,
        check_tools: gateraft_worker::catalog::check_tools,
        rescue_stale_after: args.timers.rescue_stale_after,
        rescue_interval: args.timers.rescue_interval,
    };
    let mut environment = Environment::open(&args.data_dir)?;
    environment.network = match credentials {
        Some(folder) => Arc::new(Tls::new(folder, Some(identity(folder)?))?),
        None => connect::account_network(),
    };
    let mut _page_token = None;
    if let Some(http) = http {
        match &http.token {
            // Others may read a log that is kept.
            Some(token) if !io::stderr().is_terminal() => {
                let token_file = token.file().display();
                tracing::info!(address = %http.address, %token_file, "serving the page");
            }
            _ => tracing::info!(address = http.page_address(), "serving the page"),
        }
        let (clients, hosts) = (page_clients(bound, &http, credentials)?, args.http_host);
        _page_token = http.token;
        environment.http = Some(Box::new(move |routes| {
            Box::pin(gateraft_web::serve(
                Port::new(http.socket, limits.http),
                clients,
                hosts,
                routes,
            ))
        }));
    }
    tracing::info!(name = args.name, address = %bound, ?access, "replica listening");
    let port = Port::new(listener.socket, limits.api);
    let served = match (acceptor, listener.token) {
        (Some(acceptor), _) => {
            gateraft_node::serve(config, environment, acceptor.secure(port), shutdown).await
        }
        (None, Some(token)) => {
            gateraft_node::serve(config, environment, accept_local(token, port), shutdown).await
        }
        (None, None) => gateraft_node::serve(config, environment, accept_all(port), shutdown).await,
    };
    served.with_context(|| format!("the replica in {} has stopped", args.data_dir.display()))
}

/// The clients through which the page at `http` calls this replica.
fn page_clients(
    mut bound: SocketAddr,
    http: &Listener,
    credentials: Option<&Path>,
) -> Result<Clients> {
    if bound.ip().is_unspecified() {
        bound.set_ip(if bound.is_ipv4() {
            Ipv4Addr::LOCALHOST.into()
        } else {
            Ipv6Addr::LOCALHOST.into()
        });
    }
    let endpoints = &[bound.to_string()];
    let account = http.token.as_ref().map(|token| {
        let client = connect::as_account(endpoints);
        client.map(|client| AccountClient::new(client, token.as_str(), http.address))
    });
    let anonymous = connect::anonymously(endpoints, credentials)?;
    Ok(Clients { anonymous, account: account.transpose()? })
}

fn initial_members(args: &Args, bound: SocketAddr) -> Result<Vec<Member>> {
    let Args { name, advertise, initial_cluster: members, .. } = args;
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
