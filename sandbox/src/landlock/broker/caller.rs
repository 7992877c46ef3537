//! The thread whose call the broker serves: its memory, and the files that its arguments name.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use libc::seccomp_notif;
use rustix::fs::{Mode, OFlags, open, openat};
use rustix::io::Errno;
use rustix::process::{Pid, PidfdFlags, PidfdGetfdFlags, pidfd_getfd, pidfd_open};

use crate::landlock::kernel::Listener;

const PATH_BYTES: usize = libc::PATH_MAX as usize;
const NAME_ONLY: OFlags = OFlags::PATH.union(OFlags::CLOEXEC);

pub(super) struct Caller {
    /// Its folder in `/proc`.
    pub folder: PathBuf,
    memory: File,
}

/// A file that is held without being opened, so that no rename or link can put another in its place.
pub(super) struct HeldFile(pub OwnedFd);

impl Caller {
    pub fn of(call: &seccomp_notif, listener: &Listener) -> io::Result<Self> {
        let folder = PathBuf::from(format!("/proc/{}", call.pid));
        let memory = File::open(folder.join("mem"))?;
        listener.is_waiting(call.id).then_some(Self { folder, memory }).ok_or(Errno::SRCH.into())
    }

    pub fn bytes(&self, address: u64, length: usize) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; length];
        self.memory.read_exact_at(&mut bytes, address).map_err(|_| Errno::FAULT)?;
        Ok(bytes)
    }

    /// A C string. The read stops by itself where the caller's memory ends.
    pub fn text(&self, address: u64) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; PATH_BYTES];
        let count = self.memory.read_at(&mut bytes, address).map_err(|_| Errno::FAULT)?;
        let end = bytes[..count].iter().position(|byte| *byte == 0).ok_or(Errno::NAMETOOLONG)?;
        bytes.truncate(end);
        Ok(bytes)
    }

    /// The file behind one of the caller's descriptors, or its current folder for `AT_FDCWD`.
    pub fn file(&self, descriptor: i32) -> io::Result<HeldFile> {
        let link = match descriptor {
            libc::AT_FDCWD => self.folder.join("cwd"),
            _ => self.folder.join(format!("fd/{descriptor}")),
        };
        Ok(HeldFile(open(link, NAME_ONLY, Mode::empty()).map_err(|_| Errno::BADF)?))
    }

    /// The file that the caller would find at a path, starting from one of its descriptors.
    pub fn file_at(&self, start: i32, path: &[u8], follows: bool) -> io::Result<HeldFile> {
        let flags = if follows { NAME_ONLY } else { NAME_ONLY | OFlags::NOFOLLOW };
        let path = Path::new(OsStr::from_bytes(path));
        let own = [("/proc/self", ""), ("/proc/thread-self", ""), ("/dev/fd", "fd")];
        let own = own.iter().find_map(|(alias, folder)| {
            Some(self.folder.join(folder).join(path.strip_prefix(alias).ok()?))
        });
        Ok(HeldFile(match own.as_deref().unwrap_or(path) {
            path if path.is_absolute() => open(path, flags, Mode::empty())?,
            path => openat(self.file(start)?.0, path, flags, Mode::empty())?,
        }))
    }

    /// One of the caller's sockets.
    pub fn socket(&self, descriptor: i32) -> io::Result<OwnedFd> {
        let status = fs::read(self.folder.join("status"))?;
        let status = String::from_utf8_lossy(&status);
        let process = status.lines().find_map(|line| line.strip_prefix("Tgid:"));
        borrow_file(process.and_then(|id| id.trim().parse().ok()).ok_or(Errno::SRCH)?, descriptor)
    }
}

/// A copy of another process's descriptor.
pub(super) fn borrow_file(process: i32, descriptor: i32) -> io::Result<OwnedFd> {
    let process = pidfd_open(Pid::from_raw(process).ok_or(Errno::SRCH)?, PidfdFlags::empty())?;
    Ok(pidfd_getfd(process, descriptor, PidfdGetfdFlags::empty())?)
}

impl HeldFile {
    /// A path that leads to this very file.
    pub fn handle(&self) -> PathBuf {
        format!("/proc/self/fd/{}", self.0.as_raw_fd()).into()
    }

    /// Where the file is. For a pipe or the like, that is a name and no absolute path.
    pub fn real_path(&self) -> io::Result<PathBuf> {
        fs::read_link(self.handle())
    }
}
