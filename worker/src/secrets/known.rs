//! The values that the worker itself has passed to commands, to hide in output and to find in files.

use std::cmp::Reverse;

use gateraft_secrets::{HIDDEN, mask};

/// The values to hide, the longest first.
pub(crate) struct KnownSecrets(Vec<String>);

impl KnownSecrets {
    pub fn new(values: Vec<String>) -> Self {
        // Agents and scanners report in JSON, which escapes some characters.
        let escaped = |value: &String| {
            let quoted = serde_json::Value::from(value.as_str()).to_string();
            quoted[1..quoted.len() - 1].to_owned()
        };
        Self::from_forms(values.iter().map(escaped).chain(values.clone()).collect())
    }

    /// These values and more.
    pub fn with(&self, more: Vec<String>) -> Self {
        Self::from_forms([self.0.clone(), Self::new(more).0].concat())
    }

    fn from_forms(mut all: Vec<String>) -> Self {
        // One value may hold another.
        all.sort_by_key(|value| (Reverse(value.len()), value.clone()));
        all.dedup();
        Self(all)
    }

    pub fn hide(&self, text: &str) -> String {
        self.0.iter().fold(text.into(), |text, value| text.replace(value, HIDDEN))
    }

    /// Hides these values, and whatever else looks like a secret.
    pub fn mask(&self, text: &str) -> String {
        mask(&self.hide(text))
    }

    pub fn values(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(String::as_str)
    }

    /// How many bytes at the end of `text` may be the start of a value.
    pub fn partial_match_len(&self, text: &[u8]) -> usize {
        let overlap = |value: &String| {
            (1..value.len()).rfind(|length| text.ends_with(&value.as_bytes()[..*length]))
        };
        self.0.iter().filter_map(overlap).max().unwrap_or(0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_is_hidden_whole_also_in_json_and_at_the_edge_of_a_block() {
        let known = KnownSecrets::new(vec!["open".into(), "open\"sesame".into()]);
        assert_eq!(
            known.hide(r#"open"sesame {"a": "open\"sesame"}"#),
            r#"[secret] {"a": "[secret]"}"#
        );
        assert_eq!([&b"say open\"s"[..], b"say"].map(|text| known.partial_match_len(text)), [6, 0]);
    }
}
