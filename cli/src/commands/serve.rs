//! `gateraft serve`.

use std::collections::BTreeSet;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use gateraft_node::{Acceptor, Member, Seams, read_first_tokens};
use gateraft_proto::Client;
use gateraft_proto::credentials::{Tls, identity};
use tokio::net::TcpListener;
use tonic::transport::server::TcpIncoming;

use crate::args::ServeArgs;
use crate::connect;
use crate::process::{start_logging, stop_signal};

const ENTRIES_BETWEEN_SNAPSHOTS: u64 = 5_000;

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
    connect::anonymously(&[bound.to_string()], credentials)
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
