//! The bytes of log entries and snapshots: a two-byte format, then MessagePack with named fields.
//!
//! The serde names of this crate's types are therefore stored. [`upgrade`] moves a cluster from one
//! format to the next, and [`v1`] has what only format 1 needs.

pub(crate) mod packed_task;
pub(crate) mod upgrade;
pub mod v1;

use std::io::{self, BufWriter, Write};

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::{Command, Entry, State};

/// The newest format that this program knows.
pub const NEWEST: u16 = 2;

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

fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<(u16, T), DecodeError> {
    let (format, body) = bytes.split_first_chunk().ok_or(DecodeError::Truncated)?;
    match u16::from_be_bytes(*format) {
        format @ 1..=NEWEST => Ok((format, rmp_serde::from_slice(body)?)),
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
        encode(self.format, &(self.at, &self.commands))
    }

    pub fn decode(bytes: &[u8]) -> Result<Self, DecodeError> {
        let (format, (at, commands)) = decode(bytes)?;
        Ok(Self { format, at, commands })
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
        let (_, mut state): (_, Self) = decode(bytes)?;
        state.index = state.derive_index();
        Ok(state)
    }

    /// A hash of the snapshot, which is equal on replicas that have applied the same entries.
    pub fn digest(&self) -> u64 {
        xxhash_rust::xxh3::xxh3_64(&self.encode())
    }
}
