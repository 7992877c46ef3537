//! Changing a file's mode, owner, times, extended attributes or length, where the command may write.

use std::io;

use libc::{AT_FDCWD, c_long};
use rustix::fs::{self, AtFlags, Gid, Mode, OFlags, Timespec, Timestamps, Uid, XattrFlags};
use rustix::io::Errno;

use super::Outcome;
use super::caller::{Caller, HeldFile};
use crate::Reach;

/// The number of the call `fchmodat2`. libc lacks it on some architectures, though it is the same
/// on all.
const FCHMODAT2: c_long = 452;
/// The largest value of an extended attribute.
const VALUE_BYTES: u64 = 64 * 1024;

/// The calls that no version of Landlock judges.
pub(in crate::landlock) const CALLS: &[c_long] = &[
    libc::SYS_fchmod,
    libc::SYS_fchmodat,
    FCHMODAT2,
    libc::SYS_fchown,
    libc::SYS_fchownat,
    libc::SYS_utimensat,
    libc::SYS_setxattr,
    libc::SYS_lsetxattr,
    libc::SYS_fsetxattr,
    libc::SYS_removexattr,
    libc::SYS_lremovexattr,
    libc::SYS_fremovexattr,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_chmod,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_chown,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_lchown,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_utime,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_utimes,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_futimesat,
];

enum Change {
    Mode(u64),
    Owner(u64, u64),
    Times(Timestamps),
    /// An extended attribute's name, value and flags.
    Set(Vec<u8>, Vec<u8>, u64),
    Remove(Vec<u8>),
    Length(u64),
}

/// Carries out a call that changes a file's attributes, if the command may write that file.
pub(super) fn change(
    caller: &Caller,
    call: c_long,
    args: [u64; 6],
    reach: &Reach,
) -> io::Result<Outcome> {
    let (file, change) = read_call(caller, call, args)?;
    let path = file.real_path()?;
    let is_nameless = !path.is_absolute() || fs::fstat(&file.0)?.st_nlink == 0;
    if !is_nameless && !reach.can_write(&path) {
        return Err(Errno::ACCESS.into());
    }
    // An id of -1 leaves the owner or the group as it is.
    let id = |id: u64| Some(id as u32).filter(|id| *id != u32::MAX);
    match change {
        Change::Mode(mode) => fs::chmod(file.handle(), Mode::from_raw_mode(mode as u32)),
        Change::Owner(user, group) => {
            let (user, group) = (id(user).map(Uid::from_raw), id(group).map(Gid::from_raw));
            fs::chownat(&file.0, "", user, group, AtFlags::EMPTY_PATH)
        }
        Change::Times(times) => fs::utimensat(&file.0, "", &times, AtFlags::EMPTY_PATH),
        Change::Set(name, value, flags) => {
            fs::setxattr(file.handle(), name, &value, XattrFlags::from_bits_retain(flags as u32))
        }
        Change::Remove(name) => fs::removexattr(file.handle(), name),
        Change::Length(length) => {
            let flags = OFlags::WRONLY | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC;
            fs::open(file.handle(), flags, Mode::empty()).and_then(|it| fs::ftruncate(it, length))
        }
    }?;
    Ok(Outcome::Done)
}

/// The file that a call names, and what it asks for.
fn read_call(caller: &Caller, call: c_long, args: [u64; 6]) -> io::Result<(HeldFile, Change)> {
    let [a, b, c, d, e, _] = args;
    let at = |start: u64, path: u64, flags: u64| {
        let (path, flags) = (caller.text(path)?, flags as i32);
        match path.is_empty() && flags & libc::AT_EMPTY_PATH != 0 {
            true => caller.file(start as i32),
            false => caller.file_at(start as i32, &path, flags & libc::AT_SYMLINK_NOFOLLOW == 0),
        }
    };
    let by_path = || at(AT_FDCWD as u64, a, 0);
    let link_itself = || at(AT_FDCWD as u64, a, libc::AT_SYMLINK_NOFOLLOW as u64);
    let by_descriptor = || caller.file(a as i32);
    let at_or_descriptor = |flags| if b == 0 { by_descriptor() } else { at(a, b, flags) };
    let set = || match d {
        0..=VALUE_BYTES => Ok(Change::Set(caller.text(b)?, caller.bytes(c, d as usize)?, e)),
        _ => Err(io::Error::from(Errno::TOOBIG)),
    };
    let remove = || caller.text(b).map(Change::Remove);
    Ok(match call {
        libc::SYS_fchmod => (by_descriptor()?, Change::Mode(b)),
        libc::SYS_fchmodat => (at(a, b, 0)?, Change::Mode(c)),
        FCHMODAT2 => (at(a, b, d)?, Change::Mode(c)),
        libc::SYS_fchown => (by_descriptor()?, Change::Owner(b, c)),
        libc::SYS_fchownat => (at(a, b, e)?, Change::Owner(c, d)),
        libc::SYS_utimensat => (at_or_descriptor(d)?, times(caller, c, Some(1))?),
        libc::SYS_setxattr => (by_path()?, set()?),
        libc::SYS_lsetxattr => (link_itself()?, set()?),
        libc::SYS_fsetxattr => (by_descriptor()?, set()?),
        libc::SYS_removexattr => (by_path()?, remove()?),
        libc::SYS_lremovexattr => (link_itself()?, remove()?),
        libc::SYS_fremovexattr => (by_descriptor()?, remove()?),
        libc::SYS_truncate => (by_path()?, Change::Length(b)),
        #[cfg(target_arch = "x86_64")]
        libc::SYS_chmod => (by_path()?, Change::Mode(b)),
        #[cfg(target_arch = "x86_64")]
        libc::SYS_chown => (by_path()?, Change::Owner(b, c)),
        #[cfg(target_arch = "x86_64")]
        libc::SYS_lchown => (link_itself()?, Change::Owner(b, c)),
        #[cfg(target_arch = "x86_64")]
        libc::SYS_utime => (by_path()?, times(caller, b, None)?),
        #[cfg(target_arch = "x86_64")]
        libc::SYS_utimes => (by_path()?, times(caller, b, Some(1000))?),
        #[cfg(target_arch = "x86_64")]
        libc::SYS_futimesat => (at_or_descriptor(0)?, times(caller, c, Some(1000))?),
        _ => return Err(Errno::NOSYS.into()),
    })
}

/// Reads the two times at an address, or takes the present for a null one. `fraction` is the unit,
/// in nanoseconds, of the number that follows each time's seconds, if one does.
fn times(caller: &Caller, address: u64, fraction: Option<i64>) -> io::Result<Change> {
    let time = |index: u64| -> io::Result<Timespec> {
        let number = |index: u64| -> io::Result<i64> {
            let bytes = caller.bytes(address.wrapping_add(8 * index), 8)?;
            Ok(i64::from_ne_bytes(bytes.try_into().map_err(|_| Errno::FAULT)?))
        };
        let (tv_sec, tv_nsec) = match fraction {
            _ if address == 0 => (0, fs::UTIME_NOW),
            Some(unit) => (number(2 * index)?, number(2 * index + 1)?.saturating_mul(unit)),
            None => (number(index)?, 0),
        };
        Ok(Timespec { tv_sec, tv_nsec })
    };
    Ok(Change::Times(Timestamps { last_access: time(0)?, last_modification: time(1)? }))
}
