//! A small process between a worker and each command, which sees to it that nothing outlives the step.
//!
//! Its standard input is a pipe from the worker. The pipe closes when the worker wants the command
//! to stop, and also when the worker is killed. On Linux the supervisor adopts orphans, so it finds
//! even a process that has left its group and session; elsewhere it ends the process group.
//!
//! It also starts a command under Landlock, and serves as that command's broker.

use std::ffi::OsStr;
use std::io::{self, Write};
use std::os::unix::process::CommandExt;
use std::process::{ChildStdin, Command, Stdio};
use std::time::{Duration, Instant};

use gateraft_sandbox::{Landlock, Reach, mark_as_confined};
use rustix::process::{
    Pid, Signal, WaitOptions, WaitStatus, kill_process_group, test_kill_process_group, wait,
};
use tokio::io::AsyncReadExt;
use tokio::signal::unix::{SignalKind, signal};
use tokio::time::{sleep, timeout};

/// How the supervisor treats its program. It is passed as the first argument.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Mode {
    /// A user's command, with no input. Whatever it leaves running is killed.
    Command,
    /// The same, but what the worker writes goes on to the command.
    Dialogue,
    /// A git. What it leaves running is kept, since its SSH connection or credential cache may
    /// serve other steps.
    Git,
    /// A git that pushes, which also gets a moment to finish before any signal. A signal that comes
    /// just as git takes a lock leaves the lock behind, and nobody would remove it from a remote
    /// that is a path.
    Push,
}

impl Mode {
    fn argument(self) -> &'static str {
        match self {
            Self::Command => "--supervise",
            Self::Dialogue => "--supervise-dialogue",
            Self::Git => "--supervise-keeping-leftovers",
            Self::Push => "--supervise-push",
        }
    }
}

/// The argument that comes before those of a sandbox.
pub(crate) const CONFINED: &str = "--confined";
/// The time from SIGTERM to SIGKILL.
const GRACE: Duration = Duration::from_secs(1);
/// How long killed processes are waited for. One may be stuck in the kernel, or run as another
/// user.
const KILL_WAIT: Duration = Duration::from_secs(10);

/// A command that runs `program` under a supervisor. The caller adds the arguments, and holds the
/// child's standard input open for as long as the program may run.
pub(crate) fn supervised(program: impl AsRef<OsStr>, mode: Mode) -> tokio::process::Command {
    // On Linux this is the running program even after an upgrade has replaced its file.
    let own = if cfg!(target_os = "linux") {
        "/proc/self/exe".into()
    } else {
        std::env::current_exe().unwrap_or_default()
    };
    let mut command = tokio::process::Command::new(own);
    command.arg0("gateraft").arg(mode.argument()).arg(program).stdin(Stdio::piped());
    command
}

/// A program that uses [`crate::LocalHost`] must call this first, and exit with the status that it
/// returns, if any: the process was then started as a supervisor.
pub fn supervise_if_asked() -> Option<u8> {
    let mut args = std::env::args_os().skip(1);
    let (first, mut program) = args.next().zip(args.next())?;
    let mode = [Mode::Command, Mode::Dialogue, Mode::Git, Mode::Push]
        .into_iter()
        .find(|kind| first == kind.argument())?;
    let (mut marked, mut confined) = (Ok(()), None);
    if program == CONFINED {
        (marked, program) = (mark_as_confined(), args.next()?);
    }
    if let Some(landlock) = program.to_str().and_then(Landlock::from_word) {
        confined = Some((landlock, Reach::from_words(&mut args)?));
        program = args.next()?;
    }
    let status = marked.and_then(|()| supervise(Command::new(&program).args(args), mode, confined));
    // 126 is what a shell gives for a command that it cannot run.
    Some(
        status
            .inspect_err(|error| eprintln!("cannot run {}: {error}", program.display()))
            .unwrap_or(126),
    )
}

/// Runs the command, and returns its exit status as a shell would give it.
fn supervise(
    command: &mut Command,
    mode: Mode,
    confined: Option<(Landlock, Reach)>,
) -> io::Result<u8> {
    // In a session of its own, the supervisor gets none of the signals meant for the worker's
    // terminal or process group, and the command has no terminal to prompt on.
    rustix::process::setsid()?;
    #[cfg(target_os = "linux")]
    rustix::process::set_child_subreaper(Some(rustix::process::getpid()))?;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let status = runtime.block_on(run(command, mode, confined));
    // The thread that reads standard input would otherwise be waited for.
    runtime.shutdown_background();
    status
}

