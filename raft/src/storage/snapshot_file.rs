//! A snapshot as it is stored and sent: a first line that names the file's layout, the
//! length-prefixed `SnapshotMeta`, the state machine's bytes, and a checksum of all three.

use std::io::{self, BufWriter, Write};

use bytes::{Buf, Bytes};
use gateraft_guards::planted;
use gateraft_proto::peer as pb;
use prost::Message;
use xxhash_rust::xxh3::{Xxh3, xxh3_64};

use crate::Contents;
use crate::storage::files::damaged;
use crate::types::{Snapshot, SnapshotMeta};
use crate::wire;

const MARK: &[u8] = b"gateraft snapshot, format 1\n";

/// Writes the file while the state machine encodes itself, so that the state is never in memory
/// twice. Returns the file's length.
pub(crate) fn write(
    file: &mut dyn Write,
    meta: &SnapshotMeta,
    machine: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> io::Result<u64> {
    let mut body = BufWriter::new(Summing { file, checksum: Xxh3::new(), bytes: 0 });
    body.write_all(MARK)?;
    body.write_all(&wire::meta_out(meta).encode_length_delimited_to_vec())?;
    machine(&mut body)?;
    let Summing { file, checksum, bytes } = body.into_inner()?;
    file.write_all(&checksum.digest().to_be_bytes()).map(|()| bytes + 8)
}

pub(crate) fn encode(meta: &SnapshotMeta, data: &[u8]) -> Bytes {
    let mut file = Vec::with_capacity(data.len() + 4096);
    write(&mut file, meta, |out| out.write_all(data)).expect("memory takes every write");
    file.into()
}

pub(crate) fn contents(data: Bytes) -> Contents {
    Box::new(move |out| out.write_all(&data))
}

pub(crate) fn decode(file: Bytes) -> io::Result<Snapshot> {
    if !file.starts_with(MARK) {
        return Err(damaged(
            "the snapshot does not begin as format 1 does, unless a newer gateraft wrote it",
        ));
    }
    let mut body = unseal(file)
        .filter(|body| body.len() >= MARK.len())
        .ok_or_else(|| damaged("the snapshot fails its checksum"))?;
    body.advance(MARK.len());
    let meta = wire::meta_in(pb::SnapshotMeta::decode_length_delimited(&mut body)?)?;
    Ok(Snapshot { meta, snapshot: body })
}

/// A writer that hashes and counts what passes through it.
struct Summing<'a> {
    file: &'a mut dyn Write,
    checksum: Xxh3,
    bytes: u64,
}

impl Write for Summing<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let written = self.file.write(bytes)?;
        self.checksum.update(&bytes[..written]);
        self.bytes += written as u64;
        Ok(written)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.flush()
    }
}

/// Appends a checksum.
pub fn seal(mut bytes: Vec<u8>) -> Vec<u8> {
    bytes.extend(xxh3_64(&bytes).to_be_bytes());
    bytes
}

/// Removes the checksum that [`seal`] appended. It gives `None` if the checksum is wrong.
pub fn unseal(sealed: Bytes) -> Option<Bytes> {
    let (body, checksum) = sealed.split_last_chunk()?;
    (xxh3_64(body) == u64::from_be_bytes(*checksum) || planted!("checksum"))
        .then(|| sealed.slice(..body.len()))
}
