//! Enforcing a reach with bubblewrap, which gives a command namespaces of its own.

use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::{Account, Protection, Reach, allow_system};

/// The options that every command gets.
const FIXED: &str = "--unshare-all --cap-drop ALL --die-with-parent --new-session --proc /proc \
    --dev /dev --tmpfs /tmp";

pub struct Bubblewrap {
    /// The path of `bwrap`. It runs unconfined, so it is never looked for on a command's `PATH`.
    program: PathBuf,
}

impl Bubblewrap {
    /// Fails unless a command can be confined on this machine.
    pub fn detect(account: &Account) -> Result<Self> {
        let program = account.program("bwrap");
        let program = program.context("there is no bwrap, from the package bubblewrap")?;
        let (bubblewrap, mut reach) = (Self { program }, Reach::default());
        allow_system(&mut reach);
        let words = bubblewrap.command_line(&reach, Path::new("/"), false);
        let trial = Command::new(&words[0]).args(&words[1..]).args(["/bin/sh", "-c", ":"]).output();
        let trial = trial.context("cannot run bwrap")?;
        let said = String::from_utf8_lossy(&trial.stderr);
        ensure!(
            trial.status.success(),
            "bubblewrap cannot confine a command here: {}",
            said.trim()
        );
        Ok(bubblewrap)
    }

    pub fn protections(&self) -> Vec<Protection> {
        use Protection::*;
        vec![Files, FileAttributes, Processes, Signals, UnixSockets, Network]
    }

    /// The program and its arguments, to which the caller adds the command. `nests` is for a command
    /// that makes a sandbox of its own inside this one.
    pub fn command_line(&self, reach: &Reach, folder: &Path, nests: bool) -> Vec<OsString> {
        let mut words = vec![self.program.clone().into()];
        words.extend(FIXED.split(' ').map(Into::into));
        words.extend(reach.network.then(|| "--share-net".into()));
        // Linux lets root make an inner sandbox only with a capability, and it has none here.
        if nests && rustix::process::geteuid().is_root() {
            words.extend(["--unshare-user", "--uid", "65534", "--gid", "65534"].map(Into::into));
        }
        words.extend(mounts(reach));
        words.extend(["--chdir".into(), folder.into(), "--".into()]);
        words
    }
}

fn mounts(reach: &Reach) -> Vec<OsString> {
    let is_shown = |path: &&PathBuf| path.parent().is_some_and(|above| reach.can_read(above));
    let mut mounts: Vec<(&Path, Vec<OsString>)> = Vec::new();
    for path in reach.hidden.iter().filter(is_shown).filter(|path| !reach.can_read(path)) {
        match path.metadata() {
            Ok(it) if it.is_dir() => mounts.push((path, vec!["--tmpfs".into()])),
            Ok(_) => mounts.push((path, vec!["--ro-bind".into(), "/dev/null".into()])),
            Err(_) => {}
        }
    }
    for link in reach.links.iter().filter(|link| !is_shown(link)) {
        let target = fs::read_link(link).ok();
        mounts.extend(target.map(|target| (&**link, vec!["--symlink".into(), target.into()])));
    }
    let reads = reach.outermost_reads().filter(|path| !reach.can_write(path));
    mounts.extend(reads.map(|path| (path, vec!["--ro-bind-try".into(), path.into()])));
    mounts.extend(reach.write.iter().map(|path| (&**path, vec!["--bind".into(), path.into()])));
    // A folder must come before those inside it, or it would cover them.
    mounts.sort_by_key(|(path, _)| *path);
    mounts.into_iter().flat_map(|(path, how)| how.into_iter().chain([path.into()])).collect()
}
