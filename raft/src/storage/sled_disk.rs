//! The data folder: `format`, the sled database `log/`, and the files `commits` and `snapshot`.
//!
//! Only the `sled_` modules know sled. This one works round four faults of sled 0.34.7:
//!
//! - On Linux, `flush` calls `sync_file_range`, which leaves data in the drive's cache. So each
//!   flush is followed by a real sync of sled's file `db`.
//! - A page over about 128 KiB goes to a file in `blobs/` that sled never syncs. So values are
//!   stored in pieces small enough that no page grows that large.
//! - sled skips what it cannot read, as if that had never been written. So each commit stores a
//!   [`Checksums`] of all records, and its number goes to a file outside sled.
//! - After one kind of failed write, `flush` waits for ever. So [`Database`] looks for that.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use bytes::Bytes;
use gateraft_guards::guard;
use gateraft_proto::private_folder::make_private;
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::sled_handle::Database;
use crate::storage::files::{
    CommitCounter, damaged, draft_of, if_present, read_if_present, remove_if_present, replace_file,
};
use crate::storage::snapshot_file::{seal, unseal};
use crate::storage::{format_file, sled_files, throttled_write};
use crate::{Batch, Contents, Disk, Key};

/// The most bytes of a value that are stored under one key of sled.
const PIECE_BYTES: usize = 4096;
const CHECKSUMS_KEY: &[u8] = b"t";
/// The size of sled's cache. It is small, since the log is read only at the start.
const CACHE_BYTES: u64 = 4 * 1024 * 1024;
/// A file that is in the folder from the start of a restore to its end.
const RESTORING: &str = "restoring";
const OWN_ENTRIES: [&str; 6] =
    ["log", "commits", "snapshot", "snapshot.new", format_file::NAME, RESTORING];

/// A [`Disk`] in a data folder.
#[derive(Clone)]
pub struct SledDisk(Arc<Folder>);

struct Folder {
    path: PathBuf,
    db: Database,
    db_file: File,
    commit_counter: CommitCounter,
    /// The number of commits that the counter gave at the start.
    commits_seen: u64,
    checksums: Mutex<Checksums>,
    /// The lock on the folder. It is the last field, so that it is released last.
    _lock: File,
}

/// A checksum over all records, which shows when sled has lost one.
#[derive(Default)]
struct Checksums {
    commits: u64,
    /// The sum of all `hashes`.
    sum: u64,
    hashes: BTreeMap<Key, u64>,
}

impl Checksums {
    fn note(&mut self, key: Key, value: Option<&[u8]>) {
        let hash = value.map(|value| xxh3_64_with_seed(value, xxh3_64(&prefix_of(key))));
        let old = match hash {
            Some(hash) => self.hashes.insert(key, hash),
            None => self.hashes.remove(&key),
        };
        self.sum = self.sum.wrapping_add(hash.unwrap_or(0)).wrapping_sub(old.unwrap_or(0));
    }

    fn encode(&self) -> Vec<u8> {
        [self.commits, self.sum].map(u64::to_be_bytes).concat()
    }
}

impl SledDisk {
    /// Opens the data folder, and makes it if it is new.
    pub fn open(path: &Path) -> io::Result<Self> {
        let open = || {
            make_private(path, &OWN_ENTRIES)?;
            let lock = lock(path)?;
            if path.join(RESTORING).try_exists()? && guard!("unfinished-restore") {
                return Err(io::Error::other(
                    "`gateraft cluster restore` or `recover` did not finish making it; \
                     run that command again",
                ));
            }
            Folder::open(path, lock)
        };
        Self::opened(path, open())
    }

    /// Makes a new data folder, in an empty folder or over an unfinished restore. [`Self::open`]
    /// refuses it until [`Self::finish_restore`], since a half-made folder would look like an empty
    /// cluster.
    pub fn begin_restore(path: &Path) -> io::Result<Self> {
        let begin = || {
            make_private(path, &OWN_ENTRIES)?;
            // A failure to lock is reported second. A running replica's folder is also not empty,
            // and stopping the replica would not change that.
            let lock = lock(path);
            if !path.join(RESTORING).try_exists()? {
                ensure_empty(path)?;
            }
            let lock = lock?;
            File::create(path.join(RESTORING))?;
            File::open(path)?.sync_all()?;
            if_present(fs::remove_dir_all(path.join("log")))?;
            // Without the format file, `Folder::open` writes the other files anew.
            remove_if_present(&path.join(format_file::NAME))?;
            Folder::open(path, lock)
        };
        Self::opened(path, begin())
    }

