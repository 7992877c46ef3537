//! Connecting a command's sockets, on a kernel whose Landlock does not know Unix sockets.
//!
//! The filter cannot see an address, so every `connect` comes here, whatever its family.

use std::collections::BTreeSet;
use std::io;
use std::os::fd::AsFd;
use std::path::Path;
use std::sync::{Mutex, MutexGuard};

use rustix::io::Errno;
use rustix::net::{self, SocketAddrUnix};

use super::Outcome;
use super::caller::Caller;
use crate::Reach;
use crate::landlock::kernel;
use crate::landlock::rules::NAME_SERVICES;

/// The size of the largest `sockaddr`.
const ADDRESS_BYTES: u32 = 128;
/// How many abstract names are remembered for one command.
const NAME_LIMIT: usize = 100_000;

/// The abstract names that the command's own sockets have been given.
#[derive(Default)]
pub(super) struct OwnNames(Mutex<BTreeSet<Vec<u8>>>);

enum Address<'a> {
    Path(&'a [u8]),
    Abstract(&'a [u8]),
    OtherFamily,
}

pub(super) fn connect(
    caller: &Caller,
    args: [u64; 6],
    reach: &Reach,
    own: &OwnNames,
) -> io::Result<Outcome> {
    let (socket, bytes) = (caller.socket(args[0] as i32)?, read_address(caller, args)?);
    match Address::of(&bytes) {
        Address::Path(path) => {
            let file = caller.file_at(libc::AT_FDCWD, path, true)?;
            let path = file.real_path()?;
            if !reach.can_write(&path) && !NAME_SERVICES.map(Path::new).contains(&&*path) {
                return Err(Errno::ACCESS.into());
            }
            net::connect(socket, &SocketAddrUnix::new(file.handle())?)?;
        }
        Address::Abstract(name) if !own.names().contains(name) => return Err(Errno::PERM.into()),
        Address::Abstract(_) | Address::OtherFamily => kernel::connect(socket.as_fd(), &bytes)?,
    }
    Ok(Outcome::Done)
}

/// Binds a socket to an abstract name, and remembers the name as the command's own.
pub(super) fn bind(caller: &Caller, args: [u64; 6], own: &OwnNames) -> io::Result<Outcome> {
    let bytes = read_address(caller, args)?;
    let Address::Abstract(name) = Address::of(&bytes) else { return Ok(Outcome::LeftToKernel) };
    if own.names().len() >= NAME_LIMIT {
        return Err(Errno::NOMEM.into());
    }
    net::bind(caller.socket(args[0] as i32)?, &SocketAddrUnix::new_abstract_name(name)?)?;
    own.names().insert(name.into());
    Ok(Outcome::Done)
}

fn read_address(caller: &Caller, [_, address, length, ..]: [u64; 6]) -> io::Result<Vec<u8>> {
    match length as u32 {
        length @ 0..=ADDRESS_BYTES => caller.bytes(address, length as usize),
        _ => Err(Errno::INVAL.into()),
    }
}

impl<'a> Address<'a> {
    fn of(bytes: &'a [u8]) -> Self {
        match bytes.strip_prefix(&(libc::AF_UNIX as u16).to_ne_bytes()) {
            Some([0, name @ ..]) => Self::Abstract(name),
            Some(path) => Self::Path(path.split(|byte| *byte == 0).next().unwrap_or_default()),
            None => Self::OtherFamily,
        }
    }
}

impl OwnNames {
    fn names(&self) -> MutexGuard<'_, BTreeSet<Vec<u8>>> {
        self.0.lock().expect("no holder of the names panics")
    }
}
