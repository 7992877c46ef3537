//! The things that a sandbox can keep a command from. Which of them it does depends on the kernel.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Protection {
    /// Reading, writing or truncating a file outside its reach.
    Files,
    /// Changing such a file's mode, owner, times or extended attributes.
    FileAttributes,
    /// Reading another process's memory or environment.
    Processes,
    /// Sending a signal to another process.
    Signals,
    /// Connecting to another program's Unix socket, whether it has a path or an abstract name.
    UnixSockets,
    /// Using any Unix socket but a pair, even its own. It stands in where the kernel cannot tell
    /// whose socket it is.
    OwnUnixSockets,
    /// Reaching the network, unless the project allows it.
    Network,
}

impl Protection {
    /// Its name in `cluster status`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Files => "files",
            Self::FileAttributes => "file-attributes",
            Self::Processes => "processes",
            Self::Signals => "signals",
            Self::UnixSockets => "unix-sockets",
            Self::OwnUnixSockets => "own-unix-sockets",
            Self::Network => "network",
        }
    }
}
