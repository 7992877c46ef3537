//! Making plain text of what a tool wrote for a terminal, and cutting text to a size.

const CUT: &str = "\n[...]\n";
/// How many times longer a text may be with its colour codes than without.
const ROOM_FOR_CODES: usize = 8;

/// The text without escape codes or controls, and cut to a size.
pub(crate) fn plain(text: &str, max_bytes: usize) -> String {
    let text = without_controls(&shortened(text.trim(), max_bytes * ROOM_FOR_CODES));
    shorten(text.trim().into(), max_bytes)
}

/// The text without escape codes, and with no control character but the line break.
pub(crate) fn without_controls(text: &str) -> String {
    without_escape_codes(&text.replace('\t', "    "))
}

/// The text without escape codes, and with no control character but the line break and the tab.
pub(crate) fn without_escape_codes(text: &str) -> String {
    let lines = text.replace("\r\n", "\n").replace('\r', "\n");
    // The library would drop tabs too.
    lines.split('\t').map(strip_ansi_escapes::strip_str).collect::<Vec<_>>().join("\t")
}

/// Cuts out the middle of a text that is too long. It leaves no part of a word, since a part of a
/// secret could not be masked.
pub(crate) fn shorten(text: String, max_bytes: usize) -> String {
    if text.len() <= max_bytes { text } else { shortened(&text, max_bytes) }
}

/// As [`shorten`], but copies only what it keeps.
pub(crate) fn shortened(text: &str, max_bytes: usize) -> String {
    if text.len() <= max_bytes {
        return text.into();
    }
    let half = (max_bytes - CUT.len()) / 2;
    let (start, end) = (text.floor_char_boundary(half), text.ceil_char_boundary(text.len() - half));
    let in_word = |c: char| c.is_ascii_alphanumeric() || "+/=_-.".contains(c);
    [text[..start].trim_end_matches(in_word), CUT, text[end..].trim_start_matches(in_word)].concat()
}

/// The text with one space in place of each run of white space, and none at its ends.
pub(crate) fn one_line(text: &str) -> String {
    Vec::from_iter(text.split_whitespace()).join(" ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cut_leaves_no_part_of_a_secret() {
        let text = format!("key: {} and then, {}: end", "s3-Cr".repeat(20), "t0_K".repeat(20));
        assert_eq!(shorten(text, 60), format!("key: {CUT}: end"));
    }

    #[test]
    fn escape_codes_and_controls_go() {
        let text = "\x1b[1m\x1b[38;5;9mgot\x1b[0m [4], \x1b[32mnot\x1b[39m 3";
        assert_eq!(plain(text, 100), "got [4], not 3");
        assert_eq!(plain("\x1b]8;;file:///a\x1b\\a.py\x1b]8;;\x1b\\", 100), "a.py");
        let text = "\x1b[31ma\x1b[m\tb\r\nc\x07\0";
        assert_eq!(plain(text, 100), "a    b\nc");
        assert_eq!(without_escape_codes(text), "a\tb\nc");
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
