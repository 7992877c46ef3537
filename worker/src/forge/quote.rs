//! Putting a task's text on a forge, where it must stay text.

use std::sync::LazyLock;

use regex::Regex;

use crate::output::text::shorten;
use crate::secrets::mask;

/// Quotes a text so that it mentions no one and closes no issue. A code block is not enough: a
/// squash merge can copy the body into a commit's message, where there are no blocks. So a
/// zero-width space also breaks each mention, reference and HTML comment, and each run of backticks
/// that would end the block.
pub(super) fn quote(text: &str, max_bytes: usize) -> String {
    static LIVE: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?i)[@#]\b|!\d|\bGH-|/issues/|/pull/|<!|``").expect("it is valid")
    });
    let text = mask(text).replace(|c: char| c.is_control() && !"\n\t".contains(c), "");
    let text = shorten(LIVE.replace_all(text.trim(), "$0\u{200b}").into(), max_bytes);
    format!("```text\n{text}\n```")
}