    pub async fn finish_restore(&self) -> io::Result<()> {
        self.blocking(|folder| {
            fs::remove_file(folder.path.join(RESTORING))?;
            File::open(&folder.path)?.sync_all()
        })
        .await
    }

    fn opened(path: &Path, folder: io::Result<Folder>) -> io::Result<Self> {
        folder.map(|folder| Self(Arc::new(folder))).map_err(|error| in_folder(path, error))
    }

    /// Runs work on a thread that may block.
    async fn blocking<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Folder) -> io::Result<T> + Send + 'static,
    ) -> io::Result<T> {
        let folder = self.0.clone();
        let done = tokio::task::spawn_blocking(move || work(&folder)).await?;
        done.map_err(|error| in_folder(&self.0.path, error))
    }
}

#[async_trait]
impl Disk for SledDisk {
    async fn format(&self) -> io::Result<u32> {
        let missing = || damaged("it has no format file");
        self.blocking(move |folder| format_file::read(&folder.path)?.ok_or_else(missing)).await
    }

    async fn raise_format(&self, to: u32) -> io::Result<()> {
        self.blocking(move |folder| format_file::write(&folder.path, to)).await
    }

    async fn load(&self) -> io::Result<BTreeMap<Key, Bytes>> {
        self.blocking(Folder::load).await
    }

    async fn commit(&self, batch: Batch) -> io::Result<()> {
        self.blocking(|folder| folder.commit(batch)).await
    }

    async fn load_snapshot(&self) -> io::Result<Option<Bytes>> {
        self.blocking(|folder| read_if_present(&folder.path.join("snapshot"))).await
    }

    async fn save_snapshot(&self, contents: Contents) -> io::Result<()> {
        let write = |file: &mut File| throttled_write::write(file, contents);
        self.blocking(move |folder| replace_file(&folder.path, "snapshot", write)).await
    }
}

impl Folder {
    fn open(path: &Path, lock: File) -> io::Result<Self> {
        let log = path.join("log");
        match format_file::read(path)? {
            Some(format) => format_file::ensure_known(format, format_file::NEWEST_FORMAT)?,
            None if log.try_exists()? => {
                return Err(damaged("it has a log but no format file"));
            }
            None => {
                CommitCounter::create(path)?;
                format_file::write(path, 1)?;
            }
        }
        let (commit_counter, commits_seen) = CommitCounter::open(path)?;
        // A draft that a killed process has left may take up the disk space that this start needs.
        remove_if_present(&draft_of(path, "snapshot"))?;
        sled_files::prepare(&log)?;
        let config =
            sled::Config::new().path(&log).flush_every_ms(None).cache_capacity(CACHE_BYTES);
        let db = Database::new(reading(|| config.open())?)?;
        make_private(path, &OWN_ENTRIES)?;
        let db_file = File::open(log.join("db"))?;
        // What a killed process wrote can be read now, but may not be durable yet. It is synced
        // before Raft relies on it, and so are the folders that lead to it.
        db_file.sync_all()?;
        File::open(log.join("conf"))?.sync_all()?;
        for folder in log.canonicalize()?.ancestors().take(3) {
            File::open(folder)?.sync_all()?;
        }
        Ok(Self {
            path: path.into(),
            db,
            db_file,
            commit_counter,
            commits_seen,
            checksums: Mutex::default(),
            _lock: lock,
        })
    }