async fn run(
    command: &mut Command,
    mode: Mode,
    confined: Option<(Landlock, Reach)>,
) -> io::Result<u8> {
    let mut exits = signal(SignalKind::child())?;
    let mut terminate = signal(SignalKind::terminate())?;
    let input = if mode == Mode::Dialogue { Stdio::piped() } else { Stdio::null() };
    command.stdin(input).process_group(0);
    let mut child = match confined {
        Some((landlock, reach)) => landlock.spawn(&reach, command)?,
        None => command.spawn()?,
    };
    let leader = Pid::from_child(&child);
    let mut ended = std::pin::pin!(async {
        loop {
            while let Ok(Some((pid, status))) = wait(WaitOptions::NOHANG) {
                if pid == leader {
                    return status;
                }
            }
            exits.recv().await;
        }
    });
    let mut status = tokio::select! {
        status = &mut ended => Some(status),
        () = relay_control_pipe(child.stdin.take()) => None,
        _ = terminate.recv() => None,
    };
    if status.is_none() && mode == Mode::Push {
        status = timeout(GRACE, &mut ended).await.ok();
    }
    if status.is_none() {
        kill_process_group(leader, Signal::TERM).ok();
        timeout(GRACE, group_is_gone(leader)).await.ok();
    }
    if status.is_none() || matches!(mode, Mode::Command | Mode::Dialogue) {
        kill_descendants(leader);
    }
    // A command that we stopped may exit with any status, and none of them is a verdict.
    Ok(status.map_or(128 + Signal::TERM.as_raw() as u8, shell_status))
}

/// Waits for the whole process group. A command may exit at once, while its children still clean
/// up.
async fn group_is_gone(group: Pid) {
    while test_kill_process_group(group).is_ok() {
        if !matches!(wait(WaitOptions::NOHANG), Ok(Some(_))) {
            sleep(Duration::from_millis(2)).await;
        }
    }
}

/// Passes on what the worker writes. It ends when the worker's pipe closes, even if the command has
/// stopped reading.
async fn relay_control_pipe(command: Option<ChildStdin>) {
    let (sender, pieces) = std::sync::mpsc::channel::<Vec<u8>>();
    let relay =
        command.map(|mut to| move || pieces.iter().try_for_each(|piece| to.write_all(&piece)));
    relay.map(std::thread::spawn);
    let (mut control_pipe, mut buffer) = (tokio::io::stdin(), vec![0; 64 * 1024]);
    while let Ok(count @ 1..) = control_pipe.read(&mut buffer).await {
        sender.send(buffer[..count].into()).ok();
    }
}

fn shell_status(status: WaitStatus) -> u8 {
    let from_signal = status.terminating_signal().map(|signal| 128 + signal);
    status.exit_status().or(from_signal).map_or(u8::MAX, |code| code as u8)
}

/// Kills all that the command has started. The supervisor adopts the children of each process that
/// dies, so this ends when all are gone.
fn kill_descendants(group: Pid) {
    kill_process_group(group, Signal::KILL).ok();
    let deadline = Instant::now() + KILL_WAIT;
    while let Ok(reaped) = wait(WaitOptions::NOHANG)
        && Instant::now() < deadline
    {
        if reaped.is_none() {
            #[cfg(target_os = "linux")]
            kill_children();
            std::thread::sleep(Duration::from_millis(2));
        }
    }
}

/// Kills the supervisor's own children. A child's id cannot be reused before it is reaped, so no
/// other process is hit.
#[cfg(target_os = "linux")]
fn kill_children() {
    let own = std::process::id() as i32;
    let processes = procfs::process::all_processes().into_iter().flatten().flatten();
    for child in processes.filter_map(|process| process.stat().ok()).filter(|stat| stat.ppid == own)
    {
        if let Some(pid) = Pid::from_raw(child.pid) {
            rustix::process::kill_process(pid, Signal::KILL).ok();
        }
    }
}
