//! A task's diff, with the line numbers that findings point to.

use askama::Template;
use axum::extract::Path;
use gateraft_proto::v1::{ReadDiffRequest, TaskRef};

use crate::error::{PageResult, render};
use crate::visitor::Visitor;

const MOST_BYTES_READ: usize = 8 << 20;
const MOST_FILES: usize = 1000;
/// The most bytes shown of the whole diff, and of one file. The second keeps a lock file from
/// hiding the other files.
const MOST_BYTES_SHOWN: usize = 1_000_000;
const MOST_BYTES_SHOWN_PER_FILE: usize = 200_000;
/// The fewest bytes that a line counts as, since a short line is as much work for a browser.
const LEAST_LINE_BYTES: usize = 100;

#[derive(Template)]
#[template(path = "diff.html")]
struct Diff<'a> {
    task: TaskRef,
    files: Vec<File<'a>>,
    is_cut: bool,
}

#[derive(Debug, Default)]
struct File<'a> {
    path: String,
    /// The first lines, as many as the limits allow.
    lines: Vec<Line<'a>>,
    bytes_shown: usize,
    hidden: usize,
    added: usize,
    removed: usize,
}

#[derive(Debug, PartialEq)]
struct Line<'a> {
    /// A CSS class: added, removed, same or note.
    kind: &'static str,
    /// The line's number in the new version of the file.
    number: Option<u64>,
    text: &'a str,
}

pub(crate) async fn show(
    visitor: Visitor,
    Path((project, id, commit)): Path<(String, String, String)>,
) -> PageResult {
    let (task, mut bytes) = (TaskRef { project, id }, Vec::new());
    while bytes.len() <= MOST_BYTES_READ {
        let (task, commit, offset) = (Some(task.clone()), commit.clone(), bytes.len() as u64);
        match visitor
            .client
            .read_diff(ReadDiffRequest { task, commit, offset, since: None })
            .await?
            .data
        {
            piece if piece.is_empty() => break,
            piece => bytes.extend_from_slice(&piece),
        }
    }
    let text = String::from_utf8_lossy(&bytes);
    let mut files = files(&text);
    let is_cut = bytes.len() > MOST_BYTES_READ || files.len() > MOST_FILES;
    files.truncate(MOST_FILES);
    Ok(render(&Diff { task, files, is_cut }))
}

/// Splits a diff into files and lines. The diff may be cut off anywhere, which the parsers that are
/// made for applying patches refuse.
fn files(diff: &str) -> Vec<File<'_>> {
    let (mut files, mut bytes_left) = (Vec::<File>::new(), MOST_BYTES_SHOWN);
    // The next line's number, from a file's first hunk on.
    let mut next: Option<u64> = None;
    for text in diff.lines() {
        if let Some(paths) = text.strip_prefix("diff --git ") {
            // A path may hold any character. The two paths have the same length, unless a rename
            // follows.
            let new = unquote(paths.get(paths.len() / 2 + 1..).unwrap_or_default());
            let path = new.strip_prefix("b/").unwrap_or(paths).into();
            files.push(File { path, ..File::default() });
            next = None;
            continue;
        }
        let Some(file) = files.last_mut() else { continue };
        if let Some(path) = text.strip_prefix("rename to ") {
            file.path = unquote(path);
        }
        let kind = match (next, text.bytes().next()) {
            (_, Some(b'@')) => {
                let start = text.split_once('+').and_then(|(_, new)| new.split([',', ' ']).next());
                next = start.and_then(|start| start.parse().ok());
                "note"
            }
            (None, _) if ["index ", "--- ", "+++ "].iter().any(|it| text.starts_with(it)) => {
                continue;
            }
            (Some(_), Some(b'+')) => "added",
            (Some(_), Some(b'-')) => "removed",
            (Some(_), Some(b' ') | None) => "same",
            _ => "note",
        };
        let number = next.filter(|_| matches!(kind, "added" | "same"));
        next = number.map(|number| number.saturating_add(1)).or(next);
        file.added += usize::from(kind == "added");
        file.removed += usize::from(kind == "removed");
        let cost = text.len().max(LEAST_LINE_BYTES);
        if file.hidden > 0 || cost > bytes_left.min(MOST_BYTES_SHOWN_PER_FILE - file.bytes_shown) {
            file.hidden += 1;
        } else {
            (bytes_left, file.bytes_shown) = (bytes_left - cost, file.bytes_shown + cost);
            file.lines.push(Line { kind, number, text });
        }
    }
    files
}

fn unquote(path: &str) -> String {
    let plain = gix_quote::ansi_c::undo(path.into());
    plain.map_or_else(|_| path.into(), |(plain, _)| plain.to_string())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lines_are_numbered_as_in_the_new_file_even_if_they_look_like_headers() {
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
                ("note", None),
                ("same", Some(9)),
                ("removed", None),
                ("added", Some(10)),
                ("note", None)
            ]
        );
        assert_eq!(lines(&files[1]), [("note", None)]);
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
