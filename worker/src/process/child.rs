//! A user's command under the supervisor, from its start to the end of its output.

use std::fmt;
use std::io;
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::Stdio;
use std::time::Duration;

use gateraft_sandbox::Reach;
use tokio::io::AsyncReadExt;
use tokio::net::unix::pipe;
use tokio::process::{Child, ChildStdin, ChildStdout, Command};
use tokio::time::timeout;

use crate::output::capture::{BLOCK_BYTES, Capture};

/// How long output is read after the command's exit. The pipe stays open only if a process escaped
/// the supervisor, and that must not hang the step.
pub(crate) const DRAIN_WAIT: Duration = Duration::from_secs(5);

pub(crate) struct Process {
    child: Child,
    /// The supervisor's standard input. It ends the command when this closes.
    pub control_pipe: Option<ChildStdin>,
    /// Its standard output, if that is read apart from the rest.
    pub transcript: Option<ChildStdout>,
    output: Option<pipe::Receiver>,
    /// A file that exists once the sandbox has started the command.
    started: Option<PathBuf>,
    /// What it may reach, if it is confined.
    pub reach: Option<Reach>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Exit {
    /// The status as a shell gives it. For a signal, that is 128 plus the signal's number.
    Status(i32),
    TimedOut(Duration),
    Stopped,
}

/// How a command ended, and the useful part of its output.
pub(crate) struct CommandResult {
    pub exit: Exit,
    pub excerpt: String,
}

impl Process {
    pub fn spawn(
        mut command: Command,
        has_transcript: bool,
        started: Option<PathBuf>,
        reach: Option<Reach>,
    ) -> io::Result<Self> {
        let (reader, writer) = io::pipe()?;
        let stdout = if has_transcript { Stdio::piped() } else { writer.try_clone()?.into() };
        let mut child = command.stdout(stdout).stderr(writer).spawn()?;
        let output = Some(pipe::Receiver::from_owned_fd(reader.into())?);
        Ok(Self {
            control_pipe: child.stdin.take(),
            transcript: child.stdout.take(),
            child,
            output,
            started,
            reach,
        })
    }

    /// Reads the output until the command has ended. It loses nothing if it is dropped.
    pub async fn exit(&mut self, capture: &mut Capture<'_>) -> Exit {
        let status = tokio::select! {
            biased;
            status = self.child.wait() => status,
            () = read(&mut self.output, capture) => self.child.wait().await,
        };
        let status = status.map(|s| s.code().unwrap_or(128 + s.signal().unwrap_or_default()));
        match status {
            Ok(status) if self.started.as_ref().is_none_or(|file| file.exists()) => {
                Exit::Status(status)
            }
            _ => Exit::Status(126),
        }
    }

    /// Ends the command if it still runs, and reads the rest of its output.
    pub async fn end(mut self, capture: &mut Capture<'_>) -> Exit {
        self.control_pipe = None;
        let exit = self.exit(capture).await;
        timeout(DRAIN_WAIT, read(&mut self.output, capture)).await.ok();
        exit
    }
}

async fn read(output: &mut Option<pipe::Receiver>, capture: &mut Capture<'_>) {
    let mut buffer = Vec::with_capacity(BLOCK_BYTES);
    while let Some(pipe) = output
        && let Ok(1..) = pipe.read_buf(&mut buffer).await
    {
        capture.add(&buffer);
        buffer.clear();
        // An endless output must not starve the time limit or the worker's heartbeats.
        tokio::task::yield_now().await;
    }
    *output = None;
}

impl fmt::Display for Exit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Status(126) => f.write_str("exited with status 126 (it could not be started)"),
            Self::Status(127) => f.write_str(
                "exited with status 127 (command not found: it must be committed, or be installed on the worker; \
                 a sandbox may need --sandbox-read)",
            ),
            Self::Status(status @ 129..=192) => write!(f, "was killed by signal {}", status - 128),
            Self::Status(status) => write!(f, "exited with status {status}"),
            Self::TimedOut(limit) => {
                write!(f, "timed out after {}", humantime::format_duration(limit))
            }
            Self::Stopped => f.write_str("was stopped"),
        }
    }
}

impl CommandResult {
    pub fn require_success(&self, subject: &str) -> anyhow::Result<()> {
        anyhow::ensure!(self.exit == Exit::Status(0), self.describe(subject));
        Ok(())
    }

    /// Such as "`make test` exited with status 2", and then the useful part of the output.
    pub fn describe(&self, subject: &str) -> String {
        format!("{subject} {}\n{}", self.exit, self.excerpt).trim_end().into()
    }
}
