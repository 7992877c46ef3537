//! The error for input that is wrong whatever the state holds. The parsers of ids return it, and so
//! does the node's admission.

use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};

/// The name of a value, and what is wrong with it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[error("{field}: {cause}")]
pub struct Invalid {
    pub field: String,
    pub cause: String,
}

impl Invalid {
    pub fn new(field: impl Into<String>, cause: impl Into<String>) -> Self {
        Self { field: field.into(), cause: cause.into() }
    }

    /// The same error under another field name, such as the one that the caller's input uses.
    pub fn at(self, field: impl Into<String>) -> Self {
        Self::new(field, self.cause)
    }

    /// The same error, with `path` and a dot in front of its field.
    pub fn within(self, path: &str) -> Self {
        Self::new(format!("{path}.{}", self.field), self.cause)
    }

    /// Refuses a value that is larger than `max_bytes`.
    pub fn unless_within(field: &str, bytes: usize, max_bytes: usize) -> Result<(), Self> {
        if bytes > max_bytes {
            return Err(Self::new(field, format!("is {bytes} bytes; the limit is {max_bytes}")));
        }
        Ok(())
    }

    /// Refuses a text that is blank, holds a NUL, or is larger than `max_bytes`.
    pub fn unless_filled(field: &str, text: &str, max_bytes: usize) -> Result<(), Self> {
        Self::unless_within(field, text.len(), max_bytes)?;
        if text.trim().is_empty() {
            return Err(Self::new(field, "must not be empty"));
        }
        if text.contains('\0') {
            return Err(Self::new(field, "must not hold a NUL character"));
        }
        Ok(())
    }

    /// Refuses a number that is outside the range.
    pub fn unless_in(field: &str, value: u32, range: RangeInclusive<u32>) -> Result<(), Self> {
        if range.contains(&value) {
            return Ok(());
        }
        Err(Self::new(
            field,
            format!("is {value}; it must be {} to {}", range.start(), range.end()),
        ))
    }

    /// Refuses a list whose length is outside the range. `things` says what it lists.
    pub fn unless_counted(
        field: &str,
        count: usize,
        things: &str,
        range: RangeInclusive<usize>,
    ) -> Result<(), Self> {
        if range.contains(&count) {
            return Ok(());
        }
        let (least, most) = range.into_inner();
        Err(Self::new(field, format!("has {count} {things}; it must have {least} to {most}")))
    }
}
