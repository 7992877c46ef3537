//! Confining a command with bubblewrap.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

pub(crate) const PROGRAM: &str = "bwrap";

/// Programs, libraries, and those files of `/etc` that they need and that hold no secret.
const SYSTEM: &str = "/usr /bin /sbin /lib /lib32 /lib64 /etc/alternatives /etc/ld.so.cache \
    /etc/passwd /etc/group /etc/nsswitch.conf /etc/hosts /etc/resolv.conf /etc/services \
    /etc/protocols /etc/localtime /etc/os-release /etc/mime.types /etc/ssl/certs \
    /etc/ssl/openssl.cnf /etc/ca-certificates /etc/pki/ca-trust /etc/pki/tls/certs";

pub struct Sandbox {
    read: Vec<PathBuf>,
    write: Vec<PathBuf>,
}

/// What one command may reach, beyond what every command may.
#[derive(Default)]
pub(crate) struct SandboxAccess {
    pub read: Vec<PathBuf>,
    pub write: Vec<PathBuf>,
    pub network: bool,
    /// Whether it makes a sandbox of its own, inside this one.
    pub nests: bool,
}

impl Sandbox {
    /// Fails unless a command can be confined on this machine.
    pub fn new(read: &[PathBuf], write: &[PathBuf]) -> Result<Self> {
        let find = |path: &PathBuf| {
            let found = path.metadata().and_then(|_| std::path::absolute(path));
            found.with_context(|| format!("the sandbox's path {}", path.display()))
        };
        let [read, write] =
            [read, write].map(|paths| paths.iter().map(find).collect::<Result<_>>());
        let mut sandbox = Self { read: read?, write: write? };
        // A tool fails if it is told of a file of authorities that it cannot read.
        for file in super::environment::authority_files() {
            let shown = sandbox.read.iter().chain(&sandbox.write).map(PathBuf::as_path);
            if !shown.chain(SYSTEM.split(' ').map(Path::new)).any(|path| file.starts_with(path)) {
                sandbox.read.push(file);
            }
        }
        let trial = sandbox.trial("true").output();
        let trial = trial.context("--sandbox needs bwrap, from the package bubblewrap")?;
        let said = String::from_utf8_lossy(&trial.stderr);
        ensure!(
            trial.status.success(),
            "bubblewrap cannot confine a command here: {}",
            said.trim()
        );
        Ok(sandbox)
    }

    /// A command that runs the program in the sandbox, with no more access than every command has.
    pub(crate) fn trial(&self, program: &str) -> Command {
        let mut command = Command::new(PROGRAM);
        command
            .args(self.args(&SandboxAccess::default(), Path::new("/"), Path::new("/dev/null")))
            .arg(program);
        command
    }

    /// bubblewrap's arguments, to which the caller adds the command. The file `started` is written
    /// from inside the sandbox, since bubblewrap fails with a status that a check may have too.
    pub(crate) fn args(
        &self,
        sandbox_access: &SandboxAccess,
        folder: &Path,
        started: &Path,
    ) -> Vec<OsString> {
        let fixed = "--unshare-all --cap-drop ALL --die-with-parent --new-session --proc /proc \
            --dev /dev --tmpfs /tmp --setenv TMPDIR /tmp --unsetenv GIT_CONFIG_GLOBAL";
        let mut args: Vec<OsString> = fixed.split(' ').map(Into::into).collect();
        args.extend(sandbox_access.network.then(|| "--share-net".into()));
        // Linux lets root make an inner sandbox only with a capability, and it has none here.
        if sandbox_access.nests && rustix::process::geteuid().is_root() {
            args.extend(["--unshare-user", "--uid", "65534", "--gid", "65534"].map(Into::into));
        }
        let home = std::env::var_os("HOME").filter(|home| Path::new(home).parent().is_some());
        args.extend(home.into_iter().flat_map(|home| ["--tmpfs".into(), home]));
        let mut mounts: Vec<_> =
            SYSTEM.split(' ').map(|path| (Path::new(path), "--ro-bind-try")).collect();
        mounts.extend(
            self.read.iter().chain(&sandbox_access.read).map(|path| (&**path, "--ro-bind")),
        );
        mounts
            .extend(self.write.iter().chain(&sandbox_access.write).map(|path| (&**path, "--bind")));
        // A folder must come before those inside it, or it would cover them.
        mounts.sort_by_key(|(path, _)| *path);
        args.extend(
            mounts.into_iter().flat_map(|(path, how)| [how.into(), path.into(), path.into()]),
        );
        args.extend(["--chdir".into(), folder.into()]);
        args.extend(["--", "sh", "-c", r#": > "$0" && exec "$@""#].map(Into::into));
        args.push(started.into());
        args
    }
}
