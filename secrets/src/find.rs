//! Runs every rule over a text.

use std::sync::LazyLock;

use base64::prelude::{BASE64_STANDARD_NO_PAD, Engine};
use regex::bytes::Regex;

use crate::secret::{Secret, compile};
use crate::{formats, places, private_key};

/// Everything that has the look of a secret. The pieces may overlap, and the rules that give the most
/// exact kind come first.
pub(crate) fn find(text: &str) -> Vec<Secret> {
    [by_form, in_base64, places::find].iter().flat_map(|rule| rule(text)).collect()
}

fn by_form(text: &str) -> Vec<Secret> {
    formats::find(text).into_iter().chain(private_key::find(text)).collect()
}

/// The runs of base64 that hold a token or a key, as in a Kubernetes secret or a `Basic` header.
fn in_base64(text: &str) -> Vec<Secret> {
    static RUN: LazyLock<Regex> = LazyLock::new(|| compile("[A-Za-z0-9+/]{24,}"));
    let runs = RUN.find_iter(text.as_bytes());
    runs.filter_map(|run| {
        let decoded =
            String::from_utf8(BASE64_STANDARD_NO_PAD.decode(run.as_bytes()).ok()?).ok()?;
        let inner = by_form(&decoded).into_iter().find(|secret| !secret.is_harmless)?;
        Some(Secret { at: run.range(), ..inner })
    })
    .collect()
}
