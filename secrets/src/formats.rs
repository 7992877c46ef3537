//! Finds the tokens that `formats.txt` describes.
//!
//! One pass looks for the marks of all formats. Only a format whose mark is there is compiled and
//! searched for, so a long table costs little, at the start and afterwards.

use std::collections::BTreeSet;
use std::sync::{LazyLock, OnceLock};

use aho_corasick::{AhoCorasick, AhoCorasickKind};
use regex::bytes::{Captures, Regex};

use crate::appearance::{is_placeholder, reads_as_words};
use crate::secret::{Secret, compile, search};
use crate::web_token::is_sample_or_expired;

/// What the table's abbreviations stand for. Base64 may be escaped for a URL or for JSON.
const ABBREVIATIONS: [(&str, &str); 6] = [
    (r"\g", r"\h{8}(?:-\h{4}){3}-\h{12}"),
    (r"\a", "[A-Za-z0-9]"),
    (r"\l", "[a-z0-9]"),
    (r"\h", "[0-9A-Fa-f]"),
    (r"\m", r"(?:[A-Za-z0-9+/]|%2[BF]|\\/)"),
    (r"\u", r"[\w-]"),
];

/// One line of the table.
struct Format {
    kind: &'static str,
    before_mark: &'static str,
    marks: Vec<&'static str>,
    after_mark: &'static str,
    regex: OnceLock<Regex>,
}

struct Table {
    formats: Vec<Format>,
    marks: AhoCorasick,
    /// For each mark, the index of its format.
    owners: Vec<usize>,
}

static TABLE: LazyLock<Table> = LazyLock::new(|| {
    let lines = include_str!("formats.txt").lines();
    let formats: Vec<_> =
        lines.filter(|line| !line.is_empty() && !line.starts_with('#')).map(Format::new).collect();
    let (marks, owners): (Vec<&str>, _) = formats
        .iter()
        .enumerate()
        .flat_map(|(index, format)| format.marks.iter().map(move |mark| (*mark, index)))
        .unzip();
    let marks = AhoCorasick::builder().kind(Some(AhoCorasickKind::DFA)).build(marks);
    Table { formats, marks: marks.expect("the marks are few"), owners }
});

pub(crate) fn find(text: &str) -> Vec<Secret> {
    let Table { formats, marks, owners } = &*TABLE;
    let mut present: BTreeSet<_> =
        (0..formats.len()).filter(|index| formats[*index].marks.is_empty()).collect();
    for mark in marks.find_overlapping_iter(text) {
        let index = owners[mark.pattern()];
        if !formats[index].before_mark.is_empty() || can_start(text, mark.start()) {
            present.insert(index);
        }
    }
    let formats = present.into_iter().map(|index| &formats[index]);
    formats.flat_map(|it| search(it.regex(), text, |groups| it.judge(text, groups))).collect()
}

impl Format {
    fn new(line: &'static str) -> Self {
        let (kind, pattern) = line.split_once("  ").expect("a line has two columns");
        let pattern = pattern.trim_start();
        let (before_mark, rest) = pattern.split_once('<').unwrap_or(("", pattern));
        let (marks, after_mark) = rest.split_once('>').unwrap_or(("", rest));
        let marks = marks.split_whitespace().collect();
        Self { kind, before_mark, marks, after_mark, regex: OnceLock::new() }
    }

    /// The whole pattern. Its one group is the mark.
    fn regex(&self) -> &Regex {
        self.regex.get_or_init(|| {
            let [before, after] = [self.before_mark, self.after_mark].map(|part| {
                let expand = |part: String, (short, long)| part.replace(short, long);
                ABBREVIATIONS.into_iter().fold(part.to_owned(), expand)
            });
            let marks: Vec<_> = self.marks.iter().map(|mark| regex::escape(mark)).collect();
            compile(&format!("{before}({}){after}", marks.join("|")))
        })
    }

    fn judge(&self, text: &str, groups: &Captures) -> Option<Secret> {
        let (at, mark) = (groups.get_match().range(), groups.get(1)?);
        let goes_on = text.as_bytes().get(at.end).is_some_and(u8::is_ascii_alphanumeric);
        if goes_on || !can_start(text, at.start) {
            return None;
        }
        let body = [&text[at.start..mark.start()], &text[mark.end()..at.end]].concat();
        if reads_as_words(&body) {
            return None;
        }
        let is_harmless = is_placeholder(&body) || is_sample_or_expired(&text[at.clone()]);
        Some(Secret { kind: self.kind, at, is_harmless })
    }
}

/// Whether a token can start here: not within a word, unless that is an escape such as `\n`, `%20`
/// or a terminal's colour.
fn can_start(text: &str, at: usize) -> bool {
    static ESCAPE: LazyLock<Regex> = LazyLock::new(|| {
        compile(r"(?:\\[0abfnrtv]|(?:%(?:25)?|\\x|\\u00|=)[[:xdigit:]]{2}|\[[\d;]*[mK])$")
    });
    let before = &text.as_bytes()[at.saturating_sub(16)..at];
    !before.last().is_some_and(u8::is_ascii_alphanumeric) || ESCAPE.is_match(before)
}
