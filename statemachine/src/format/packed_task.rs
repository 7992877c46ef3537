//! A task as the state holds it. Most tasks of a cluster are through their gates and are rarely
//! read, so those are packed: a third of the memory, and a plain copy in a snapshot.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use serde::de::value::MapAccessDeserializer;
use serde::de::{self, MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::{Phase, Status, Task, Timestamp};

/// A larger task is mostly text, which packing would not shrink and each read would copy.
const LARGEST_PACKED_BYTES: u64 = 16 * 1024;

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum TaskRow {
    Plain(Arc<Task>),
    Packed(Arc<Packed>),
}

#[derive(Debug, PartialEq)]
pub(crate) struct Packed {
    status: Status,
    last_event_number: u64,
    updated: Timestamp,
    /// Where `bytes` has the title.
    title: Range<u32>,
    /// MessagePack without the fields' names, so their order is part of the stored format.
    bytes: Box<[u8]>,
}

impl TaskRow {
    pub fn task(&self) -> Arc<Task> {
        match self {
            Self::Plain(task) => task.clone(),
            Self::Packed(packed) => {
                Arc::new(rmp_serde::from_slice(&packed.bytes).expect("this program packed it"))
            }
        }
    }

    /// Only a task that is awaiting_user, done or cancelled can be missing here.
    pub fn plain(&self) -> Option<&Task> {
        if let Self::Plain(task) = self { Some(task) } else { None }
    }

    pub fn status(&self) -> Status {
        match self {
            Self::Plain(task) => task.status(),
            Self::Packed(packed) => packed.status.clone(),
        }
    }

    pub fn updated(&self) -> Timestamp {
        match self {
            Self::Plain(task) => task.updated(),
            Self::Packed(packed) => packed.updated,
        }
    }

    pub fn title(&self) -> &str {
        match self {
            Self::Plain(task) => &task.spec.title,
            Self::Packed(packed) => {
                let bytes = &packed.bytes[packed.title.start as usize..packed.title.end as usize];
                str::from_utf8(bytes).expect("they equal the title")
            }
        }
    }

    pub fn last_event_number(&self) -> u64 {
        match self {
            Self::Plain(task) => task.last_event_number(),
            Self::Packed(packed) => packed.last_event_number,
        }
    }
}

impl From<Task> for TaskRow {
    fn from(mut task: Task) -> Self {
        let is_through = task.phase == Phase::AwaitingUser || task.is_final();
        if !is_through || task.bytes() > LARGEST_PACKED_BYTES {
            if task.attempts.is_empty() {
                // A backlog may be long, and a new list has room for more than one event.
                task.events.shrink_to_fit();
            }
            return Self::Plain(task.into());
        }
        let mut bytes = Vec::with_capacity(task.bytes() as usize);
        rmp_serde::encode::write(&mut bytes, &task).expect("plain data always encodes to memory");
        let title = task.spec.title.as_bytes();
        let start = memchr::memmem::find(&bytes, title).expect("text is packed as it is");
        Self::Packed(Arc::new(Packed {
            status: task.status(),
            last_event_number: task.last_event_number(),
            updated: task.updated(),
            title: start as u32..(start + title.len()) as u32,
            bytes: bytes[..].into(),
        }))
    }
}

impl Serialize for TaskRow {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Plain(task) => task.serialize(serializer),
            Self::Packed(packed) => serializer.serialize_bytes(&packed.bytes),
        }
    }
}

impl<'de> Deserialize<'de> for TaskRow {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        // Packing it afresh gives the bytes that a replica gets from the log, whoever wrote these.
        deserializer.deserialize_any(EitherForm).map(Self::from)
    }
}

struct EitherForm;

impl<'de> Visitor<'de> for EitherForm {
    type Value = Task;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a task")
    }

    fn visit_bytes<E: de::Error>(self, bytes: &[u8]) -> Result<Task, E> {
        rmp_serde::from_slice(bytes).map_err(E::custom)
    }

    fn visit_map<A: MapAccess<'de>>(self, fields: A) -> Result<Task, A::Error> {
        Task::deserialize(MapAccessDeserializer::new(fields))
    }
}
