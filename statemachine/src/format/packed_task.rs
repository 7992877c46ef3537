//! A task as the state holds it. Most tasks of a cluster are past their gates and are rarely read,
//! so those are packed into bytes. That takes a third of the memory, and a snapshot only has to
//! copy them.

use std::fmt;
use std::mem::take;
use std::ops::Range;
use std::sync::Arc;

use serde::de::value::MapAccessDeserializer;
use serde::de::{self, MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::{Phase, Status, Task, Timestamp};

/// The size of the largest task that is packed. A larger one is mostly text, which packing would
/// not shrink and each read would copy.
const LARGEST_PACKED_BYTES: u64 = 16 * 1024;

/// A row of the table of tasks.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum TaskRow {
    Plain(Arc<Task>),
    Packed(Arc<Packed>),
}

/// A packed task, with the few fields that lists and searches read without unpacking it.
#[derive(Debug, PartialEq)]
pub(crate) struct Packed {
    status: Status,
    has_concerns: bool,
    number: u64,
    last_event_number: u64,
    updated: Timestamp,
    /// Where `bytes` has the title.
    title: Range<u32>,
    /// The task as MessagePack without field names, so the order of its fields is part of the
    /// stored format.
    bytes: Box<[u8]>,
}

impl TaskRow {
    /// The task, unpacked if need be.
    pub fn task(&self) -> Arc<Task> {
        match self {
            Self::Plain(task) => task.clone(),
            Self::Packed(packed) => {
                Arc::new(rmp_serde::from_slice(&packed.bytes).expect("this program packed it"))
            }
        }
    }

    /// The task, unless it is packed. Only a task that is awaiting_user, done or cancelled is ever
    /// packed.
    pub fn plain(&self) -> Option<&Task> {
        if let Self::Plain(task) = self { Some(task) } else { None }
    }

    pub fn status(&self) -> Status {
        match self {
            Self::Plain(task) => task.status(),
            Self::Packed(packed) => packed.status.clone(),
        }
    }

    pub fn number(&self) -> u64 {
        match self {
            Self::Plain(task) => task.number,
            Self::Packed(packed) => packed.number,
        }
    }

    pub fn has_concerns(&self) -> bool {
        match self {
            Self::Plain(task) => !task.concerns().is_empty(),
            Self::Packed(packed) => packed.has_concerns,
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

    /// Puts a rule's copy in the row. The old task goes first, so that the history which the two
    /// share can grow in place.
    pub fn replace(&mut self, task: Task) {
        if let Self::Plain(old) = self
            && let Some(unshared) = Arc::get_mut(old)
        {
            *unshared = task;
        } else {
            *self = Self::Plain(task.into());
        }
        self.settle();
    }

    /// Adds the task's new events to its history, and packs the task if it is past its gates.
    fn settle(&mut self) {
        let Self::Plain(task) = self else { return };
        let task = Arc::make_mut(task);
        let events = Arc::make_mut(&mut task.events);
        events.extend(take(&mut task.new_events));
        if task.attempts.is_empty() {
            // A backlog may be long, and a new list has room for more than one event.
            events.shrink_to_fit();
        }
        let is_past_gates = task.phase == Phase::AwaitingUser || task.is_final();
        if is_past_gates && task.bytes() <= LARGEST_PACKED_BYTES {
            *self = Self::Packed(Packed::new(task).into());
        }
    }
}

impl From<Task> for TaskRow {
    fn from(task: Task) -> Self {
        let mut row = Self::Plain(task.into());
        row.settle();
        row
    }
}

impl Packed {
    fn new(task: &Task) -> Self {
        let mut bytes = Vec::with_capacity(task.bytes() as usize);
        rmp_serde::encode::write(&mut bytes, task).expect("plain data always encodes to memory");
        let title = task.spec.title.as_bytes();
        let start = memchr::memmem::find(&bytes, title).expect("text is packed as it is");
        Self {
            status: task.status(),
            has_concerns: !task.concerns().is_empty(),
            number: task.number,
            last_event_number: task.last_event_number(),
            updated: task.updated(),
            title: start as u32..(start + title.len()) as u32,
            bytes: bytes[..].into(),
        }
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
        // The task is packed again, so that its bytes are those that a replica gets by replaying
        // the log, whichever version wrote the snapshot.
        deserializer.deserialize_any(PackedOrPlain).map(Self::from)
    }
}

/// Reads a task that is either packed or plain.
struct PackedOrPlain;

impl<'de> Visitor<'de> for PackedOrPlain {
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
