//! git, for a forge's own repository and for the checkout of the people who push to it.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use tempfile::TempDir;

use crate::Files;

/// A git command without the settings of whoever runs the tests.
fn command(user: &str) -> Command {
    let mut command = Command::new("git");
    command.env_clear().envs(std::env::var_os("PATH").map(|path| ("PATH", path)));
    command.env("GIT_CONFIG_GLOBAL", "/dev/null").env("GIT_CONFIG_NOSYSTEM", "1");
    command.env("GIT_TERMINAL_PROMPT", "0");
    command.args(["-c", &format!("user.name={user}")]);
    command.args(["-c", &format!("user.email={user}@example.invalid")]);
    command
}

/// Runs a command, and returns its output or its complaint.
pub(crate) fn output(command: &mut Command) -> Result<String, String> {
    let output = command.output().unwrap_or_else(|error| panic!("cannot run {command:?}: {error}"));
    let [stdout, stderr] = [output.stdout, output.stderr]
        .map(|bytes| String::from_utf8_lossy(&bytes).trim_end().to_owned());
    if output.status.success() { Ok(stdout) } else { Err(format!("{command:?}: {stdout}{stderr}")) }
}

/// A bare repository. It may belong to another account.
pub(crate) struct Git(pub PathBuf);

impl Git {
    pub fn command(&self) -> Command {
        let mut command = command("forge");
        command.arg("--git-dir").arg(&self.0);
        command
    }

    pub fn try_run(&self, args: &[&str]) -> Result<String, String> {
        output(self.command().args(args))
    }

    #[track_caller]
    pub fn run(&self, args: &[&str]) -> String {
        self.try_run(args).unwrap()
    }

    /// Each ref's commit, by the ref's full name.
    pub fn tips(&self) -> BTreeMap<String, String> {
        let listed = self.run(&["for-each-ref", "--format=%(refname) %(objectname)"]);
        let pairs = listed.lines().filter_map(|line| line.split_once(' '));
        pairs.map(|(name, commit)| (name.into(), commit.into())).collect()
    }

    /// The commit that a branch, a ref or a hash names.
    pub fn resolve(&self, name: &str) -> Option<String> {
        let name = format!("{name}^{{commit}}");
        self.try_run(&["rev-parse", "--verify", "--end-of-options", &name]).ok()
    }

    pub fn contains(&self, tip: &str, commit: &str) -> bool {
        self.try_run(&["merge-base", "--is-ancestor", commit, tip]).is_ok()
    }
}

/// The checkout in which people make their commits.
pub(crate) struct Checkout(TempDir);

impl Checkout {
    pub fn new() -> Self {
        let checkout = Self(TempDir::with_prefix("gateraft-checkout-").unwrap());
        checkout.git("nobody", &["init", "--initial-branch=main"]);
        checkout
    }

    /// Moves to `start`, which is a name or a hash in `origin`, whose address is `url`.
    pub fn reset(&self, origin: &Git, url: &str, start: &str) {
        let commit = origin.resolve(start).unwrap_or(start.into());
        if self.run("nobody", &["cat-file", "-e", &commit]).is_err() {
            self.git("nobody", &["fetch", "--prune", url, "+refs/*:refs/origin/*"]);
        }
        self.git("nobody", &["reset", "--hard", &commit]);
    }

    /// Commits the files, force-pushes that to the ref `target`, and returns the commit.
    pub fn push(&self, user: &str, url: &str, target: &str, files: Files) -> String {
        for (name, content) in files {
            let file = self.folder().join(name);
            fs::create_dir_all(file.parent().unwrap()).unwrap();
            fs::write(file, content).unwrap();
        }
        self.git(user, &["add", "--all"]);
        self.git(user, &["commit", "--message", "Change"]);
        self.git(user, &["push", "--force", url, &format!("HEAD:{target}")]);
        self.git(user, &["rev-parse", "HEAD"])
    }

    fn folder(&self) -> &Path {
        self.0.path()
    }

    /// Runs git as `user`. The stand-in's hook reads the name from `FORGE_USER`.
    fn run(&self, user: &str, args: &[&str]) -> Result<String, String> {
        output(command(user).current_dir(self.folder()).env("FORGE_USER", user).args(args))
    }

    #[track_caller]
    fn git(&self, user: &str, args: &[&str]) -> String {
        self.run(user, args).unwrap()
    }
}
