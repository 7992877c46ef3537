//! Marking confined processes, so that a server on this machine can tell them from the account's own.
//!
//! The mark is a low hard limit on file locks. Linux has not enforced that limit since 2.4, every
//! child inherits it, and no confined process can raise it.

use std::io;
use std::net::SocketAddr;

use procfs::net::TcpNetEntry;
use procfs::process::{FDTarget, LimitValue, Process, all_processes};
use rustix::process::{Resource, Rlimit, geteuid, getrlimit, setrlimit};

use crate::Connector;

/// A limit from here up is no mark. Each sandbox inside another lowers the limit by one more.
const UNMARKED: u64 = 100;
/// How often a table of sockets is read. The kernel may skip a line while others come and go.
const READINGS: usize = 3;

/// Marks this process, and all that it will start.
pub fn mark_as_confined() -> io::Result<()> {
    let limit = Some(own_limit().saturating_sub(1));
    Ok(setrlimit(Resource::Locks, Rlimit { current: limit, maximum: limit })?)
}

/// Who has made this TCP connection on loopback. It reads much of `/proc`, so it may take a while.
pub fn connector(client: SocketAddr, server: SocketAddr) -> Connector {
    let Some(socket) = (0..READINGS).find_map(|_| socket_of(client, server)) else {
        return Connector::Stranger;
    };
    let processes = || all_processes().into_iter().flatten().flatten();
    let is_ours = socket.uid == geteuid().as_raw();
    match processes().find(|process| holds(process, socket.inode)) {
        Some(holder) if is_ours && is_marked(&holder) == Some(false) => Connector::Account,
        // A command can hide its socket, but not its supervisor.
        None if (is_ours || socket.uid == 0)
            && !processes().any(|process| is_marked(&process) == Some(true)) =>
        {
            Connector::Tunnel
        }
        _ => Connector::Stranger,
    }
}

/// The client's end of the connection, unless the client has closed it.
fn socket_of(client: SocketAddr, server: SocketAddr) -> Option<TcpNetEntry> {
    let plain = |address: SocketAddr| (address.ip().to_canonical(), address.port());
    let tables = [procfs::net::tcp, procfs::net::tcp6].into_iter();
    tables.filter_map(|read| read().ok()).flatten().find(|socket| {
        [socket.local_address, socket.remote_address].map(plain) == [client, server].map(plain)
            && socket.inode != 0
    })
}

fn holds(process: &Process, socket: u64) -> bool {
    let mut files = process.fd().into_iter().flatten().flatten();
    files.any(|file| matches!(file.target, FDTarget::Socket(inode) if inode == socket))
}

/// Whether the process is more confined than this one. `None` if it has ended.
fn is_marked(process: &Process) -> Option<bool> {
    let limit = process.limits().ok()?.max_file_locks.hard_limit;
    Some(matches!(limit, LimitValue::Value(limit) if limit < own_limit()))
}

fn own_limit() -> u64 {
    getrlimit(Resource::Locks).maximum.map_or(UNMARKED, |limit| limit.min(UNMARKED))
}
