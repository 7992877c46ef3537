//! Running programs apart from the settings of whoever runs the tests, and claiming ports.

use std::fs::{self, File};
use std::net::{TcpStream, UdpSocket};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use rustix::process::{Pid, Signal, kill_process};

use super::eventually;

/// The binary that was built with the tests.
pub const THIS_BUILD: &str = env!("CARGO_BIN_EXE_gateraft");

/// An [`isolated`] command that runs this build.
pub fn gateraft(folder: &Path) -> Command {
    isolated(Path::new(THIS_BUILD), folder)
}

/// A command that runs a binary without the settings and keys of whoever runs the tests. Programs
/// in the folder's `bin` come first on its `PATH`.
pub fn isolated(binary: &Path, folder: &Path) -> Command {
    let mut command = Command::new(binary);
    let path = format!("{}/bin:{}", folder.display(), std::env::var("PATH").unwrap());
    command.current_dir(folder).stdin(Stdio::null()).env_clear();
    command.env("PATH", path).env("HOME", folder).envs(super::repo::GIT_ISOLATION);
    command.envs(std::env::vars_os().filter(|(name, _)| name == "GATERAFT_WITHOUT_GUARD"));
    command
}

/// Runs a script in the folder, requires it to succeed, and returns its output.
#[track_caller]
pub fn shell(folder: &Path, script: &str) -> String {
    Output::of(Command::new("sh").args(["-ec", script]).current_dir(folder)).ok()
}

/// Writes a shell script that can be run.
pub fn install(path: &Path, script: &str) {
    let [text, copy] = ["text", "copy"].map(|extension| path.with_extension(extension));
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(&text, format!("#!/bin/sh\n{script}\n")).unwrap();
    // `cp` writes the file. If this process had it open for writing while another test forked,
    // running it would fail with "text file busy".
    Output::of(Command::new("cp").args([&text, &copy])).ok();
    fs::set_permissions(&copy, fs::Permissions::from_mode(0o755)).unwrap();
    fs::rename(copy, path).unwrap();
}

#[derive(Debug)]
pub struct Output {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Output {
    pub fn of(command: &mut Command) -> Self {
        let output = command.output().unwrap();
        let [stdout, stderr] =
            [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        Self { code: output.status.code().unwrap(), stdout, stderr }
    }

    #[track_caller]
    pub fn ok(self) -> String {
        assert_eq!(self.code, 0, "{}{}", self.stdout, self.stderr);
        self.stdout
    }

    #[track_caller]
    pub fn refused_with(self, cause: &str) {
        assert!(
            self.code == 1 && self.stderr.contains(cause) && self.stdout.is_empty(),
            "{self:?}"
        );
    }
}

/// A process in the background. It is killed when dropped, and a failing test prints its log.
pub struct Process {
    child: Child,
    log: PathBuf,
}

impl Process {
    pub fn spawn(command: &mut Command, log: PathBuf) -> Self {
        let file = File::options().create(true).append(true).open(&log).unwrap();
        Self { child: command.stdout(file.try_clone().unwrap()).stderr(file).spawn().unwrap(), log }
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    /// A field of `/proc/PID/status`.
    pub fn memory_kib(&self, field: &str) -> u64 {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.id())).unwrap();
        let line = status.lines().find(|line| line.starts_with(field)).unwrap();
        line.split_whitespace().nth(1).unwrap().parse().unwrap()
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    pub fn exit_code(&mut self) -> Option<i32> {
        eventually("the process to exit", || self.child.try_wait().unwrap()).code()
    }

    pub fn log(&self) -> String {
        fs::read_to_string(&self.log).unwrap_or_default()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.child.kill().and_then(|()| self.child.wait()).ok();
        if std::thread::panicking() {
            eprintln!("--- {}\n{}", self.log.display(), self.log());
        }
    }
}

pub fn is_alive(pid: &str) -> bool {
    rustix::process::test_kill_process(Pid::from_raw(pid.parse().unwrap()).unwrap()).is_ok()
}

/// A TCP port that stays ours across restarts. It lies below the range of outgoing connections, and
/// the UDP socket of the same number keeps other tests off it.
pub struct Port {
    pub address: String,
    _claim: UdpSocket,
}

impl Port {
    pub fn claim() -> Self {
        eventually("a free port", || {
            let address = format!("127.0.0.1:{}", rand::random_range(20_000..32_000));
            let claim = UdpSocket::bind(&address).ok()?;
            // Connecting shows whether the port is in use. Binding would show that too, but a
            // process that another test is forking could inherit the socket.
            TcpStream::connect(&address).is_err().then_some(Self { address, _claim: claim })
        })
    }
}
