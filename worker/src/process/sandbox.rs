//! The worker's sandbox: what its owner chose, and what that gives the commands of one worktree.

use std::ffi::{OsStr, OsString};
use std::fs::DirBuilder;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use gateraft_proto::capability;
use gateraft_sandbox::{
    Account, Bubblewrap, Home, Landlock, Mirrors, Protection, Reach, allow_system,
    allow_toolchains, explain_denials,
};
use tokio::process::Command;

use super::environment;
use super::supervisor::{CONFINED, Mode, supervised};
use crate::files::step_folders::ShortFolder;

pub struct Sandbox {
    enforcer: Enforcer,
    pub(crate) account: Account,
    /// The paths of `--sandbox-read` and `--sandbox-write`.
    read: Vec<PathBuf>,
    write: Vec<PathBuf>,
    /// gateraft's own folders, which stay closed whatever else is opened.
    private: Vec<PathBuf>,
}

enum Enforcer {
    Landlock(Landlock),
    Bubblewrap(Bubblewrap),
}

/// What all the commands of one worktree have in the sandbox.
pub(crate) struct Confinement {
    pub home: Home,
    pub reach: Reach,
    _temp: Option<ShortFolder>,
}

/// What one command may reach, beyond what every command of its worktree may.
#[derive(Default)]
pub(crate) struct SandboxAccess {
    pub read: Vec<PathBuf>,
    pub write: Vec<PathBuf>,
    /// `None` leaves it to the sandbox: Landlock has the network open, and bubblewrap closed.
    pub network: Option<bool>,
    /// Whether it makes a sandbox of its own, inside this one.
    pub nests: bool,
}

impl Sandbox {
    /// Fails unless Landlock can confine a command on this machine.
    pub fn landlock() -> Result<Self> {
        Landlock::detect().map(Enforcer::Landlock).map(Self::with)
    }

    /// Fails unless bubblewrap can confine a command on this machine.
    pub fn bubblewrap() -> Result<Self> {
        Bubblewrap::detect(&environment::of_worker().collect())
            .map(Enforcer::Bubblewrap)
            .map(Self::with)
    }

    fn with(enforcer: Enforcer) -> Self {
        let account = environment::of_worker().collect();
        Self { enforcer, account, read: Vec::new(), write: Vec::new(), private: Vec::new() }
    }

    /// Lets every command read or write these paths. Call it before [`Self::keep_private`].
    pub fn open_paths(&mut self, read: &[PathBuf], write: &[PathBuf]) -> Result<()> {
        let find = |path: &PathBuf| {
            let found = path.metadata().and_then(|_| std::path::absolute(path));
            found.with_context(|| format!("the sandbox's path {}", path.display()))
        };
        self.read = read.iter().map(find).collect::<Result<_>>()?;
        self.write = write.iter().map(find).collect::<Result<_>>()?;
        Ok(())
    }

    /// Closes a folder to every command. It fails if a path that was opened would undo that.
    pub fn keep_private(&mut self, folder: &Path) -> Result<()> {
        let folder = real_path(folder)?;
        for (flag, paths) in [("--sandbox-read", &self.read), ("--sandbox-write", &self.write)] {
            for path in paths {
                // A folder that is only read can be opened around the private one.
                let is_around = flag == "--sandbox-write" && folder.starts_with(real_path(path)?);
                if is_around || real_path(path)?.starts_with(&folder) {
                    bail!(
                        "{flag} {} would open {} to commands, and that is gateraft's own; name a \
                         folder that lies apart from it",
                        path.display(),
                        folder.display()
                    );
                }
            }
        }
        self.private.push(folder);
        Ok(())
    }

    pub fn is_landlock(&self) -> bool {
        matches!(self.enforcer, Enforcer::Landlock(_))
    }

