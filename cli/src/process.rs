//! What a command that keeps running sets up for its whole process.

use std::io::{self, IsTerminal};

use tokio::signal::unix::{SignalKind, signal};
use tracing_subscriber::EnvFilter;

#[derive(clap::Args, Default)]
pub struct Logging {
    /// How to write the log, which goes to standard error [default: text]
    #[arg(long, value_name = "FORMAT", env = "GATERAFT_LOG_FORMAT", value_parser = ["text", "json"])]
    log_format: Option<String>,
}

/// Starts the log on standard error. `GATERAFT_LOG` overrides `level` with a filter such as `debug`
/// or `info,openraft=info`.
pub fn start_logging(level: &str, logging: &Logging) {
    // openraft logs an error for every heartbeat that a stopped replica misses.
    let default = || EnvFilter::new(format!("{level},openraft=off"));
    let log = tracing_subscriber::fmt()
        .with_env_filter(EnvFilter::try_from_env("GATERAFT_LOG").unwrap_or_else(|_| default()))
        .with_target(false)
        .with_writer(io::stderr)
        .log_internal_errors(false);
    match logging.log_format.as_deref() {
        Some("json") => log.json().flatten_event(true).with_span_list(false).init(),
        _ => log.with_ansi(io::stderr().is_terminal()).init(),
    }
}

/// Completes at SIGTERM or Ctrl-C.
pub fn stop_signal() -> io::Result<impl Future<Output = ()>> {
    let (mut terminate, mut interrupt) =
        (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    })
}
