//! An XML element's name and attributes, read as loosely as test runners write them.

use std::sync::LazyLock;

use quick_xml::escape::unescape;
use quick_xml::events::BytesStart;
use regex::{Captures, Regex};

use crate::output::text::plain;

/// An element. Its name and those of its attributes are in lower case, and have no namespace.
pub(super) struct Element {
    pub name: String,
    attributes: Vec<(String, String)>,
}

impl Element {
    pub fn new(tag: &BytesStart) -> Self {
        let name = |bytes: &[u8]| String::from_utf8_lossy(bytes).to_ascii_lowercase();
        let mut attributes = tag.html_attributes();
        let attributes = attributes.with_checks(false).flatten().map(|attribute| {
            let value = unescaped(&String::from_utf8_lossy(&attribute.value));
            (name(attribute.key.local_name().as_ref()), value)
        });
        Self { name: name(tag.local_name().as_ref()), attributes: attributes.collect() }
    }

    /// An attribute's value. `None` if it is missing or empty.
    pub fn get(&self, key: &str) -> Option<&str> {
        let (_, value) = self.attributes.iter().find(|(name, _)| name == key)?;
        Some(value.trim()).filter(|value| !value.is_empty())
    }

    /// The first value of these attributes that is one of the words.
    pub fn says(&self, keys: &[&str], words: &[&str]) -> Option<&str> {
        let mut values = keys.iter().filter_map(|key| self.get(key));
        values.find(|value| words.iter().any(|word| word.eq_ignore_ascii_case(value)))
    }
}

/// A report's text without colour codes, and cut to a size. XML cannot hold the escape character, so
/// pytest writes it as `#x1B`, and Maven's Surefire as `&amp#27;`.
pub(super) fn message_text(text: &str, max_bytes: usize) -> String {
    plain(&text.replace("#x1B", "\x1b").replace("&amp#27;", "\x1b"), max_bytes)
}

/// Resolves references such as `&amp;`. One that XML does not know stays as it is written, so that
/// the rest is still read.
pub(super) fn unescaped(text: &str) -> String {
    static REFERENCE: LazyLock<Regex> =
        LazyLock::new(|| Regex::new("&#?[0-9A-Za-z]+;").expect("it is valid"));
    let resolve = |found: &Captures| unescape(&found[0]).unwrap_or(found[0].into()).into_owned();
    REFERENCE.replace_all(text, resolve).into()
}
