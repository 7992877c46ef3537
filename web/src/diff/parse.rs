//! Splits git's diff into files and numbered lines. The diff may be cut off anywhere, which the
//! parsers that are made for applying patches refuse.

/// The most bytes shown of the whole diff, and of one file. The second keeps a lock file from
/// hiding the other files.
const MOST_BYTES_SHOWN: usize = 1_000_000;
const MOST_BYTES_SHOWN_PER_FILE: usize = 200_000;
/// The fewest bytes that a line counts as, since a short line is as much work for a browser.
const LEAST_LINE_BYTES: usize = 100;
/// How the lines of a file's header start that say nothing to a reader.
const UNSHOWN_HEADERS: [&str; 4] = ["index ", "--- ", "+++ ", "similarity index "];

#[derive(Debug, Default)]
pub(super) struct File<'a> {
    pub path: String,
    /// Whether the file is new or deleted, in a word.
    pub fate: Option<&'static str>,
    /// The first lines, as many as the limits allow.
    pub lines: Vec<Line<'a>>,
    bytes_shown: usize,
    pub hidden: usize,
    pub added: usize,
    pub removed: usize,
}

#[derive(Debug)]
pub(super) struct Line<'a> {
    pub kind: Kind,
    /// The line's number in the new version of the file, or in the old one if it is removed.
    pub number: Option<u64>,
    /// Without the diff's sign.
    pub text: &'a str,
    /// The text in pieces of one colour each. Empty if the line is not coloured.
    pub spans: Vec<Span<'a>>,
}

#[derive(Debug, PartialEq)]
pub(super) struct Span<'a> {
    /// The CSS class of its colour, unless it is plain.
    pub class: Option<&'static str>,
    pub text: &'a str,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Kind {
    Added,
    Removed,
    Same,
    /// The header of a hunk.
    Hunk,
    /// A remark of git's, such as that a file is binary.
    Note,
}

/// The numbers of a hunk's next line, in the old and in the new version of the file.
struct Position {
    old: u64,
    new: u64,
}

impl Kind {
    pub fn class(self) -> &'static str {
        match self {
            Self::Added => "added",
            Self::Removed => "removed",
            Self::Same => "same",
            Self::Hunk | Self::Note => "note",
        }
    }
}

impl Line<'_> {
    /// Its number in the new version of the file, which is the one that findings name.
    pub fn new_number(&self) -> Option<u64> {
        self.number.filter(|_| self.kind != Kind::Removed)
    }
}

impl Position {
    /// Reads a header such as `@@ -7,2 +9,2 @@`.
    fn of_hunk(header: &str) -> Option<Self> {
        let start = |sign| header.split_once(sign)?.1.split([',', ' ']).next()?.parse().ok();
        Some(Self { old: start('-')?, new: start('+')? })
    }

    /// Steps over a line of this kind, and gives its number.
    fn pass(&mut self, kind: Kind) -> Option<u64> {
        let (number, old_step, new_step) = match kind {
            Kind::Added => (self.new, 0, 1),
            Kind::Removed => (self.old, 1, 0),
            Kind::Same => (self.new, 1, 1),
            Kind::Hunk | Kind::Note => return None,
        };
        *self =
            Self { old: self.old.saturating_add(old_step), new: self.new.saturating_add(new_step) };
        Some(number)
    }
}

