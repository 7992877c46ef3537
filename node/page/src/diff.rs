//! A task's diff, with the line numbers that findings point to.

use askama::Template;
use axum::extract::Path;
use gateraft_proto::v1::{ReadDiffRequest, TaskRef};

use crate::problem::{Shown, render};
use crate::visitor::Visitor;

const MOST_BYTES: usize = 1 << 20;
const MOST_LINES: usize = 10_000;

#[derive(Template)]
#[template(path = "diff.html")]
struct Diff<'a> {
    task: TaskRef,
    files: Vec<File<'a>>,
    is_cut: bool,
}

#[derive(Debug, Default)]
struct File<'a> {
    path: &'a str,
    lines: Vec<Line<'a>>,
}

#[derive(Debug, PartialEq)]
struct Line<'a> {
    /// A CSS class: added, removed, same or note.
    kind: &'static str,
    /// In the new version of the file.
    number: Option<u64>,
    text: &'a str,
}

pub(crate) async fn show(
    visitor: Visitor,
    Path((project, id, commit)): Path<(String, String, String)>,
) -> Shown {
    let (task, mut bytes) = (TaskRef { project, id }, Vec::new());
    while bytes.len() <= MOST_BYTES {
        let (task, commit, offset) = (Some(task.clone()), commit.clone(), bytes.len() as u64);
        match visitor.0.read_diff(ReadDiffRequest { task, commit, offset }).await?.data {
            piece if piece.is_empty() => break,
            piece => bytes.extend_from_slice(&piece),
        }
    }
    let text = String::from_utf8_lossy(&bytes);
    let is_cut = bytes.len() > MOST_BYTES || text.lines().nth(MOST_LINES).is_some();
    Ok(render(&Diff { task, files: files(text.lines().take(MOST_LINES)), is_cut }))
}

/// It takes a diff that is cut off anywhere, which the parsers made for applying patches refuse.
fn files<'a>(lines: impl Iterator<Item = &'a str>) -> Vec<File<'a>> {
    let mut files: Vec<File> = Vec::new();
    // The next line's number, from a file's first hunk on.
    let mut next: Option<u64> = None;
    for text in lines {
        if let Some(paths) = text.strip_prefix("diff --git ") {
            let path = paths.rsplit_once(" b/").map_or(paths, |(_, new)| new);
            files.push(File { path, lines: Vec::new() });
            next = None;
            continue;
        }
        let Some(file) = files.last_mut() else { continue };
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
        file.lines.push(Line { kind, number, text });
    }
    files
}

impl File<'_> {
    fn count(&self, kind: &str) -> usize {
        self.lines.iter().filter(|line| line.kind == kind).count()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lines_are_numbered_as_in_the_new_file_even_if_they_look_like_headers() {
        let diff = "diff --git a/my notes b/my notes\nindex 1..2\n--- a/my notes\n+++ b/my notes\n\
                    @@ -7,2 +9,2 @@ a + b\n kept\n--- a/gone\n+++ b/new\n\\ No newline\n\
                    diff --git a/x.png b/x.png\nBinary files differ\n";
        let files = files(diff.lines());
        let lines = |file: &File| -> Vec<_> {
            file.lines.iter().map(|line| (line.kind, line.number)).collect()
        };
        assert_eq!([files[0].path, files[1].path], ["my notes", "x.png"]);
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
}
