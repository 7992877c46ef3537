//! A reach as a Landlock ruleset.

use std::os::fd::OwnedFd;
use std::path::Path;

use anyhow::{Context, Result};
use landlock::{
    ABI, Access, AccessFs, BitFlags, PathBeneath, Ruleset, RulesetAttr, RulesetCreated,
    RulesetCreatedAttr, Scope,
};
use rustix::fs::{FileType, Mode, OFlags, fstat, open};

use super::{KNOWS_SIGNALS, KNOWS_SOCKET_PATHS};
use crate::Reach;
use crate::account::entries;

/// The devices that every command may use. `/dev/tty` is the command's own terminal, if it makes one.
const DEVICES: &str = "/dev/null /dev/zero /dev/full /dev/random /dev/urandom /dev/tty /dev/ptmx";
/// The sockets through which the C library looks up users and hosts.
pub(super) const NAME_SERVICES: [&str; 2] = ["/run/nscd/socket", "/var/lib/sss/pipes/nss"];

pub(super) fn ruleset(reach: &Reach, version: u32) -> Result<OwnedFd> {
    // A later version may add rights that no rule here gives.
    let abi = ABI::from(version.min(KNOWS_SOCKET_PATHS) as i32);
    let mut ruleset = Ruleset::default().handle_access(AccessFs::from_all(abi))?;
    if version >= KNOWS_SIGNALS {
        ruleset = ruleset.scope(Scope::Signal | Scope::AbstractUnixSocket)?;
    }
    let mut rules = Rules { ruleset: ruleset.create()?, abi };
    for path in reach.outermost_reads() {
        rules.allow_around_hidden(path, reach)?;
    }
    let write = AccessFs::from_all(abi) & !(AccessFs::MakeBlock | AccessFs::MakeChar);
    for path in &reach.write {
        rules.allow(path, write)?;
    }
    let use_file = AccessFs::ReadFile | AccessFs::WriteFile | AccessFs::Truncate;
    for device in DEVICES.split(' ') {
        rules.allow(Path::new(device), use_file | AccessFs::IoctlDev)?;
    }
    for socket in NAME_SERVICES {
        rules.allow(Path::new(socket), AccessFs::ResolveUnix.into())?;
    }
    // Semaphores are files here. Without the right to list them, others' names stay unknown.
    rules.allow(Path::new("/dev/shm"), use_file | AccessFs::MakeReg | AccessFs::RemoveFile)?;
    // Landlock itself closes the environment, memory and open files of other processes.
    rules.allow(Path::new("/proc"), AccessFs::ReadFile | AccessFs::ReadDir)?;
    for folder in ["/etc", "/sys"] {
        rules.allow(Path::new(folder), AccessFs::ReadDir.into())?;
    }
    Option::from(rules.ruleset).context("the kernel made no Landlock ruleset")
}

struct Rules {
    ruleset: RulesetCreated,
    abi: ABI,
}

impl Rules {
    /// Allows reading a path. Landlock has no rule that forbids, so a folder with something hidden
    /// below it is allowed entry by entry.
    fn allow_around_hidden(&mut self, path: &Path, reach: &Reach) -> Result<()> {
        if !reach.hidden.iter().any(|hidden| hidden != path && hidden.starts_with(path)) {
            return self.allow(path, AccessFs::from_read(self.abi));
        }
        let shown = entries(path).into_iter().filter(|entry| !reach.hidden.contains(entry));
        shown.into_iter().try_for_each(|entry| self.allow_around_hidden(&entry, reach))
    }

    /// Gives those of the rights that the kernel knows and that fit the file. A link gets none.
    fn allow(&mut self, path: &Path, rights: BitFlags<AccessFs>) -> Result<()> {
        let flags = OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC;
        let Ok(file) = open(path, flags, Mode::empty()) else { return Ok(()) };
        let rights = match FileType::from_raw_mode(fstat(&file)?.st_mode) {
            FileType::Symlink => BitFlags::EMPTY,
            FileType::Directory => rights & AccessFs::from_all(self.abi),
            _ => rights & AccessFs::from_file(self.abi),
        };
        if !rights.is_empty() {
            let added = (&mut self.ruleset).add_rule(PathBeneath::new(file, rights));
            added.with_context(|| format!("cannot allow {}", path.display()))?;
        }
        Ok(())
    }
}
