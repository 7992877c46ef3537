//! The system calls for which no crate has a safe form. This is the project's only unsafe code.

use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command};

use libc::{c_long, seccomp_notif, sock_filter};
use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags, recvmsg, sendmsg,
};
use rustix::thread::{CapabilitySet, CapabilitySets, set_capabilities, set_no_new_privs};

pub(super) fn landlock_version() -> io::Result<u32> {
    const ASK_FOR_VERSION: c_long = 1;
    let none: c_long = 0;
    // SAFETY: with this flag the call reads no memory.
    let version =
        unsafe { libc::syscall(libc::SYS_landlock_create_ruleset, none, none, ASK_FOR_VERSION) };
    checked(version).map(|version| version as u32)
}

/// Takes all capabilities from this thread, and from those that it starts.
pub(super) fn drop_capabilities() -> io::Result<()> {
    let none = CapabilitySet::empty();
    let sets = CapabilitySets { effective: none, permitted: none, inheritable: none };
    Ok(set_capabilities(None, sets)?)
}

/// Starts the command under the ruleset and the filter, with no capability and no way to gain one.
pub(super) fn spawn_restricted(
    command: &mut Command,
    ruleset: OwnedFd,
    mut filter: Vec<sock_filter>,
    has_broker: bool,
) -> io::Result<(Child, Option<Listener>)> {
    // Once the broker has a call, only a fatal signal interrupts it, so none is carried out twice.
    let listen =
        libc::SECCOMP_FILTER_FLAG_NEW_LISTENER | libc::SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV;
    let flags = if has_broker { listen } else { 0 };
    let (ours, theirs) = UnixStream::pair()?;
    let restrict = move || {
        set_no_new_privs(true)?;
        drop_capabilities()?;
        let (ruleset, none) = (c_long::from(ruleset.as_raw_fd()), 0 as c_long);
        // SAFETY: the call reads no memory.
        checked(unsafe { libc::syscall(libc::SYS_landlock_restrict_self, ruleset, none) })?;
        // A file that the worker inherited from its own parent would be open to the command too.
        let (first, last) = (3 as c_long, c_long::from(u32::MAX));
        let on_exec = c_long::from(libc::CLOSE_RANGE_CLOEXEC);
        // SAFETY: the call reads no memory, and closes nothing before the exec.
        checked(unsafe { libc::syscall(libc::SYS_close_range, first, last, on_exec) })?;
        let program = libc::sock_fprog { len: filter.len() as u16, filter: filter.as_mut_ptr() };
        let mode = c_long::from(libc::SECCOMP_SET_MODE_FILTER);
        // SAFETY: `program` points to `len` instructions, which the kernel copies.
        let listener = checked(unsafe { libc::syscall(libc::SYS_seccomp, mode, flags, &program) })?;
        match has_broker {
            // SAFETY: with those flags the call returns a new descriptor, which nothing else owns.
            true => send_file(&theirs, unsafe { OwnedFd::from_raw_fd(listener as i32) }),
            false => Ok(()),
        }
    };
    // SAFETY: `restrict` only makes system calls. It allocates nothing, and takes no lock.
    let child = unsafe { command.pre_exec(restrict) }.spawn()?;
    let listener = has_broker.then(|| receive_file(&ours)).transpose()?;
    Ok((child, listener.map(Listener)))
}

fn send_file(socket: &UnixStream, file: OwnedFd) -> io::Result<()> {
    let (files, mut space) = ([file.as_fd()], [MaybeUninit::uninit(); 64]);
    let mut control = SendAncillaryBuffer::new(&mut space);
    control.push(SendAncillaryMessage::ScmRights(&files));
    sendmsg(socket, &[IoSlice::new(&[0])], &mut control, SendFlags::empty())?;
    Ok(())
}

fn receive_file(socket: &UnixStream) -> io::Result<OwnedFd> {
    let mut space = [MaybeUninit::uninit(); 64];
    let mut control = RecvAncillaryBuffer::new(&mut space);
    let flags = RecvFlags::CMSG_CLOEXEC | RecvFlags::DONTWAIT;
    recvmsg(socket, &mut [IoSliceMut::new(&mut [0])], &mut control, flags)?;
    let file = control.drain().find_map(|message| match message {
        RecvAncillaryMessage::ScmRights(mut files) => files.next(),
        _ => None,
    });
    file.ok_or_else(|| io::Error::other("the command sent no seccomp listener"))
}

/// Where the calls arrive that the filter hands to the broker.
pub(super) struct Listener(pub OwnedFd);

impl Listener {
    pub fn receive(&self) -> io::Result<seccomp_notif> {
        let data = libc::seccomp_data { nr: 0, arch: 0, instruction_pointer: 0, args: [0; 6] };
        let mut call = seccomp_notif { id: 0, pid: 0, flags: 0, data };
        // SAFETY: the request takes a `seccomp_notif`.
        unsafe { self.request(libc::SECCOMP_IOCTL_NOTIF_RECV, &mut call) }.map(|()| call)
    }

    /// Whether the caller still waits, so that its process id is not yet another's.
    pub fn is_waiting(&self, mut id: u64) -> bool {
        // SAFETY: the request takes a `u64`.
        unsafe { self.request(libc::SECCOMP_IOCTL_NOTIF_ID_VALID, &mut id) }.is_ok()
    }

    pub fn respond(&self, id: u64, errno: i32, flags: u32) -> io::Result<()> {
        let mut response = libc::seccomp_notif_resp { id, val: 0, error: -errno, flags };
        // SAFETY: the request takes a `seccomp_notif_resp`.
        unsafe { self.request(libc::SECCOMP_IOCTL_NOTIF_SEND, &mut response) }
    }

    /// Gives the caller a copy of the file, as the result of its call.
    pub fn respond_with_file(&self, id: u64, file: BorrowedFd, flags: u32) -> io::Result<()> {
        let mut response = libc::seccomp_notif_addfd {
            id,
            flags: libc::SECCOMP_ADDFD_FLAG_SEND as u32,
            srcfd: file.as_raw_fd() as u32,
            newfd: 0,
            newfd_flags: flags,
        };
        // SAFETY: the request takes a `seccomp_notif_addfd`.
        unsafe { self.request(libc::SECCOMP_IOCTL_NOTIF_ADDFD, &mut response) }
    }

    /// # Safety
    ///
    /// `T` must be the type that the request takes.
    unsafe fn request<T>(&self, request: libc::Ioctl, argument: &mut T) -> io::Result<()> {
        // SAFETY: the kernel touches only the one `T`.
        let result = unsafe { libc::ioctl(self.0.as_raw_fd(), request, &raw mut *argument) };
        checked(result.into()).map(drop)
    }
}

/// Connects to an address of any family, given as the bytes of its `sockaddr`.
pub(super) fn connect(socket: BorrowedFd, address: &[u8]) -> io::Result<()> {
    let (start, length) = (address.as_ptr().cast(), address.len() as libc::socklen_t);
    // SAFETY: the kernel copies `length` bytes, and needs no alignment.
    checked(unsafe { libc::connect(socket.as_raw_fd(), start, length) }.into()).map(drop)
}

fn checked(result: c_long) -> io::Result<c_long> {
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(result) }
}
