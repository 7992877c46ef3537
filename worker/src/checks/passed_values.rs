//! Finds in an agent's work the values that the worker itself has passed to commands, whatever they
//! look like.

use std::sync::Arc;

use anyhow::Result;
use gateraft_proto::v1::{Finding, Revision};
use memchr::memmem;

use super::additions::{self, Change};
use super::findings::Exceptions;
use crate::workspace::LocalWorkspace;

const MESSAGE: &str = "this line holds the value of a variable that the worker passes to commands, \
    plain or encoded; remove it, and read the variable instead";

/// The places at which the revision adds such a value. One that the base has somewhere does not count.
pub(crate) async fn find(workspace: &LocalWorkspace, revision: &Revision) -> Result<Vec<Finding>> {
    let Revision { commit, base_commit, .. } = revision;
    let change = Change { clone: &workspace.clone, base_commit, commit };
    let forms = workspace.secrets.forms();
    if find_forms(change, forms.clone()).await?.is_empty() {
        return Ok(Vec::new());
    }
    // Each search of the base reads all of it, so that is done only after a find.
    let mut unknown_to_base = Vec::new();
    for form in forms {
        let grep = change.clone.git("grep").await?.args(["--quiet", "--no-recurse-submodules"]);
        if !grep.args(["-F", "-f", "-", base_commit]).input(form.clone()).yes_or_no().await?.0 {
            unknown_to_base.push(form);
        }
    }
    find_forms(change, unknown_to_base).await
}

async fn find_forms(change: Change<'_>, forms: Vec<String>) -> Result<Vec<Finding>> {
    if forms.is_empty() {
        return Ok(Vec::new());
    }
    let search = move |_: &[u8], new: &[u8]| {
        lines_with(&forms, new).into_iter().map(|line| (line, MESSAGE.into())).collect()
    };
    additions::find(change, "secrets", &Exceptions::new(&[])?, Arc::new(search)).await
}

/// The first line of each form that the bytes hold. Encoders wrap their lines, so line ends do not count.
fn lines_with(forms: &[String], bytes: &[u8]) -> Vec<u32> {
    let is_kept = |byte: &u8| !matches!(byte, b'\r' | b'\n' | 0);
    let joined: Vec<u8> = bytes.iter().copied().filter(is_kept).collect();
    let line_of = |place: usize| {
        let kept = bytes.iter().enumerate().filter(|(_, byte)| is_kept(byte));
        let start = kept.map(|(at, _)| at).nth(place).unwrap_or_default();
        1 + memchr::memchr_iter(b'\n', &bytes[..start]).count() as u32
    };
    let places = forms.iter().filter_map(|form| memmem::find(&joined, form.as_bytes()));
    let mut lines: Vec<_> = places.map(line_of).collect();
    lines.sort();
    lines.dedup();
    lines
}

#[cfg(test)]
mod tests {
    use base64::prelude::*;

    use super::*;
    use crate::secrets::KnownSecrets;

    #[test]
    fn a_value_is_found_plain_encoded_and_wrapped_but_a_short_one_is_not_looked_for() {
        let value = "correct horse/battery?>>";
        let forms = KnownSecrets::new(vec![value.into(), "test".into()]).forms();
        let encoded =
            ["", "u", "u:"].map(|start| BASE64_STANDARD.encode(format!("{start}{value}!")));
        let wrapped = format!("{}\r\n{}", &encoded[0][..9], &encoded[0][9..]);
        let utf16: String = value.chars().flat_map(|letter| [letter, '\0']).collect();
        let in_url = "correct%20horse%2Fbattery%3F%3E%3E".into();
        let others = [value.into(), in_url, hex::encode(value), wrapped, utf16];

        for text in encoded.iter().chain(&others) {
            assert_eq!(
                lines_with(&forms, format!("a test\n\nx={text};").as_bytes()),
                [3],
                "{text}"
            );
        }
        assert!(lines_with(&forms, b"a test of a correct horse").is_empty());
    }
}
