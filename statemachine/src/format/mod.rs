//! The bytes of log entries and snapshots: a two-byte format, then MessagePack with named fields.
//! An entry of many commands is compressed, since most of it is the same names again and again.
//!
//! The serde names of this crate's types are therefore stored. [`upgrade`] moves a cluster from one
//! format to the next, and [`v1`] has what only format 1 needs.

pub(crate) mod packed_task;
pub(crate) mod upgrade;
pub mod v1;

use std::io::{self, BufWriter, Write};

use gateraft_guards::guard;
use lz4_flex::block as lz4;
use serde::Serialize;

use crate::{Command, Entry, State};

/// The newest format that this program knows.
pub const NEWEST: u16 = 2;

/// The fewest commands of an entry that is compressed.
const COMMANDS_TO_COMPRESS: usize = 8;
/// The byte that no MessagePack begins with. After it come the plain size and one block of LZ4.
const COMPRESSED: u8 = 0xc1;

/// Why an entry or a snapshot cannot be read.
#[derive(Debug, thiserror::Error)]
pub enum DecodeError {
    #[error(
        "the cluster's data has format {0}, and this gateraft knows up to format {NEWEST}; \
         run a newer gateraft"
    )]
    UnknownFormat(u16),
    #[error("the cluster's data ends before its format")]
    Truncated,
    #[error("the cluster's data cannot be read: {0}")]
    Malformed(#[from] rmp_serde::decode::Error),
    #[error("the cluster's data cannot be decompressed: {0}")]
    Compression(#[from] lz4::DecompressError),
}

fn write(out: &mut (impl Write + ?Sized), format: u16, value: &impl Serialize) -> io::Result<()> {
    out.write_all(&format.to_be_bytes())?;
    rmp_serde::encode::write_named(out, value).map_err(|error| match error {
        rmp_serde::encode::Error::InvalidValueWrite(cause) => cause.into(),
        other => io::Error::other(other),
    })
}

fn encode(format: u16, value: &impl Serialize) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(512);
    write(&mut bytes, format, value).expect("plain data always encodes to memory");
    bytes
}

fn split_format(bytes: &[u8]) -> Result<(u16, &[u8]), DecodeError> {
    let (format, body) = bytes.split_first_chunk().ok_or(DecodeError::Truncated)?;
    match u16::from_be_bytes(*format) {
        format @ 1..=NEWEST => Ok((format, body)),
        format => Err(DecodeError::UnknownFormat(format)),
    }
}

impl Command {
    /// About how many bytes this command adds to an entry.
    pub fn encoded_len(&self) -> usize {
        encode(NEWEST, self).len()
    }
}

impl Entry {
    /// The entry's bytes in the log.
    pub fn encode(&self) -> Vec<u8> {
        let plain = encode(self.format, &(self.at, &self.commands));
        if self.commands.len() < COMMANDS_TO_COMPRESS
            || self.format == 1 && guard!("format-1-is-plain")
        {
            return plain;
        }
        let (format, body) = plain.split_at(size_of::<u16>());
        [format, &[COMPRESSED], &lz4::compress_prepend_size(body)].concat()
    }

    pub fn decode(bytes: &[u8]) -> Result<Self, DecodeError> {
        let (format, body) = split_format(bytes)?;
        let (at, commands) = match body {
            [COMPRESSED, block @ ..] => {
                rmp_serde::from_slice(&lz4::decompress_size_prepended(block)?)?
            }
            plain => rmp_serde::from_slice(plain)?,
        };
        Ok(Self { format, at, commands })
    }

    /// About how large the entry with these bytes is without compression.
    pub fn plain_len(bytes: &[u8]) -> usize {
        match split_format(bytes) {
            Ok((_, [COMPRESSED, block @ ..]))
                if let Ok((len, _)) = lz4::uncompressed_size(block) =>
            {
                len
            }
            _ => bytes.len(),
        }
    }
}

impl State {
    /// The bytes of a snapshot, in the format in force.
    pub fn encode(&self) -> Vec<u8> {
        encode(self.format(), self)
    }

    /// Writes the bytes of [`Self::encode`] without holding them all in memory.
    pub fn write_to(&self, out: &mut dyn Write) -> io::Result<()> {
        let mut out = BufWriter::new(out);
        write(&mut out, self.format(), self).and_then(|()| out.flush())
    }

    /// Reads a snapshot, and rebuilds the index.
    pub fn decode(bytes: &[u8]) -> Result<Self, DecodeError> {
        let mut state: Self = rmp_serde::from_slice(split_format(bytes)?.1)?;
        state.index = state.derive_index();
        Ok(state)
    }

    /// A hash of the snapshot, which is equal on replicas that have applied the same entries.
    pub fn digest(&self) -> u64 {
        xxhash_rust::xxh3::xxh3_64(&self.encode())
    }
}
