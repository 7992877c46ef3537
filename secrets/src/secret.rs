//! What a rule finds, and the search loop that the rules share.

use std::ops::Range;

use regex::bytes::{Captures, Regex, RegexBuilder};

/// The longest match that is searched again for a secret inside it. This bounds how often one byte
/// is read.
const REREAD_BYTES: usize = 256;

/// A pattern for the hosts that RFC 2606 keeps for examples. `.test` and `localhost` are left out, since
/// real services run there.
pub(crate) const EXAMPLE_HOST: &str =
    r"(?:[\w-]+\.){0,4}(?:example\.(?:com|net|org)|[\w-]+\.(?:example|invalid))";

/// A piece of text that has the look of a secret.
pub(crate) struct Secret {
    pub kind: &'static str,
    /// Where it is. Its characters are ASCII, so this can index the text.
    pub at: Range<usize>,
    /// Whether it is a placeholder, a checksum or the like. Such a value is not reported, since an
    /// alarm stops a change. It is still masked, since that costs little.
    pub is_harmless: bool,
}

/// Compiles a pattern whose classes, such as `\w`, hold only ASCII.
pub(crate) fn compile(pattern: &str) -> Regex {
    RegexBuilder::new(pattern).unicode(false).build().expect("the patterns are valid")
}

/// What `judge` makes of each match of `regex`.
pub(crate) fn search(
    regex: &Regex,
    text: &str,
    judge: impl Fn(&Captures) -> Option<Secret>,
) -> Vec<Secret> {
    let (mut secrets, mut from) = (Vec::new(), 0);
    while let Some(groups) = regex.captures_at(text.as_bytes(), from) {
        let (whole, secret) = (groups.get_match(), judge(&groups));
        // A match that is no secret may hold one, as a connection string does.
        let is_settled = secret.as_ref().is_some_and(|secret| !secret.is_harmless);
        from = match is_settled || whole.len() > REREAD_BYTES {
            true => whole.end(),
            false => whole.start() + 1,
        };
        secrets.extend(secret);
    }
    secrets
}

/// Sorts the secrets, and joins those that overlap. The first keeps its kind.
pub(crate) fn merge(mut secrets: Vec<Secret>) -> Vec<Secret> {
    secrets.sort_by_key(|secret| secret.at.start);
    secrets.dedup_by(|later, earlier| {
        let overlaps = later.at.start < earlier.at.end;
        if overlaps {
            earlier.at.end = earlier.at.end.max(later.at.end);
        }
        overlaps
    });
    secrets
}
