//! Making plain text of what a tool wrote for a terminal.

use std::sync::LazyLock;

use regex::Regex;

use crate::findings::{shorten, shortened};

/// Codes can take several times the room of the text that they colour.
const ROOM_FOR_CODES: usize = 8;

/// A code whose escape character is spelled out or replaced, since XML cannot hold that character.
static SPELLED: LazyLock<Regex> = LazyLock::new(|| {
    let escape = r"(?i:&?\#x0*1b;?|&(?:amp;?)?\#0*27;|_x001b_|\\(?:x1b|u001b|u\{1b\}|0?33|e)|\^\[|[\u{241b}\u{fffd}])";
    let link = format!(r"\]8;\S*?(?:{escape}\\|\#x07)");
    Regex::new(&format!(r"{escape}(?:\[[0-9;:]*[mK]|\(B|{link})")).expect("it is valid")
});

/// A code whose escape character was dropped, or became a question mark.
static BARE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\??\[(?:[0-9][0-9;]*m|m(?-u:\b))").expect("it is valid"));

/// A bare code that ends a colour or a style. In a text without one, `[5m` is just text.
static BARE_RESET: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"\[(?:0+|2[2-9]|[34]9|39;49(?:;00)?)m(?:[^\]s]|$)|\?\[m").expect("it is valid")
});

/// The text without colour codes in any spelling, and cut to a size.
pub(super) fn plain(text: &str, max_bytes: usize) -> String {
    let text = without_controls(&shortened(text.trim(), max_bytes * ROOM_FOR_CODES));
    let text = SPELLED.replace_all(&text, "");
    let text = if BARE_RESET.is_match(&text) { BARE.replace_all(&text, "") } else { text };
    shorten(text.trim().into(), max_bytes)
}

/// The text without real escape codes, and with no control character but the line break.
pub(crate) fn without_controls(text: &str) -> String {
    if !text.contains(|c: char| c.is_control() && c != '\n') {
        return text.into();
    }
    let lines = text.replace("\r\n", "\n").replace('\r', "\n").replace('\t', "    ");
    // The library knows only the two-character form of a code's start.
    strip_ansi_escapes::strip_str(lines.replace('\u{9b}', "\x1b["))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn colour_codes_go_in_every_spelling() {
        let escapes =
            "\x1b #x1B &#27; &#x1b; &amp#27; _x001B_ \\u001b \\x1B \\033 \\e ^[ ␛ \u{fffd} ?";
        for e in escapes.split(' ').chain([""]) {
            let text = format!("{e}[1m{e}[38;5;9mgot{e}[0m [4], {e}[32mnot{e}[39m 3");
            assert_eq!(plain(&text, 100), "got [4], not 3", "{text}");
        }
        assert_eq!(plain("\u{9b}31ma\x1b[m\tb\r\nc\x07\0", 100), "a    b\nc");
        assert_eq!(plain("\x1b]8;;file:///a\x1b\\a.py\x1b]8;;\x1b\\", 100), "a.py");
        assert_eq!(plain("#x1B]8;;file:///a#x1B\\a.py#x1B]8;;#x1B\\", 100), "a.py");
    }

    #[test]
    fn text_that_only_looks_like_a_code_stays() {
        for text in ["rate(hits[5m]) > rate(hits[0m])", "took [1m 3s] [0ms]", "a[m] or b?[1]"] {
            assert_eq!(plain(text, 100), text);
        }
    }

    #[test]
    fn codes_do_not_count_toward_the_size() {
        assert_eq!(plain(&"\x1b[31ma\x1b[0m ".repeat(20), 40), ["a"; 20].join(" "));
    }
}
