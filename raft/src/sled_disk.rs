//! The data folder: `format`, the sled database `log/`, and the files `commits` and `snapshot`.
//!
//! This is the only module that knows sled, and it works round three faults of sled 0.34.7:
//!
//! - On Linux, `flush` calls `sync_file_range`, which leaves data in the drive's cache. So each
//!   flush is followed by a real sync of sled's file `db`.
//! - A page over about 128 KiB goes to a file in `blobs/` that sled never syncs. So values are
//!   stored in pieces small enough that no page grows that large.
//! - It passes over what it cannot read, as if that had never been written. So each commit stores a
//!   [`Tally`] of all records, and its number goes to a file outside sled.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::DirBuilderExt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use bytes::Bytes;
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use crate::folder_files::{Witness, damaged, read_if_present, replace_file};
use crate::snapshot_file::{seal, unseal};
use crate::{Batch, Contents, Disk, Key, paced_file};

const FORMAT: &str = "gateraft data folder, format 1";
const PIECE_BYTES: usize = 4096;
const TALLY: &[u8] = b"t";
/// The log is read only at the start, so sled needs little cache.
const CACHE_BYTES: u64 = 4 * 1024 * 1024;

#[derive(Clone)]
pub struct SledDisk(Arc<Folder>);

struct Folder {
    path: PathBuf,
    db: sled::Db,
    db_file: File,
    witness: Witness,
    /// What the witness said at the start.
    commits_seen: u64,
    tally: Mutex<Tally>,
    /// Declared last, so that it is released last.
    _lock: File,
}

#[derive(Default)]
struct Tally {
    commits: u64,
    /// Of `hashes`.
    sum: u64,
    hashes: BTreeMap<Key, u64>,
}

impl Tally {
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
        Folder::open(path)
            .map(|folder| Self(Arc::new(folder)))
            .map_err(|error| in_folder(path, error))
    }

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
        let write = |file: &mut File| paced_file::write(file, contents);
        self.blocking(move |folder| replace_file(&folder.path, "snapshot", write)).await
    }
}

impl Folder {
    fn open(path: &Path) -> io::Result<Self> {
        fs::DirBuilder::new().recursive(true).mode(0o700).create(path)?;
        let lock = File::open(path)?;
        lock.try_lock().map_err(|error| match error {
            fs::TryLockError::WouldBlock => io::Error::other("another replica is using it"),
            fs::TryLockError::Error(error) => error,
        })?;
        let log = path.join("log");
        match read_if_present(&path.join("format"))? {
            Some(format) if format.trim_ascii() == FORMAT.as_bytes() => {}
            Some(format) if !format.starts_with(FORMAT.trim_end_matches('1').as_bytes()) => {
                return Err(damaged("its format file cannot be read"));
            }
            Some(format) => {
                let format = String::from_utf8_lossy(format.trim_ascii());
                let cause = format!("it is marked {format:?}, and this gateraft knows {FORMAT:?}");
                return Err(io::Error::other(cause + "; run a newer gateraft"));
            }
            None if log.exists() => {
                return Err(damaged("it has a log but no format file"));
            }
            None => {
                Witness::create(path)?;
                replace_file(path, "format", |file| writeln!(file, "{FORMAT}"))?;
            }
        }
        let (witness, commits_seen) = Witness::open(path)?;
        let config =
            sled::Config::new().path(&log).flush_every_ms(None).cache_capacity(CACHE_BYTES);
        let db = reading(|| config.open())?;
        let db_file = File::open(log.join("db"))?;
        // What a killed process wrote is readable now, and must be durable before it is vouched
        // for. So must the names that lead to it.
        db_file.sync_all()?;
        File::open(log.join("conf"))?.sync_all()?;
        for folder in log.canonicalize()?.ancestors().take(3) {
            File::open(folder)?.sync_all()?;
        }
        Ok(Self {
            path: path.into(),
            db,
            db_file,
            witness,
            commits_seen,
            tally: Mutex::default(),
            _lock: lock,
        })
    }

    fn load(&self) -> io::Result<BTreeMap<Key, Bytes>> {
        let mut sealed: BTreeMap<Key, Vec<u8>> = BTreeMap::new();
        let mut stored = Tally::default().encode();
        for (name, piece) in reading(|| self.db.iter().collect::<sled::Result<Vec<_>>>())? {
            match &*name {
                TALLY => stored = piece.to_vec(),
                name => sealed.entry(key_of(name)?).or_default().extend_from_slice(&piece),
            }
        }
        let commits = stored.first_chunk().copied().map_or(0, u64::from_be_bytes);
        let (mut tally, mut records) = (Tally { commits, ..Tally::default() }, BTreeMap::new());
        for (key, value) in sealed {
            let value = unseal(value.into())
                .ok_or_else(|| damaged(format!("the record {key:?} fails its checksum")))?;
            tally.note(key, Some(&value));
            records.insert(key, value);
        }
        if commits < self.commits_seen {
            return Err(damaged(format!(
                "its log holds {commits} of {} writes",
                self.commits_seen
            )));
        }
        if tally.encode() != stored {
            return Err(damaged("its log has lost a record"));
        }
        *self.tally.lock().expect("no holder of the tally panics") = tally;
        Ok(records)
    }

    fn commit(&self, batch: Batch) -> io::Result<()> {
        let mut pieces = sled::Batch::default();
        let mut tally = self.tally.lock().expect("no holder of the tally panics");
        for (key, value) in batch {
            tally.note(key, value.as_deref());
            let prefix = prefix_of(key);
            for old in self.db.scan_prefix(&prefix).keys() {
                pieces.remove(old?);
            }
            let sealed = value.map(|value| seal(value.into())).unwrap_or_default();
            for (number, piece) in (0u32..).zip(sealed.chunks(PIECE_BYTES)) {
                pieces.insert([&prefix[..], &number.to_be_bytes()].concat(), piece);
            }
        }
        tally.commits += 1;
        pieces.insert(TALLY, tally.encode());
        self.db.apply_batch(pieces)?;
        self.db.flush()?;
        self.db_file.sync_data()?;
        self.witness.note(tally.commits)
    }
}

/// A piece is named by this prefix and its number.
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

/// sled meets some damage with a panic.
fn reading<T>(read: impl FnOnce() -> sled::Result<T>) -> io::Result<T> {
    match catch_unwind(AssertUnwindSafe(read)) {
        Ok(Ok(value)) => Ok(value),
        Ok(Err(sled::Error::Io(error))) if error.raw_os_error().is_some() => Err(error),
        Ok(Err(error)) => Err(damaged(error)),
        Err(_) => Err(damaged("its log cannot be read")),
    }
}

fn in_folder(path: &Path, error: io::Error) -> io::Error {
    io::Error::new(error.kind(), format!("data folder {}: {error}", path.display()))
}
