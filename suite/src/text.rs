//! Small tools for text.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};

/// A regular expression that is compiled at its first use.
macro_rules! pattern {
    ($($part:expr),+ $(,)?) => {{
        static PATTERN: std::sync::LazyLock<regex::Regex> = std::sync::LazyLock::new(|| {
            regex::Regex::new(concat!($($part),+)).expect("the pattern is valid")
        });
        &*PATTERN
    }};
}
pub(crate) use pattern;

/// The text of a file, without a byte order mark, carriage returns or invalid bytes.
pub fn decode(bytes: &[u8]) -> String {
    let text: String = bytes.utf8_chunks().map(|it| it.valid()).collect();
    text.trim_start_matches('\u{feff}').replace("\r\n", "\n")
}

pub fn cut(text: &str, max_bytes: usize) -> &str {
    &text[..text.floor_char_boundary(max_bytes)]
}

pub fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|it: char| !it.is_alphanumeric() && it != '_').filter(|it| !it.is_empty())
}

/// Whether `word` is in a list whose entries are parted by spaces.
pub fn is_in(word: &str, list: &str) -> bool {
    has_entry(word.as_bytes(), list.as_bytes(), true)
}

/// Whether `text` starts with an entry of such a list.
pub fn starts_with_any(text: &str, list: &str) -> bool {
    has_entry(text.as_bytes(), list.as_bytes(), false)
}

/// Whether the text starts with an entry of the list or, with `is_whole`, is one. This runs for
/// nearly every token, and plain loops are fast even in an unoptimised build.
fn has_entry(text: &[u8], list: &[u8], is_whole: bool) -> bool {
    let (mut at, end, length) = (0, list.len(), text.len());
    while at < end {
        let start = at;
        while at < end && list[at] != b' ' && at - start < length && list[at] == text[at - start] {
            at += 1;
        }
        if (at == end || list[at] == b' ') && at > start && (!is_whole || at - start == length) {
            return true;
        }
        while at < end && list[at] != b' ' {
            at += 1;
        }
        at += 1;
    }
    false
}

pub fn hash(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

/// A set that holds each value some number of times.
pub struct Bag<T>(HashMap<T, usize>);

impl<T: Hash + Eq> Bag<T> {
    /// Takes one out, and tells whether there was one.
    pub fn take(&mut self, value: &T) -> bool {
        self.0.get_mut(value).filter(|it| **it > 0).map(|it| *it -= 1).is_some()
    }

    pub fn count(&self, value: &T) -> usize {
        self.0.get(value).copied().unwrap_or(0)
    }
}

impl<T: Hash + Eq> FromIterator<T> for Bag<T> {
    fn from_iter<I: IntoIterator<Item = T>>(values: I) -> Self {
        let mut counts = HashMap::new();
        values.into_iter().for_each(|it| *counts.entry(it).or_default() += 1);
        Self(counts)
    }
}

/// What `these` has more often than `those`, in order.
pub fn surplus<T: Hash + Eq>(
    these: impl IntoIterator<Item = T>,
    those: impl IntoIterator<Item = T>,
) -> Vec<T> {
    let mut those: Bag<T> = those.into_iter().collect();
    these.into_iter().filter(|it| !those.take(it)).collect()
}