pub(super) fn files(diff: &str) -> Vec<File<'_>> {
    let (mut files, mut bytes_left) = (Vec::<File>::new(), MOST_BYTES_SHOWN);
    // It is known from a file's first hunk on.
    let mut position: Option<Position> = None;
    for text in diff.lines() {
        if let Some(paths) = text.strip_prefix("diff --git ") {
            // A path may hold any character. The two paths have the same length, unless a rename
            // follows.
            let new = unquote(paths.get(paths.len() / 2 + 1..).unwrap_or_default());
            let path = new.strip_prefix("b/").unwrap_or(paths).into();
            files.push(File { path, ..File::default() });
            position = None;
            continue;
        }
        let Some(file) = files.last_mut() else { continue };
        let unsigned = text.get(1..).unwrap_or_default();
        let (kind, text) = match (&position, text.bytes().next()) {
            (_, Some(b'@')) => {
                position = Position::of_hunk(text);
                (Kind::Hunk, text)
            }
            (None, _) if file.take_header(text) => continue,
            (Some(_), Some(b'+')) => (Kind::Added, unsigned),
            (Some(_), Some(b'-')) => (Kind::Removed, unsigned),
            (Some(_), Some(b' ') | None) => (Kind::Same, unsigned),
            _ => (Kind::Note, text),
        };
        let number = position.as_mut().and_then(|position| position.pass(kind));
        file.added += usize::from(kind == Kind::Added);
        file.removed += usize::from(kind == Kind::Removed);
        let cost = text.len().max(LEAST_LINE_BYTES);
        if file.hidden > 0 || cost > bytes_left.min(MOST_BYTES_SHOWN_PER_FILE - file.bytes_shown) {
            file.hidden += 1;
        } else {
            (bytes_left, file.bytes_shown) = (bytes_left - cost, file.bytes_shown + cost);
            file.lines.push(Line { kind, number, text, spans: Vec::new() });
        }
    }
    files
}

impl File<'_> {
    /// Notes what a line of the file's header says. False if the line must be shown as it is, as
    /// for a link or a program.
    fn take_header(&mut self, line: &str) -> bool {
        match line {
            "new file mode 100644" => self.fate = Some("new"),
            "deleted file mode 100644" => self.fate = Some("deleted"),
            _ => match line.strip_prefix("rename to ") {
                Some(path) => self.path = unquote(path),
                None => return UNSHOWN_HEADERS.iter().any(|start| line.starts_with(start)),
            },
        }
        true
    }
}

fn unquote(path: &str) -> String {
    let plain = gix_quote::ansi_c::undo(path.into());
    plain.map_or_else(|_| path.into(), |(plain, _)| plain.to_string())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lines_are_numbered_as_in_their_files_even_if_they_look_like_headers() {
        let diff = "diff --git a/my notes b/my notes\nindex 1..2\n--- a/my notes\n+++ b/my notes\n\
                    @@ -7,2 +9,2 @@ a + b\n kept\n--- a/gone\n+++ b/new\n\\ No newline\n\
                    diff --git a/x.png b/x.png\nBinary files differ\n";
        let files = files(diff);
        let lines = |file: &File| -> Vec<_> {
            file.lines.iter().map(|line| (line.kind, line.number)).collect()
        };
        assert_eq!([&files[0].path, &files[1].path], ["my notes", "x.png"]);
        assert_eq!(
            lines(&files[0]),
            [
                (Kind::Hunk, None),
                (Kind::Same, Some(9)),
                (Kind::Removed, Some(8)),
                (Kind::Added, Some(10)),
                (Kind::Note, None)
            ]
        );
        assert_eq!(lines(&files[1]), [(Kind::Note, None)]);
    }

    #[test]
    fn a_path_is_read_whatever_it_holds() {
        for (header, path) in [
            ("a/a b/c.txt b/a b/c.txt", "a b/c.txt"),
            (r#""a/caf\303\251 \"1\"" "b/caf\303\251 \"1\"""#, "café \"1\""),
            ("a/old b/x b/y\nrename from old\nrename to x b/y", "x b/y"),
            ("a/o \"b/\\303\\251\"\nrename from o\nrename to \"\\303\\251\"", "é"),
        ] {
            assert_eq!(files(&format!("diff --git {header}"))[0].path, path);
        }
    }

    #[test]
    fn a_long_file_is_counted_whole_and_leaves_room_for_the_next() {
        let file = |name: &str, lines: usize| {
            format!("diff --git a/{name} b/{name}\n@@ -0,0 +1 @@\n{}", "+x\n".repeat(lines))
        };
        let diff = file("Cargo.lock", 50_000) + &file("main.rs", 3);
        let files = files(&diff);
        let sizes: Vec<_> = files.iter().map(|it| (it.added, it.lines.len(), it.hidden)).collect();
        assert_eq!(sizes, [(50_000, 2000, 48_001), (3, 4, 0)]);
    }
}
