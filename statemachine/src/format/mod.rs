//! The bytes of log entries and snapshots: a two-byte version, then MessagePack with named fields.
//!
//! The version is also the barrier for new rules. A leader stamps each entry with the version that
//! the state has, not with the newest that it knows. The first entry with a higher one moves the
//! whole cluster, at one log index, and a replica that does not know that version stops there.

use std::io::{self, BufWriter, Write};

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::{Command, Entry, State};

/// The newest version of the rules and their encoding that this program knows.
pub const VERSION: u16 = 1;

#[derive(Debug, thiserror::Error)]
pub enum DecodeError {
    #[error(
        "the cluster's data has format version {0}, and this gateraft knows up to {VERSION}; \
         run a newer gateraft"
    )]
    UnknownVersion(u16),
    #[error("the cluster's data ends before its format version")]
    Truncated,
    #[error("the cluster's data cannot be read: {0}")]
    Malformed(#[from] rmp_serde::decode::Error),
}

fn write(out: &mut (impl Write + ?Sized), version: u16, value: &impl Serialize) -> io::Result<()> {
    out.write_all(&version.to_be_bytes())?;
    rmp_serde::encode::write_named(out, value).map_err(|error| match error {
        rmp_serde::encode::Error::InvalidValueWrite(cause) => cause.into(),
        other => io::Error::other(other),
    })
}

fn encode(version: u16, value: &impl Serialize) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(512);
    write(&mut bytes, version, value).expect("plain data always encodes to memory");
    bytes
}

pub(crate) fn encoded_len(value: &impl Serialize) -> usize {
    encode(VERSION, value).len()
}

fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<(u16, T), DecodeError> {
    let (version, body) = bytes.split_first_chunk().ok_or(DecodeError::Truncated)?;
    match u16::from_be_bytes(*version) {
        version @ 1..=VERSION => Ok((version, rmp_serde::from_slice(body)?)),
        version => Err(DecodeError::UnknownVersion(version)),
    }
}

impl Command {
    /// About how much this command adds to an entry.
    pub fn encoded_len(&self) -> usize {
        encoded_len(self)
    }
}

impl Entry {
    pub fn encode(&self) -> Vec<u8> {
        encode(self.version, &(self.at, &self.commands))
    }

    pub fn decode(bytes: &[u8]) -> Result<Self, DecodeError> {
        let (version, (at, commands)) = decode(bytes)?;
        Ok(Self { version, at, commands })
    }
}

impl State {
    pub fn encode(&self) -> Vec<u8> {
        encode(self.version(), self)
    }

    /// The same bytes, without holding them all.
    pub fn write_to(&self, out: &mut dyn Write) -> io::Result<()> {
        let mut out = BufWriter::new(out);
        write(&mut out, self.version(), self).and_then(|()| out.flush())
    }

    pub fn decode(bytes: &[u8]) -> Result<Self, DecodeError> {
        let (_, mut state): (_, Self) = decode(bytes)?;
        state.index = state.derive_index();
        Ok(state)
    }

    /// Equal on replicas that have applied the same entries.
    pub fn digest(&self) -> u64 {
        xxhash_rust::xxh3::xxh3_64(&self.encode())
    }
}
