//! The output of attempts, one file each, kept on the worker that ran them.

use std::cmp::Reverse;
use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::{Duration, Instant};

use anyhow::Result;
use bytes::Bytes;
use gateraft_proto::report_limits::READ_BYTES;

use crate::AttemptId;
use crate::files::listing::attempt_id_of;

/// The most output that a log takes. Beyond that, it takes only the excerpt of each command.
const OUTPUT_BYTES: usize = 16 * 1024 * 1024;
const KEEP_FOR: Duration = Duration::from_secs(14 * 24 * 60 * 60);
const KEEP_BYTES: u64 = 1024 * 1024 * 1024;
const PRUNE_EVERY: Duration = Duration::from_secs(60);

pub(crate) struct Logs {
    folder: PathBuf,
    last_pruned: Mutex<Instant>,
}

pub(crate) struct Log {
    file: File,
    output_bytes: usize,
}

impl Logs {
    pub fn open(folder: PathBuf) -> io::Result<Self> {
        fs::create_dir_all(&folder)?;
        prune(&folder, KEEP_BYTES);
        Ok(Self { folder, last_pruned: Mutex::new(Instant::now()) })
    }

    pub fn create(&self, attempt_id: AttemptId) -> io::Result<Log> {
        let mut last_pruned = self.last_pruned.lock().expect("no holder of the time panics");
        if last_pruned.elapsed() > PRUNE_EVERY {
            *last_pruned = Instant::now();
            let folder = self.folder.clone();
            tokio::task::spawn_blocking(move || prune(&folder, KEEP_BYTES));
        }
        Ok(Log { file: File::create(self.folder.join(attempt_id.to_string()))?, output_bytes: 0 })
    }

    pub fn read(&self, attempt_id: AttemptId, offset: u64) -> Result<Bytes> {
        let mut file = File::open(self.folder.join(attempt_id.to_string())).map_err(|error| {
            match error.kind() {
                io::ErrorKind::NotFound => io::Error::other(
                    "it has no log of this attempt: it never started there, or the log has expired",
                ),
                _ => error,
            }
        })?;
        file.seek(SeekFrom::Start(offset))?;
        let mut piece = Vec::new();
        file.take(READ_BYTES as u64).read_to_end(&mut piece)?;
        Ok(piece.into())
    }
}

impl Log {
    /// Another handle on the same log.
    pub fn try_clone(&self) -> io::Result<Self> {
        Ok(Self { file: self.file.try_clone()?, output_bytes: self.output_bytes })
    }

    /// Adds a line of gateraft's own.
    pub fn note(&mut self, line: &str) {
        self.write(&format!("[gateraft] {line}\n"));
    }

    pub fn output(&mut self, block: &str) {
        if !self.is_full() {
            self.output_bytes += block.len();
            self.write(block);
        }
    }

    pub fn is_full(&self) -> bool {
        self.output_bytes >= OUTPUT_BYTES
    }

    /// Appends the text. A log that cannot be written fails no step.
    fn write(&mut self, text: &str) {
        if let Err(error) = self.file.write_all(text.as_bytes()) {
            tracing::warn!("cannot write the attempt's log: {error}");
        }
    }
}

/// Removes the logs that are too old, and the oldest of those that do not fit in `keep_bytes`.
fn prune(folder: &Path, keep_bytes: u64) {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let describe = |entry: fs::DirEntry| {
        let metadata = entry.metadata().ok().filter(|_| attempt_id_of(&entry.path()).is_some())?;
        Some((Reverse(metadata.modified().ok()?), metadata.len(), entry.path()))
    };
    let mut newest_first: Vec<_> = entries.filter_map(describe).collect();
    newest_first.sort();
    let mut total = 0;
    for (Reverse(modified), bytes, path) in newest_first {
        total += bytes;
        if total > keep_bytes || modified.elapsed().is_ok_and(|age| age > KEEP_FOR) {
            fs::remove_file(path).ok();
        }
    }
}

#[cfg(test)]
mod tests {
    use std::time::SystemTime;

    use super::*;

    #[test]
    fn old_logs_go_first_and_other_files_never() {
        let folder = tempfile::tempdir().unwrap();
        let name = |sequence| AttemptId { cluster: 7, sequence }.to_string();
        for (name, days) in [(name(1), 15), (name(2), 13), (name(3), 1), ("notes.txt".into(), 99)] {
            let file = File::create(folder.path().join(name)).unwrap();
            file.set_len(10).unwrap();
            file.set_modified(SystemTime::now() - Duration::from_secs(days * 86_400)).unwrap();
        }
        let left = || {
            [name(1), name(2), name(3), "notes.txt".into()].map(|n| folder.path().join(n).exists())
        };

        prune(folder.path(), 100);
        assert_eq!(left(), [false, true, true, true]);
        prune(folder.path(), 15);
        assert_eq!(left(), [false, false, true, true]);
    }
}
