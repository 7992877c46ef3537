//! Finds in an agent's work the values that the worker itself has passed to commands, whatever they
//! look like.

use std::path::Path;
use std::sync::Arc;

use anyhow::Result;
use base64::Engine;
use base64::prelude::{BASE64_STANDARD_NO_PAD, BASE64_URL_SAFE_NO_PAD};
use gateraft_proto::v1::{Finding, Revision};
use memchr::memmem;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use super::additions::{self, CommitRange};
use crate::output::text::plain;
use crate::process::environment;
use crate::workspace::LocalWorkspace;

/// The shortest value that is looked for. A shorter one would be found in any large text.
const SHORTEST: usize = 8;
/// The last words of the names of variables that hold a setting, such as `NODE_ENV` or `AWS_REGION`.
const SETTINGS: [&str; 11] = [
    "ENV",
    "ENVIRONMENT",
    "STAGE",
    "MODE",
    "REGION",
    "LOCATION",
    "PROFILE",
    "MODEL",
    "VERSION",
    "LEVEL",
    "LOG",
];
/// The passwords of test databases and the like, which are words of honest code too.
const PLACEHOLDERS: [&str; 6] =
    ["password", "postgres", "changeme", "localhost", "development", "production"];
const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');

/// A text that gives away the value of a variable.
#[derive(Clone)]
struct Form {
    variable: String,
    text: String,
}

/// The places at which the revision adds such a value. One that the base has somewhere does not count.
pub(crate) async fn find(workspace: &LocalWorkspace, revision: &Revision) -> Result<Vec<Finding>> {
    let Revision { commit, base_commit, .. } = revision;
    let change = CommitRange { clone: &workspace.clone, base_commit, commit };
    let forms = forms_in(workspace);
    if find_forms(change, forms.clone()).await?.is_empty() {
        return Ok(Vec::new());
    }
    // Each search of the base reads all of it, so that is done only after a find.
    let mut unknown_to_base = Vec::new();
    for form in forms {
        let grep = change.clone.git("grep").await?.args(["--quiet", "--no-recurse-submodules"]);
        if !grep.args(["-F", "-f", "-", base_commit]).input(form.text.clone()).yes_or_no().await?.0
        {
            unknown_to_base.push(form);
        }
    }
    find_forms(change, unknown_to_base).await
}

/// Whether the text holds such a value.
pub(crate) fn are_in(workspace: &LocalWorkspace, text: &str) -> bool {
    !places(&forms_in(workspace), text.as_bytes()).is_empty()
}

/// An agent's words as plain text of this size, with each such value masked. They are withheld if
/// one is still in them, in some encoding.
pub(crate) fn fit_to_show(workspace: &LocalWorkspace, words: &str, max_bytes: usize) -> String {
    let words = workspace.secrets.mask(&plain(&workspace.secrets.mask(words), max_bytes));
    match are_in(workspace, &words) {
        true => "(its words are left out, since they hold a secret; see `task logs`)".into(),
        false => words,
    }
}

fn forms_in(workspace: &LocalWorkspace) -> Vec<Form> {
    let variables =
        environment::of_worker().map(|(name, value)| (name, value.to_string_lossy().into()));
    forms(workspace.secrets.values(), &Vec::from_iter(variables))
}

/// The forms of those values that may be secrets. `variables` are the worker's, by name.
fn forms<'a>(values: impl Iterator<Item = &'a str>, variables: &[(String, String)]) -> Vec<Form> {
    let is_setting = |name: &str| {
        name.rsplit('_').next().is_some_and(|last| SETTINGS.contains(&&*last.to_uppercase()))
    };
    let mut forms = Vec::new();
    for value in values.filter(|value| value.len() >= SHORTEST && !PLACEHOLDERS.contains(value)) {
        let holders = variables.iter().filter(|(_, whole)| whole.contains(value));
        // The shortest holder is the variable itself, and not one that quotes it.
        let variable = holders.min_by_key(|(name, whole)| (whole.len(), is_setting(name)));
        let variable = variable.map_or("a variable", |(name, _)| name);
        let is_path = value.starts_with('/') && Path::new(value).exists();
        if !is_setting(variable) && !is_path {
            let form = |text| Form { variable: variable.into(), text };
            forms.extend(encodings(value).into_iter().map(form));
        }
    }
    forms
}

