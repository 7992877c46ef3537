//! The `gateraft` binary. Each command is one file in `commands/`, and the other modules hold what
//! commands share.

mod api;
mod bench;
mod command_line;
mod commands;
mod demo_repo;
mod dev;
mod doctor;
mod files;
mod git;
mod init;
mod listener;
mod local_cluster;
mod mcp;
mod names;
mod open_files;
mod output;
mod process;
mod progress;

use std::io;
use std::process::ExitCode;

use crate::command_line::CommandLine;
use crate::output::terminal;

/// mimalloc, since the system's allocator is slower: see docs/performance.md.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    if let Some(status) = gateraft_worker::supervise_if_asked() {
        return status.into();
    }
    let CommandLine { globals, command } = command_line::parse();
    let result = tokio::runtime::Runtime::new()
        .map_err(Into::into)
        .and_then(|runtime| runtime.block_on(command.run(&globals)));
    match result {
        Ok(code) => code,
        Err(error) if is_closed_pipe(&error) => ExitCode::SUCCESS,
        Err(error) => {
            terminal::error(&format!("{error:#}"));
            ExitCode::FAILURE
        }
    }
}

/// Whether the reader of our output has gone, as in `gateraft task logs shop t1 | head`.
fn is_closed_pipe(error: &anyhow::Error) -> bool {
    error.downcast_ref().is_some_and(|error: &io::Error| error.kind() == io::ErrorKind::BrokenPipe)
}
