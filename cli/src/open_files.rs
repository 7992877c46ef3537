//! How a replica divides its limit on open files.

use gateraft_proto::port::SPARE_CONNECTIONS;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

/// The files that no incoming connection can take: those of the data folder, and the connections
/// to other replicas and to webhooks.
const RESERVE: u64 = 128;
/// The most files that a replica has a use for. It is enough for the most workers, twice over.
const MOST: u64 = 32_768;
const MOST_FOR_HTTP: usize = 1_024;

/// The most connections on each port.
#[derive(Debug, PartialEq)]
pub struct ConnectionLimits {
    pub api: usize,
    pub http: usize,
}

impl ConnectionLimits {
    /// The limits of a process that is only a replica. It raises its limit on files, if it may.
    pub fn alone() -> Self {
        let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
        let wanted = maximum.unwrap_or(MOST).min(MOST);
        if current.is_some_and(|current| current < wanted) {
            setrlimit(Resource::Nofile, Rlimit { current: Some(wanted), maximum }).ok();
        }
        Self::within(files())
    }

    /// The limits of a replica that leaves half the files to a worker in the same process. That
    /// worker's commands would inherit a raised limit.
    pub fn beside_a_worker() -> Self {
        Self::within(files() / 2)
    }

    fn within(files: u64) -> Self {
        let connections = files.min(MOST).saturating_sub(RESERVE) as usize;
        let connections = connections.max(2 * SPARE_CONNECTIONS);
        let http = (connections / 8).min(MOST_FOR_HTTP);
        Self { api: connections - http, http }
    }
}

fn files() -> u64 {
    getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_limits_are_those_that_the_manual_gives() {
        assert_eq!(ConnectionLimits::within(1_024), ConnectionLimits { api: 784, http: 112 });
        assert_eq!(
            ConnectionLimits::within(u64::MAX),
            ConnectionLimits { api: 31_616, http: 1_024 }
        );
    }
}
