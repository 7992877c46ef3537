//! The values that the worker itself has passed to commands, to hide in output and to find in files.

use std::cmp::Reverse;
use std::path::Path;

use base64::Engine;
use base64::prelude::{BASE64_STANDARD_NO_PAD, BASE64_URL_SAFE_NO_PAD};
use gateraft_secrets::{HIDDEN, mask};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

/// The shortest value that is looked for in files. A shorter one would be found in any large text.
const SHORTEST_IN_FILES: usize = 8;
const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');

/// The values to hide, the longest first.
pub(crate) struct KnownSecrets(Vec<String>);

impl KnownSecrets {
    pub fn new(values: Vec<String>) -> Self {
        // Agents and scanners report in JSON, which escapes some characters.
        let escaped = |value: &String| {
            let quoted = serde_json::Value::from(value.as_str()).to_string();
            quoted[1..quoted.len() - 1].to_owned()
        };
        let mut all: Vec<_> = values.iter().map(escaped).chain(values.clone()).collect();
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

    /// The texts that would give a value away in a file: the value itself, and the usual encodings.
    /// A value that names a file or a folder of this machine is no secret.
    pub fn forms(&self) -> Vec<String> {
        let is_path = |value: &str| value.starts_with('/') && Path::new(value).exists();
        let values = self.0.iter().filter(|it| it.len() >= SHORTEST_IN_FILES && !is_path(it));
        let mut forms: Vec<_> = values.flat_map(|value| forms_of(value)).collect();
        forms.sort();
        forms.dedup();
        forms
    }

    /// How many bytes at the end of `text` may be the start of a value.
    pub fn partial_match_len(&self, text: &[u8]) -> usize {
        let overlap = |value: &String| {
            (1..value.len()).rfind(|length| text.ends_with(&value.as_bytes()[..*length]))
        };
        self.0.iter().filter_map(overlap).max().unwrap_or(0)
    }
}

fn forms_of(value: &str) -> Vec<String> {
    let in_url = utf8_percent_encode(value, RESERVED).to_string();
    let mut forms = vec![value.into(), in_url, hex::encode(value), hex::encode_upper(value)];
    // Base64 takes three bytes at a time, so what precedes the value decides where a group starts.
    for skipped in 0..3 {
        let rest = &value.as_bytes()[skipped..];
        let groups = &rest[..rest.len() / 3 * 3];
        forms.extend([BASE64_STANDARD_NO_PAD, BASE64_URL_SAFE_NO_PAD].map(|it| it.encode(groups)));
    }
    forms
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
