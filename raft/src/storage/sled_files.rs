//! Repairs sled's files before they are opened. sled 0.34.7 cannot open what its own interrupted
//! start has left.

use std::fs::{self, File};
use std::io::{self, BufReader};
use std::path::Path;

use crate::storage::files::{if_present, remove_if_present};

/// The ending of an index that sled is still writing.
const DRAFT: &str = ".generating";
const READ_BYTES: usize = 1024 * 1024;

/// Repairs sled's folder `log`, which need not exist. No step here loses anything if it is
/// interrupted.
pub(crate) fn prepare(log: &Path) -> io::Result<()> {
    if read_through(&log.join("db"))? == 0 {
        // sled writes `conf` in two pieces before it makes `db`, and refuses a `conf` that has only
        // the first.
        remove_if_present(&log.join("conf"))?;
    }
    for entry in if_present(fs::read_dir(log))?.into_iter().flatten() {
        let draft = entry?.path();
        let name = draft.file_name().and_then(|name| name.to_str()?.strip_suffix(DRAFT));
        if let Some(name) = name {
            finish_or_remove(&draft, &log.join(name))?;
        }
    }
    Ok(())
}

/// Reads and syncs a file, and returns its length, which is 0 if it is missing.
///
/// sled takes a failed read for the end of its log, and erases the rest. This way the failure stops
/// the start, and sled's own reads are answered from the system's cache.
fn read_through(path: &Path) -> io::Result<u64> {
    let Some(file) = if_present(File::open(path))? else { return Ok(0) };
    // sled's index will rely on all that a killed process wrote, so that must be durable.
    file.sync_all()?;
    io::copy(&mut BufReader::with_capacity(READ_BYTES, file), &mut io::sink())
}

/// Gives a complete draft of an index its final name, and removes an incomplete one.
///
/// At each start sled writes `snap.*`, an index of its pages, and it reads the newest even if that
/// is a draft. A complete draft must be kept: sled may have run on it, and erased what an older
/// index needs.
fn finish_or_remove(draft: &Path, finished: &Path) -> io::Result<()> {
    if !is_whole(&fs::read(draft)?) {
        return fs::remove_file(draft);
    }
    File::open(draft)?.sync_all()?;
    fs::rename(draft, finished)
}

/// Whether an index is complete, so that it ends with the length of its body and the body's CRC-32.
fn is_whole(index: &[u8]) -> bool {
    let Some((rest, checksum)) = index.split_last_chunk() else { return false };
    let Some((body, length)) = rest.split_last_chunk() else { return false };
    !body.is_empty()
        && u64::from_le_bytes(*length) == body.len() as u64
        && u32::from_le_bytes(*checksum) == crc32fast::hash(body)
}
