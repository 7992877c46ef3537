//! Opening the other end of a terminal that the command has made.
//!
//! Those ends are in `/dev/pts`, beside the terminals of the account's own shells. So Landlock keeps
//! that folder closed.

use std::fs;

use rustix::fs::{Mode, OFlags, open};

use super::Outcome;
use super::caller::Caller;
use crate::account::entries;

/// Opens the terminal at the caller's path. `None` unless it is one whose first end the caller holds.
pub(super) fn open_own(caller: &Caller, path: u64, flags: u64) -> Option<Outcome> {
    let path = String::from_utf8(caller.text(path).ok()?).ok()?;
    let number: u32 = path.strip_prefix("/dev/pts/")?.parse().ok()?;
    let line = format!("tty-index:\t{number}");
    let is_held = || {
        let files = entries(&caller.folder.join("fdinfo")).into_iter();
        files.flat_map(fs::read_to_string).any(|about| about.lines().any(|it| it == line))
    };
    let asked = OFlags::from_bits_retain(flags as u32);
    let ours = OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC | (asked & OFlags::NONBLOCK);
    let opened =
        is_held().then(|| open(format!("/dev/pts/{number}"), ours, Mode::empty()))?.ok()?;
    // The number could have gone to another terminal just before this one was opened.
    is_held().then(|| Outcome::Opened(opened, (asked & OFlags::CLOEXEC).bits()))
}
