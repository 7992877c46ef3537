//! The memory and the disk space that the benchmark's own replicas use.

use std::path::PathBuf;

use anyhow::Result;
use walkdir::WalkDir;

use crate::local_cluster::{LocalCluster, REPLICAS};

/// The replicas' processes and data folders. Each figure is the highest among the replicas.
pub struct ProcessStats {
    processes: Vec<u32>,
    folders: Vec<PathBuf>,
}

impl ProcessStats {
    pub fn of(cluster: &mut LocalCluster) -> Result<Self> {
        let processes =
            REPLICAS.iter().map(|name| cluster.process_id(name)).collect::<Result<_>>()?;
        Ok(Self { processes, folders: REPLICAS.map(|name| cluster.folder().join(name)).into() })
    }

    /// The resident bytes at this moment, and at their peak.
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

    /// The replicas that are building a snapshot. The file `snapshot.new` exists for all of that
    /// time.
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