/// The value itself, and its usual encodings.
fn encodings(value: &str) -> Vec<String> {
    let in_url = utf8_percent_encode(value, RESERVED).to_string();
    let mut forms = vec![value.into(), in_url, hex::encode(value), hex::encode_upper(value)];
    // Base64 takes three bytes at a time, so what precedes the value decides where a group starts.
    for skipped in 0..3 {
        let rest = &value.as_bytes()[skipped..];
        let groups = &rest[..rest.len() / 3 * 3];
        forms.extend([BASE64_STANDARD_NO_PAD, BASE64_URL_SAFE_NO_PAD].map(|it| it.encode(groups)));
    }
    forms.sort();
    forms.dedup();
    forms
}

async fn find_forms(change: CommitRange<'_>, forms: Vec<Form>) -> Result<Vec<Finding>> {
    if forms.is_empty() {
        return Ok(Vec::new());
    }
    additions::find(change, "secrets", None, Arc::new(move |_, new| places(&forms, new))).await
}

/// The first line of each form that the bytes hold. Encoders wrap their lines, so line ends do not count.
fn places(forms: &[Form], bytes: &[u8]) -> Vec<(u32, String)> {
    let is_kept = |byte: &u8| !matches!(byte, b'\r' | b'\n' | 0);
    let joined: Vec<u8> = bytes.iter().copied().filter(is_kept).collect();
    let place_of = |Form { variable, text }: &Form| {
        let kept = bytes.iter().enumerate().filter(|(_, byte)| is_kept(byte));
        let start = kept.map(|(at, _)| at).nth(memmem::find(&joined, text.as_bytes())?)?;
        let message = format!(
            "this line holds the value of {variable}, which the worker passes to commands, plain \
             or encoded; remove it, and read the variable instead"
        );
        Some((1 + memchr::memchr_iter(b'\n', &bytes[..start]).count() as u32, message))
    };
    let mut places: Vec<_> = forms.iter().filter_map(place_of).collect();
    places.sort();
    places.dedup();
    places
}

#[cfg(test)]
mod tests {
    use base64::prelude::*;

    use super::*;

    fn forms_of(variables: &[(&str, &str)]) -> Vec<Form> {
        let owned = variables.iter().map(|(name, value)| (name.to_string(), value.to_string()));
        forms(variables.iter().map(|(_, value)| *value), &Vec::from_iter(owned))
    }

    #[test]
    fn a_value_is_found_plain_encoded_and_wrapped_and_its_variable_is_named() {
        let value = "correct horse/battery?>>";
        let forms = forms_of(&[("DEPLOY", value)]);
        let encoded =
            ["", "u", "u:"].map(|start| BASE64_STANDARD.encode(format!("{start}{value}!")));
        let wrapped = format!("{}\r\n{}", &encoded[0][..9], &encoded[0][9..]);
        let utf16: String = value.chars().flat_map(|letter| [letter, '\0']).collect();
        let in_url = "correct%20horse%2Fbattery%3F%3E%3E".into();
        let others = [value.into(), in_url, hex::encode(value), wrapped, utf16];

        for text in encoded.iter().chain(&others) {
            let found = places(&forms, format!("a test\n\nx={text};").as_bytes());
            assert!(matches!(&found[..], [(3, said)] if said.contains("DEPLOY")), "{text}");
        }
        assert!(places(&forms, b"a correct horse").is_empty());
    }

    #[test]
    fn a_setting_a_placeholder_a_path_and_a_short_value_are_no_secrets() {
        let harmless = [
            ("NODE_ENV", "integration"),
            ("AWS_REGION", "us-east-1"),
            ("PGPASSWORD", "password"),
            ("KEY_FILE", env!("CARGO_MANIFEST_DIR")),
            ("API_KEY", "test"),
        ];
        assert!(forms_of(&harmless).is_empty());
        assert!(!forms_of(&[("NODE_ENV", "integration"), ("PIN", "integration")]).is_empty());
    }
}
