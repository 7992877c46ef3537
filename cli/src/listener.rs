//! The addresses that a replica listens on.

use std::io;
use std::net::SocketAddr;

use anyhow::{Context, Result, ensure};
use gateraft_proto::local::LocalToken;
use tokio::net::{TcpListener, TcpSocket};

use crate::api::tokens::local_tokens;

const BACKLOG: u32 = 1024;

/// A socket that listens, with its address.
pub struct Listener {
    /// The local token, unless the replica has `--credentials` or `--insecure`.
    pub token: Option<LocalToken>,
    pub address: SocketAddr,
    pub socket: TcpListener,
}

impl Listener {
    /// Listens on the address that `flag` gave. If it `is_local`, the address must be on loopback,
    /// and gets a local token.
    pub async fn open(flag: &str, address: &str, is_local: bool) -> Result<Self> {
        let cannot = || format!("cannot listen on {address} ({flag} chooses the address)");
        let resolved: Vec<_> =
            tokio::net::lookup_host(address).await.with_context(cannot)?.collect();
        ensure!(
            !is_local || resolved.iter().all(|address| address.ip().is_loopback()),
            "{address} is not a loopback address, and whoever can use a replica can run commands \
             on every worker; use `gateraft serve --credentials DIR` (see `gateraft cluster \
             credentials`) or, on a network that you trust, --insecure"
        );
        // Only an address that this machine lacks is passed over. If one is taken, clients that
        // resolve the same name would reach whoever has it.
        let is_lacking = |bound: &io::Result<_>| {
            bound.as_ref().is_err_and(|error| error.kind() != io::ErrorKind::AddrInUse)
        };
        let bound = resolved.into_iter().map(bind);
        let first_usable =
            bound.reduce(|first, next| if is_lacking(&first) { next } else { first });
        let socket = first_usable.with_context(cannot)?.with_context(cannot)?;
        let address = socket.local_addr()?;
        // The token comes first, so that no client connects and finds none.
        let create = || local_tokens()?.create(address).context("cannot make the local token");
        let token = is_local.then(create).transpose()?;
        Ok(Self { token, address, socket: socket.listen(BACKLOG).with_context(cannot)? })
    }

    /// The address of the page that is served here, which signs the visitor in if it can.
    pub fn page_address(&self) -> String {
        match &self.token {
            Some(token) => gateraft_web::sign_in_address(self.address, token.as_str()),
            None => format!("http://{}", self.address),
        }
    }
}

fn bind(address: SocketAddr) -> io::Result<TcpSocket> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    socket.set_reuseaddr(true)?;
    socket.bind(address)?;
    Ok(socket)
}
