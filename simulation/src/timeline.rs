//! The timeline: a line for each thing that happens in a run. Its hash is the trace, which two runs
//! of one seed must share.

use std::fmt::{self, Display, Write as _};
use std::io::{self, Write as _};

use tracing::field::{Field, Visit};
use tracing_subscriber::layer::{Context, SubscriberExt};
use tracing_subscriber::util::SubscriberInitExt;
use tracing_subscriber::{Layer, filter::Targets};
use xxhash_rust::xxh3::Xxh3;

use crate::world::world;

pub const DEFAULT_LOG: &str = "gateraft=info";
/// The log target of a worker's heartbeats and their acknowledgements. The checker learns from them
/// which leases the worker was promised.
const HEARTBEATS: &str = "gateraft_worker::session::stream";

pub struct Timeline {
    hash: Xxh3,
    print: bool,
}

impl Timeline {
    pub fn new(print: bool) -> Self {
        Self { hash: Xxh3::new(), print }
    }

    pub fn add(&mut self, now: u64, machine: &str, what: impl Display) {
        let line = format!("{:4}.{:03}  {machine:2}  {what}\n", now / 1000, now % 1000);
        self.hash.update(line.as_bytes());
        if self.print {
            io::stdout().write_all(line.as_bytes()).ok();
        }
    }

    /// Adds to the trace, but not to the printed lines, something that happens too often to read.
    pub fn add_to_hash(&mut self, numbers: [u64; 2]) {
        self.hash.update(numbers.map(u64::to_le_bytes).as_flattened());
    }

    pub fn hash(&self) -> u64 {
        self.hash.digest()
    }
}

/// Sends the programs' own logs to the timeline.
pub fn capture_logs(filter: &str) -> Result<(), impl Display> {
    filter.parse::<Targets>().map(|targets| {
        let targets = targets.with_target(HEARTBEATS, tracing::Level::TRACE);
        tracing_subscriber::registry().with(targets).with(Capture).init();
    })
}

struct Capture;

impl<S: tracing::Subscriber> Layer<S> for Capture {
    fn on_event(&self, event: &tracing::Event<'_>, _: Context<'_, S>) {
        let mut fields = Fields::default();
        event.record(&mut fields);
        match fields.heartbeat {
            Some(("sent", sequence)) => world().saw_heartbeat_sent(sequence),
            Some((_, sequence)) => world().saw_heartbeat_acknowledged(sequence),
            None => world().log(fields.text.trim_start()),
        }
    }
}

#[derive(Default)]
struct Fields {
    text: String,
    heartbeat: Option<(&'static str, u64)>,
}

impl Visit for Fields {
    fn record_u64(&mut self, field: &Field, value: u64) {
        match field.name() {
            name @ ("sent" | "acknowledged") => self.heartbeat = Some((name, value)),
            _ => self.record_debug(field, &value),
        }
    }

    fn record_debug(&mut self, field: &Field, value: &dyn fmt::Debug) {
        match field.name() {
            "message" => write!(self.text, " {value:?}"),
            name => write!(self.text, " {name}={value:?}"),
        }
        .expect("writing to a string cannot fail");
    }
}
