//! The account's running `gateraft dev`s. Each leaves a record, by which commands find it on any port.

use std::fs;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use crate::api::tokens::local_tokens;

/// A `gateraft dev` that runs, as its record describes it.
#[derive(Serialize, Deserialize)]
pub struct RunningDev {
    pub address: SocketAddr,
    /// Where it serves the page.
    pub page: SocketAddr,
    pub checkout: PathBuf,
    pub project: String,
    /// A hash of its local token, which tells it from a later process at the same address.
    process: u64,
}

/// The file of a [`RunningDev`], which goes when this is dropped.
pub struct Record(PathBuf);

impl RunningDev {
    /// Whether this process is in the dev's checkout, and not in another repository below that.
    pub fn is_here(&self) -> bool {
        let here = std::env::current_dir().unwrap_or_default();
        here.ancestors().find(|folder| folder.join(".git").exists()) == Some(&self.checkout)
    }
}

fn folder() -> Result<PathBuf> {
    Ok(local_tokens()?.0.with_file_name("dev"))
}

fn process_at(address: SocketAddr) -> Option<u64> {
    Some(xxh3_64(local_tokens().ok()?.find(address)?.as_bytes()))
}

impl Record {
    /// Records this process, which must have its local token for the address.
    pub fn write(
        address: SocketAddr,
        page: SocketAddr,
        checkout: &Path,
        project: &str,
    ) -> Result<Self> {
        let process = process_at(address).context("the local token is missing")?;
        let dev = RunningDev {
            address,
            page,
            checkout: checkout.into(),
            project: project.into(),
            process,
        };
        // One file for each checkout, so that killed processes leave no heap of them.
        let name = format!("{:016x}", xxh3_64(checkout.as_os_str().as_encoded_bytes()));
        let (folder, text) = (folder()?, serde_json::to_vec(&dev)?);
        let written =
            fs::create_dir_all(&folder).and_then(|()| fs::write(folder.join(&name), text));
        written.with_context(|| format!("cannot write in {}", folder.display()))?;
        Ok(Self(folder.join(name)))
    }
}

impl Drop for Record {
    fn drop(&mut self) {
        fs::remove_file(&self.0).ok();
    }
}

/// The account's running `gateraft dev`s, in the order of their addresses.
pub fn all() -> Vec<RunningDev> {
    let files =
        folder().ok().and_then(|folder| fs::read_dir(folder).ok()).into_iter().flatten().flatten();
    let devs = files.filter_map(|file| serde_json::from_slice(&fs::read(file.path()).ok()?).ok());
    let mut devs = Vec::from_iter(
        devs.filter(|dev: &RunningDev| process_at(dev.address) == Some(dev.process)),
    );
    devs.sort_by_key(|dev| dev.address);
    devs
}

/// The dev that a command is for: one that serves its project, and of those this checkout's first.
/// Failing that, it is this checkout's.
pub fn choose(devs: Vec<RunningDev>, project: Option<&str>) -> Option<RunningDev> {
    let fit = |dev: &RunningDev| (Some(&*dev.project) == project, dev.is_here());
    devs.into_iter().rev().max_by_key(fit).filter(|dev| fit(dev) != (false, false))
}
