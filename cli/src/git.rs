//! Running git in the user's checkout, or in the demo's.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

pub fn run(folder: &Path, args: &[&str]) -> Result<String> {
    let output =
        Command::new("git").current_dir(folder).args(args).output().context("cannot run git")?;
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr).trim());
    Ok(String::from_utf8_lossy(&output.stdout).trim_end_matches('\n').into())
}

/// The top folder of the checkout that we are in.
pub fn checkout() -> Result<PathBuf> {
    let top = run(Path::new("."), &["rev-parse", "--show-toplevel"]);
    Ok(top.context("run this inside a git checkout; `git init` makes one")?.into())
}
