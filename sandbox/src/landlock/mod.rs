//! Enforcing a reach with Landlock, which needs no package, no root and no namespace.
//!
//! Landlock leaves some ways out open, and more of them on an older kernel. A seccomp filter closes
//! those: it refuses some calls, and hands others to a broker in the process that starts the command.

mod broker;
mod filter;
#[allow(unsafe_code)]
mod kernel;
mod rules;

use std::io;
use std::process::{Child, Command, Stdio};

use anyhow::{Context, Result, ensure};

use crate::{Protection, Reach, allow_system};

/// The first of Landlock's versions that can move a file between folders, as every build does.
const OLDEST: u32 = 2;
/// The first that knows truncation.
const KNOWS_TRUNCATION: u32 = 3;
/// The first that knows signals and abstract Unix sockets.
const KNOWS_SIGNALS: u32 = 6;
/// The first that knows Unix sockets with a path.
const KNOWS_SOCKET_PATHS: u32 = 9;

/// What this machine can enforce.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Landlock {
    /// The kernel's version of Landlock.
    version: u32,
    broker: BrokerRights,
}

/// What the system lets a broker do to a command's processes.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
enum BrokerRights {
    /// Nothing, as inside another such sandbox, or where tracing is turned off.
    None,
    /// Read their memory, as in a container.
    Memory,
    /// Borrow their sockets too.
    Sockets,
}

impl Landlock {
    /// Fails unless a command can be confined on this machine.
    pub fn detect() -> Result<Self> {
        let version = kernel::landlock_version()
            .context("this kernel has no Landlock, or has it turned off")?;
        ensure!(version >= OLDEST, "this kernel's Landlock is older than that of Linux 5.19");
        let trial = |broker| Self { version, broker }.try_out();
        let broker = trial(BrokerRights::Memory).or_else(|_| trial(BrokerRights::None));
        Ok(Self { version, broker: broker.context("Landlock cannot confine a command here")? })
    }

    /// Starts a confined shell, and finds out what a broker may do to it.
    fn try_out(self) -> io::Result<BrokerRights> {
        let mut reach = Reach::default();
        allow_system(&mut reach);
        let mut shell = Command::new("/bin/sh");
        shell.args(["-c", "read -r line"]).env_clear().current_dir("/").stdin(Stdio::piped());
        let mut shell = self.spawn(&reach, &mut shell)?;
        let rights = broker::rights_over(shell.id());
        shell.wait()?;
        Ok(if self.broker == BrokerRights::None { self.broker } else { rights })
    }

    pub fn protections(self) -> Vec<Protection> {
        let all = [
            (Protection::Files, true),
            (Protection::FileAttributes, self.has_broker()),
            (Protection::Processes, true),
            (Protection::Signals, self.version >= KNOWS_SIGNALS),
            (Protection::UnixSockets, true),
            (Protection::OwnUnixSockets, self.refuses_unix_sockets()),
        ];
        all.into_iter().filter_map(|(protection, holds)| holds.then_some(protection)).collect()
    }

    /// Starts the command, confined. The broker is a thread of this process, which must therefore
    /// outlive the command and adopt its orphans. It must have no controlling terminal.
    pub fn spawn(self, reach: &Reach, command: &mut Command) -> io::Result<Child> {
        let ruleset = rules::ruleset(reach, self.version).map_err(io::Error::other)?;
        let filter = filter::program(self, reach.network);
        let (mut child, listener) =
            kernel::spawn_restricted(command, ruleset, filter, self.has_broker())?;
        if let Some(Err(error)) = listener.map(|listener| broker::start(listener, reach.clone())) {
            child.kill().and_then(|()| child.wait()).ok();
            return Err(error);
        }
        Ok(child)
    }

    /// What was detected, as an argument for the process that calls [`Self::spawn`].
    pub fn to_word(self) -> String {
        format!("--landlock={},{}", self.version, self.broker as u8)
    }

    pub fn from_word(word: &str) -> Option<Self> {
        let (version, broker) = word.strip_prefix("--landlock=")?.split_once(',')?;
        let all = [BrokerRights::None, BrokerRights::Memory, BrokerRights::Sockets];
        Some(Self {
            version: version.parse().ok()?,
            broker: *all.get(broker.parse::<usize>().ok()?)?,
        })
    }

    fn has_broker(self) -> bool {
        self.broker >= BrokerRights::Memory
    }

    fn brokers_sockets(self) -> bool {
        self.version < KNOWS_SOCKET_PATHS && self.broker == BrokerRights::Sockets
    }

    fn refuses_unix_sockets(self) -> bool {
        self.version < KNOWS_SOCKET_PATHS && self.broker < BrokerRights::Sockets
    }
}
