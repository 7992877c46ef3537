//! Stands in for `mark.rs` on a system where no command is confined.

use std::io;
use std::net::SocketAddr;

use crate::Connector;

pub fn mark_as_confined() -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}

pub fn connector(_client: SocketAddr, _server: SocketAddr) -> Connector {
    Connector::Account
}
