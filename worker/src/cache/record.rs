//! What is known of a place's saved build.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};

use super::mirror::Stamps;

/// How long the kernel may take to write a file to the disk by itself.
const WRITE_BACK: Duration = Duration::from_secs(5 * 60);

/// Where a build comes from.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Origin {
    /// A hash of the project's `setup`.
    pub setup: u64,
    /// The commit of the base that it was last saved from.
    pub commit: String,
    /// The checks whose builds it holds, each as `<gate>/<check>`.
    pub checks: BTreeMap<String, BuiltCheck>,
}

/// A check whose files a saved build holds.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct BuiltCheck {
    /// A hash of the check's settings.
    pub settings: u64,
    pub commit: String,
    /// Whether the check has passed when it started from its own build. Some cannot, as after `mkdir`.
    pub is_proven: bool,
}

/// What is stored about a saved build.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Record {
    pub origin: Origin,
    /// The ignored files and folders of the worktree that the build has.
    pub paths: Vec<PathBuf>,
    /// When each of the commit's own files and folders was last modified.
    pub times: Vec<(PathBuf, (i64, i64))>,
    pub bytes: u64,
    /// The second in which it was saved.
    pub second: u64,
    boot: String,
}

/// A place's saved build, as the worker has it in memory.
pub(super) struct Saved {
    pub record: Record,
    pub stamps: Stamps,
    pub last_used: SystemTime,
    /// What this worker has learned since it started.
    pub lessons: Lessons,
}

/// What steps have found out about using a place's build.
#[derive(Clone, Default)]
pub(crate) struct Lessons {
    /// A command has failed with the build and passed without it. From then on, only what `setup` puts
    /// in the cache folder is saved.
    pub does_harm: bool,
    /// A newer base that a step has met.
    pub newer_base: Option<String>,
    /// The base on which a check reached no verdict, or whose build could not be saved.
    pub failed_base: Option<String>,
}

pub(super) fn folder_of(place: &Path) -> PathBuf {
    place.join("saved")
}

fn file_of(place: &Path) -> PathBuf {
    place.join("saved.json")
}

fn boot() -> String {
    fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default()
}

impl Saved {
    pub fn empty() -> Self {
        let (record, stamps, lessons) = Default::default();
        Self { record, stamps, lessons, last_used: SystemTime::now() }
    }

    /// Reads the record of a place's build, if that is whole. Nothing is synced. So a build from
    /// before the machine's last start counts only if the machine is known to have run on for long
    /// enough to write it.
    pub fn load(place: &Path) -> Option<Self> {
        let record: Record = serde_json::from_slice(&fs::read(file_of(place)).ok()?).ok()?;
        let last_used = file_of(place).metadata().and_then(|it| it.modified()).ok()?;
        let written = SystemTime::UNIX_EPOCH + Duration::from_secs(record.second) + WRITE_BACK;
        let is_whole = record.boot == boot() || last_used > written;
        (is_whole && folder_of(place).is_dir()).then(|| Self { record, last_used, ..Self::empty() })
    }

    pub fn store(&mut self, place: &Path) -> io::Result<()> {
        self.record.boot = boot();
        fs::write(file_of(place), serde_json::to_vec(&self.record)?)
    }

    /// Makes the files on disk count for nothing, until [`Self::store`].
    pub fn withdraw(place: &Path) -> io::Result<()> {
        match fs::remove_file(file_of(place)) {
            Err(error) if error.kind() != io::ErrorKind::NotFound => Err(error),
            _ => Ok(()),
        }
    }

    pub fn note_use(&mut self, place: &Path) {
        self.last_used = SystemTime::now();
        File::open(file_of(place)).and_then(|file| file.set_modified(self.last_used)).ok();
    }

    /// The room that the build takes. The place holds the saved files, and a copy for its next
    /// step.
    pub fn bytes_on_disk(&self) -> u64 {
        2 * self.record.bytes
    }
}
