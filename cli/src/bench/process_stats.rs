//! What can be read off the benchmark's own replicas from outside.

use std::path::PathBuf;

use anyhow::Result;
use walkdir::WalkDir;

use crate::stage::{REPLICAS, Stage};

/// Each figure is that of the replica with the most.
pub(super) struct Gauges {
    processes: Vec<u32>,
    folders: Vec<PathBuf>,
}

impl Gauges {
    pub fn of(stage: &mut Stage) -> Result<Self> {
        let processes =
            REPLICAS.iter().map(|name| stage.process_id(name)).collect::<Result<_>>()?;
        Ok(Self { processes, folders: REPLICAS.map(|name| stage.folder().join(name)).into() })
    }

    /// Resident bytes: now, and the most so far.
    pub fn memory(&self) -> Option<(u64, u64)> {
        let each = self.processes.iter().filter_map(|id| resident(*id));
        each.reduce(|a, b| (a.0.max(b.0), a.1.max(b.1)))
    }

    pub fn disk_bytes(&self) -> u64 {
        let size = |folder: &PathBuf| {
            let files = WalkDir::new(folder).into_iter().flatten();
            files.filter_map(|file| file.metadata().ok()).map(|file| file.len()).sum()
        };
        self.folders.iter().map(size).max().unwrap_or(0)
    }

    /// A replica encodes its snapshot straight into the draft.
    pub fn building_a_snapshot(&self) -> impl Iterator<Item = &'static str> {
        let all = REPLICAS.into_iter().zip(&self.folders);
        all.filter(|(_, folder)| folder.join("snapshot.new").exists()).map(|(name, _)| name)
    }
}

#[cfg(target_os = "linux")]
fn resident(process: u32) -> Option<(u64, u64)> {
    let status = procfs::process::Process::new(process.try_into().ok()?).ok()?.status().ok()?;
    Some((status.vmrss? * 1024, status.vmhwm? * 1024))
}

#[cfg(not(target_os = "linux"))]
fn resident(_: u32) -> Option<(u64, u64)> {
    None
}