    fn load(&self) -> io::Result<BTreeMap<Key, Bytes>> {
        let mut sealed: BTreeMap<Key, Vec<u8>> = BTreeMap::new();
        let mut stored = Checksums::default().encode();
        for (name, piece) in reading(|| self.db.iter().collect::<sled::Result<Vec<_>>>())? {
            match &*name {
                CHECKSUMS_KEY => stored = piece.to_vec(),
                name => sealed.entry(key_of(name)?).or_default().extend_from_slice(&piece),
            }
        }
        let commits = stored.first_chunk().copied().map_or(0, u64::from_be_bytes);
        let (mut checksums, mut records) =
            (Checksums { commits, ..Checksums::default() }, BTreeMap::new());
        for (key, value) in sealed {
            let value = unseal(value.into())
                .ok_or_else(|| damaged(format!("the record {key:?} fails its checksum")))?;
            checksums.note(key, Some(&value));
            records.insert(key, value);
        }
        if commits < self.commits_seen && guard!("count-of-commits") {
            return Err(damaged(format!(
                "its log holds {commits} of {} writes",
                self.commits_seen
            )));
        }
        if checksums.encode() != stored && guard!("sum-of-records") {
            return Err(damaged("its log has lost a record"));
        }
        *self.checksums.lock().expect("no holder of the checksums panics") = checksums;
        Ok(records)
    }

    fn commit(&self, batch: Batch) -> io::Result<()> {
        let mut pieces = sled::Batch::default();
        let mut checksums = self.checksums.lock().expect("no holder of the checksums panics");
        for (key, value) in batch {
            checksums.note(key, value.as_deref());
            let prefix = prefix_of(key);
            for old in self.db.scan_prefix(&prefix).keys() {
                pieces.remove(old?);
            }
            let sealed = value.map(|value| seal(value.into())).unwrap_or_default();
            for (number, piece) in (0u32..).zip(sealed.chunks(PIECE_BYTES)) {
                pieces.insert([&prefix[..], &number.to_be_bytes()].concat(), piece);
            }
        }
        checksums.commits += 1;
        pieces.insert(CHECKSUMS_KEY, checksums.encode());
        self.db.apply_batch(pieces)?;
        self.db.flush()?;
        if guard!("real-sync") {
            self.db_file.sync_data()?;
        }
        self.commit_counter.note(checksums.commits)
    }
}

fn lock(path: &Path) -> io::Result<File> {
    let folder = File::open(path)?;
    folder.try_lock().map_err(|error| match error {
        fs::TryLockError::WouldBlock => io::Error::other("another replica is using it"),
        fs::TryLockError::Error(error) => error,
    })?;
    Ok(folder)
}

fn ensure_empty(path: &Path) -> io::Result<()> {
    for entry in fs::read_dir(path)? {
        if entry?.file_name() != "lost+found" {
            return Err(io::Error::other("it is not empty; give a new --data-dir"));
        }
    }
    Ok(())
}

/// What the sled keys of a record's pieces start with. Each piece's number follows.
fn prefix_of(key: Key) -> Vec<u8> {
    match key {
        Key::Identity => b"i".into(),
        Key::Vote => b"v".into(),
        Key::Purged => b"p".into(),
        Key::Entry(index) => [&b"e"[..], &index.to_be_bytes()].concat(),
    }
}

fn key_of(name: &[u8]) -> io::Result<Key> {
    let key = name.split_first().and_then(|(tag, rest)| match tag {
        b'i' => Some(Key::Identity),
        b'v' => Some(Key::Vote),
        b'p' => Some(Key::Purged),
        b'e' => Some(Key::Entry(u64::from_be_bytes(*rest.first_chunk()?))),
        _ => None,
    });
    key.ok_or_else(|| damaged("the log holds a record of an unknown kind"))
}

/// Runs a read of sled, and tells damage from a failure of the system, such as a full disk. A panic
/// counts as damage, since sled panics at some kinds of it.
fn reading<T>(read: impl FnOnce() -> sled::Result<T>) -> io::Result<T> {
    match catch_unwind(AssertUnwindSafe(read)) {
        Ok(Ok(value)) => Ok(value),
        Ok(Err(sled::Error::Io(error))) if error.kind() != io::ErrorKind::UnexpectedEof => {
            Err(error)
        }
        Ok(Err(error)) => Err(damaged(error)),
        Err(_) => Err(damaged("its log cannot be read")),
    }
}

fn in_folder(path: &Path, error: io::Error) -> io::Error {
    let cause = match error.kind() {
        io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => {
            format!("its disk is full: {error}; make room, and start again")
        }
        _ => error.to_string(),
    };
    io::Error::new(error.kind(), format!("data folder {}: {cause}", path.display()))
}