    pub(crate) fn name(&self) -> &'static str {
        if self.is_landlock() { "landlock" } else { "bubblewrap" }
    }

    pub(crate) fn protections(&self) -> Vec<Protection> {
        match &self.enforcer {
            Enforcer::Landlock(landlock) => landlock.protections(),
            Enforcer::Bubblewrap(bubblewrap) => bubblewrap.protections(),
        }
    }

    /// What a worker with this sandbox, or with none, tells the leader that it enforces.
    pub fn capabilities(sandbox: Option<&Self>) -> Vec<String> {
        let protections = sandbox.into_iter().flat_map(Self::protections);
        let protections = protections.map(|it| format!("{}{}", capability::PROTECTS, it.name()));
        let kind = format!("{}{}", capability::SANDBOX, sandbox.map_or("none", Self::name));
        [kind].into_iter().chain(protections).collect()
    }

    /// What every command may reach. It is worked out anew, so that a tool which is installed while
    /// the worker runs is found.
    pub(crate) fn common_reach(&self, mirrors: &Mirrors) -> Reach {
        let mut reach = Reach::default();
        allow_system(&mut reach);
        self.write.iter().for_each(|path| reach.allow_write(path));
        allow_toolchains(&mut reach, &self.account);
        mirrors.allow_paths(&mut reach);
        // A tool fails if it is told of a file of authorities that it cannot read.
        environment::authority_files().for_each(|path| reach.allow_read(&path));
        self.read.iter().for_each(|path| reach.allow_read(path));
        for folder in &self.private {
            // One that were made later would be open, if a folder above it is.
            DirBuilder::new().recursive(true).mode(0o700).create(folder).ok();
            reach.hide(folder);
        }
        reach
    }

    /// Makes the home and temp folders of a worktree's commands in `folder`.
    pub(crate) fn confinement(
        &self,
        folder: &Path,
        cache: &Path,
        remote: &str,
    ) -> Result<Confinement> {
        let mirrors = Mirrors::of(&self.account, remote);
        let short = ShortFolder::create(folder).ok();
        let temp = short.as_ref().map_or(folder, ShortFolder::path).join("tmp");
        let make = || {
            let home = Home::create(folder, temp, cache, &self.account, &mirrors)?;
            let mut opened = self.read.iter().chain(&self.write);
            opened.try_for_each(|path| home.link_to(path, &self.account)).map(|()| home)
        };
        let home = make().context("cannot make the commands' home folder")?;
        Ok(Confinement { home, reach: self.common_reach(&mirrors), _temp: short })
    }

    /// Adds what one command may reach.
    pub(crate) fn extend(&self, reach: &mut Reach, access: &SandboxAccess) {
        access.read.iter().for_each(|path| reach.allow_read(path));
        access.write.iter().for_each(|path| reach.allow_write(path));
        reach.network = access.network.unwrap_or(self.is_landlock());
    }

    /// A confined `sh` under a supervisor, to which the caller adds the arguments. The variables in
    /// `inside` are set only once it is confined.
    pub(crate) fn shell(
        &self,
        reach: &Reach,
        folder: &Path,
        nests: bool,
        mode: Mode,
        inside: &[(String, OsString)],
    ) -> Command {
        let words: Vec<OsString> = match &self.enforcer {
            Enforcer::Landlock(landlock) => {
                [vec![landlock.to_word().into()], reach.to_words()].concat()
            }
            Enforcer::Bubblewrap(bubblewrap) => bubblewrap.command_line(reach, folder, nests),
        };
        let mut command = supervised(CONFINED, mode);
        command.args(words).args(inside.first().map(|_| "env"));
        for (name, value) in inside {
            command.arg([name.as_ref(), value.as_os_str()].join(OsStr::new("=")));
        }
        command.arg("sh").current_dir(folder);
        command
    }

    /// Sentences on the closed paths that a command's output complains of.
    pub(crate) fn explain(&self, output: &str, reach: &Reach) -> Vec<String> {
        explain_denials(output, reach, &self.private)
    }
}

/// The path without links, whether or not its last parts exist yet.
fn real_path(path: &Path) -> Result<PathBuf> {
    let path = std::path::absolute(path)?;
    let existing = path.ancestors().find(|above| above.exists()).unwrap_or(&path);
    Ok(existing
        .canonicalize()?
        .components()
        .chain(path.strip_prefix(existing)?.components())
        .collect())
}
