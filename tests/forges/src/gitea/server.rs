//! Gitea's process, and the folder in which it runs.

use std::fs::{self, File};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::Mutex;

use rustix::process::{Pid, Signal, geteuid, kill_process_group};
use serde_json::Value;
use tempfile::TempDir;

use crate::git::output;
use crate::http::Request;
use crate::port::Port;
use crate::retry;

/// A path in the workspace's `target`.
pub(super) fn in_target(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../../target").join(path)
}

pub(super) fn installed_binary() -> PathBuf {
    let path = in_target("tools/gitea/bin/gitea");
    path.canonicalize()
        .unwrap_or_else(|_| panic!("no {path:?}; run tests/external/tools/install.sh"))
}

#[track_caller]
pub(super) fn copy(from: &Path, to: &Path) {
    output(Command::new("cp").arg("-R").args([from, to])).unwrap();
}

pub(super) struct Server {
    process: Mutex<Option<Child>>,
    port: Port,
    /// Gitea refuses to run as root, so root runs it as `nobody`. That account may be unable to
    /// enter the checkout or `TMPDIR`, so this is in `/tmp` and has the binary too.
    folder: TempDir,
}

impl Server {
    /// Makes the folder, with a copy of `data` if there is any. It starts nothing.
    pub fn prepare(data: Option<&Path>) -> Self {
        let folder = TempDir::with_prefix_in("gateraft-gitea-", "/tmp").unwrap();
        let server = Self { process: Mutex::default(), port: Port::claim(), folder };
        let is_root = geteuid().is_root();
        let own_account = || output(Command::new("id").arg("-un")).unwrap();
        let account = if is_root { "nobody".into() } else { own_account() };
        let settings = include_str!("app.ini")
            .replace("{account}", &account)
            .replace("{folder}", server.folder.path().to_str().unwrap())
            .replace("{port}", &server.port.number.to_string());
        fs::write(server.path("app.ini"), settings).unwrap();
        data.inspect(|data| copy(data, &server.path("data")));
        if is_root {
            output(Command::new("chown").args(["-R", "nobody"]).arg(server.folder.path())).unwrap();
        }
        if fs::hard_link(installed_binary(), server.path("gitea")).is_err() {
            copy(&installed_binary(), &server.path("gitea"));
        }
        server
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn address(&self) -> String {
        self.port.address()
    }

    /// A `gitea` command. Its process ends with the thread that starts it, even if that is killed.
    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = Command::new("setpriv");
        command.env_clear().envs(std::env::var_os("PATH").map(|path| ("PATH", path)));
        command
            .env("HOME", self.folder.path())
            .current_dir(self.folder.path())
            .stdin(Stdio::null());
        if geteuid().is_root() {
            command.args(["--reuid=nobody", "--regid=nogroup", "--clear-groups"]);
        }
        command.arg("--pdeathsig=KILL").arg(self.path("gitea"));
        command.arg("--config").arg(self.path("app.ini")).args(args);
        command
    }

    /// Starts Gitea, and waits until it answers.
    pub fn start(&self) {
        let log = File::options().create(true).append(true).open(self.path("log.txt")).unwrap();
        let mut command = self.command(&["web"]);
        command.stdout(log.try_clone().unwrap()).stderr(log).process_group(0);
        let earlier = self.process.lock().unwrap().replace(command.spawn().unwrap());
        assert!(earlier.is_none(), "Gitea runs already");
        let url = format!("http://{}/api/v1/version", self.address());
        retry("Gitea to start", || {
            let ended = self.process.lock().unwrap().as_mut().unwrap().try_wait().unwrap();
            assert_eq!(ended, None, "Gitea has ended");
            Request::new("GET", &url, &Value::Null).send().map_err(|error| error.to_string())
        });
    }

    /// Kills Gitea, and the processes of its group.
    pub fn stop(&self) {
        if let Some(mut child) = self.process.lock().unwrap().take() {
            kill_process_group(Pid::from_child(&child), Signal::KILL).ok();
            child.wait().ok();
        }
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.stop();
        if std::thread::panicking() {
            eprintln!(
                "--- Gitea\n{}",
                fs::read_to_string(self.path("log.txt")).unwrap_or_default()
            );
        }
    }
}
