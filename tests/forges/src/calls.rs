//! The log of the calls to a forge's API.

use std::fmt;
use std::time::{Duration, Instant};

/// One call. It is shown as in `POST pulls 201`.
#[derive(Clone, Debug)]
pub struct Call {
    pub method: String,
    /// The path below the repository, or the whole path if it lies elsewhere.
    pub path: String,
    pub query: String,
    /// `None` until the forge has worked out its answer.
    pub status: Option<u16>,
    pub arrived: Instant,
    /// When the answer was ready to be sent, or the caller gave up.
    pub ended: Option<Instant>,
}

impl Call {
    /// Whether it can change anything. The stand-in's GraphQL has only queries.
    pub fn is_write(&self) -> bool {
        self.method != "GET" && !self.path.ends_with("/graphql")
    }
}

impl fmt::Display for Call {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let status = self.status.map_or("unanswered".into(), |status| status.to_string());
        write!(formatter, "{} {} {status}", self.method, self.path)
    }
}

/// Calls, in the order of their arrival.
#[derive(Clone, Debug)]
pub struct Calls(pub Vec<Call>);

impl Calls {
    /// The calls that have a status, each as in `POST pulls 201`.
    pub fn lines(&self) -> Vec<String> {
        self.0.iter().filter(|call| call.status.is_some()).map(Call::to_string).collect()
    }

    /// How many of those lines start with this.
    pub fn count(&self, start: &str) -> usize {
        self.lines().iter().filter(|line| line.starts_with(start)).count()
    }

    /// The most calls that were open at one time. It is 1 for a client that sends them one by one.
    pub fn most_at_once(&self) -> usize {
        let open_with = |(index, call): (usize, &Call)| {
            let is_open = |earlier: &&Call| earlier.ended.is_none_or(|ended| ended > call.arrived);
            1 + self.0[..index].iter().filter(is_open).count()
        };
        self.0.iter().enumerate().map(open_with).max().unwrap_or(0)
    }

    /// The time from the arrival of each write to that of the next.
    pub fn gaps_between_writes(&self) -> Vec<Duration> {
        let writes: Vec<_> = self.0.iter().filter(|call| call.is_write()).collect();
        writes.windows(2).map(|pair| pair[1].arrived - pair[0].arrived).collect()
    }
}
