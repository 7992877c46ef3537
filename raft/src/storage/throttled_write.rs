//! Writes a large file without holding up the log, which shares the processors and the disk.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::thread::sleep;
use std::time::Instant;

use crate::Contents;

const PIECE_BYTES: usize = 128 * 1024;
/// How much is written between two syncs. It is little, since a sync of the log also waits for
/// whatever else the drive has been given.
const BYTES_BETWEEN_SYNCS: usize = 1024 * 1024;
/// How long the writer sleeps after each piece, as a multiple of the time that the piece took to
/// encode.
const REST_PER_WORK: u32 = 4;

pub(crate) fn write(file: &mut File, contents: Contents) -> io::Result<()> {
    let paced = Paced { file, unsynced: 0, last_write: Instant::now() };
    let mut pieces = BufWriter::with_capacity(PIECE_BYTES, paced);
    contents(&mut pieces)?;
    pieces.flush()
}

/// A file that sleeps before each write, and syncs often.
struct Paced<'a> {
    file: &'a mut File,
    unsynced: usize,
    last_write: Instant,
}

impl Write for Paced<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        sleep(self.last_write.elapsed() * REST_PER_WORK);
        let written = self.file.write(&bytes[..bytes.len().min(BYTES_BETWEEN_SYNCS)])?;
        self.unsynced += written;
        if self.unsynced >= BYTES_BETWEEN_SYNCS {
            self.file.sync_data()?;
            self.unsynced = 0;
        }
        self.last_write = Instant::now();
        Ok(written)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.flush()
    }
}
