//! Syntax colour for a diff. syntect names the scopes, and the style sheet has the colours.

use std::sync::LazyLock;
use std::time::{Duration, Instant};

use syntect::easy::ScopeRangeIterator;
use syntect::parsing::{ParseState, Scope, ScopeStack, SyntaxReference, SyntaxSet};

use super::parse::{File, Kind, Span};

/// A longer line stays plain, since a grammar's time can grow faster than a line's length.
const LONGEST_LINE_BYTES: usize = 1000;
/// The lines that are left after this time stay plain.
const TIME_LIMIT: Duration = Duration::from_secs(3);

static SYNTAXES: LazyLock<SyntaxSet> = LazyLock::new(two_face::syntax::extra_newlines);

/// The CSS class for each scope that has one. The first that fits a scope counts.
static CLASSES: LazyLock<Vec<(Scope, &str)>> = LazyLock::new(|| {
    let classes = [
        ("comment", "comment"),
        ("string", "string"),
        ("markup.raw", "string"),
        ("constant", "constant"),
        ("support.constant", "constant"),
        ("variable.language", "constant"),
        ("entity.other.attribute-name", "constant"),
        ("keyword", "keyword"),
        ("storage", "keyword"),
        ("entity.name", "name"),
        ("variable.function", "name"),
        ("support.function", "name"),
        ("support.macro", "name"),
        ("markup.heading", "name"),
        ("support.type", "type"),
        ("support.class", "type"),
        ("entity.other.inherited-class", "type"),
    ];
    classes.map(|(scope, class)| (Scope::new(scope).expect("it is a scope"), class)).into()
});

/// Reads the lines of one version of a file, from the start of a hunk on.
#[derive(Clone)]
struct Reader {
    state: ParseState,
    scopes: ScopeStack,
}

/// Gives their spans to the lines of each file whose language is known.
pub(super) fn paint(files: &mut [File]) {
    LazyLock::force(&SYNTAXES);
    let deadline = Instant::now() + TIME_LIMIT;
    for file in files {
        let Some(syntax) = syntax_of(&file.path) else { continue };
        // The old version needs a reader of its own only within a run of removed lines.
        let (mut new, mut old) = (Reader::new(syntax), None);
        for line in file.lines.iter_mut().take_while(|_| Instant::now() < deadline) {
            let reader = match line.kind {
                Kind::Note => continue,
                Kind::Hunk => {
                    (new, old) = (Reader::new(syntax), None);
                    continue;
                }
                Kind::Removed => old.get_or_insert_with(|| new.clone()),
                Kind::Added | Kind::Same => {
                    old = None;
                    &mut new
                }
            };
            line.spans = reader.spans(line.text).unwrap_or_default();
        }
    }
}

fn syntax_of(path: &str) -> Option<&'static SyntaxReference> {
    let name = path.rsplit('/').next()?;
    let by_extension = || SYNTAXES.find_syntax_by_extension(name.rsplit_once('.')?.1);
    // A grammar lists whole names, such as `Makefile`, among its extensions.
    SYNTAXES.find_syntax_by_extension(name).or_else(by_extension)
}

impl Reader {
    fn new(syntax: &SyntaxReference) -> Self {
        Self { state: ParseState::new(syntax), scopes: ScopeStack::new() }
    }

    /// The next line in pieces, unless it is too long or the grammar fails on it.
    fn spans<'a>(&mut self, text: &'a str) -> Option<Vec<Span<'a>>> {
        let line = (text.len() <= LONGEST_LINE_BYTES).then(|| format!("{text}\n"))?;
        let changes = self.state.parse_line(&line, &SYNTAXES).ok()?;
        // Where each run of one class starts.
        let mut starts = Vec::new();
        for (range, change) in ScopeRangeIterator::new(&changes, &line) {
            self.scopes.apply(change).ok()?;
            if !range.is_empty() && range.start < text.len() {
                starts.push((range.start, self.class()));
            }
        }
        starts.dedup_by_key(|(_, class)| *class);
        let ends = starts.iter().skip(1).map(|(start, _)| *start).chain([text.len()]);
        let span = |(&(start, class), end)| Some(Span { class, text: text.get(start..end)? });
        starts.iter().zip(ends).map(span).collect()
    }

    /// The class of the innermost scope that has one.
    fn class(&self) -> Option<&'static str> {
        let class_of = |scope: &Scope| CLASSES.iter().find(|(known, _)| known.is_prefix_of(*scope));
        self.scopes.as_slice().iter().rev().find_map(class_of).map(|(_, class)| *class)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::diff::parse;

    /// The classes in each line of a hunk of this file. No line may lose any of its text.
    fn classes(path: &str, hunk: &str) -> Vec<Vec<&'static str>> {
        let diff = format!("diff --git a/{path} b/{path}\n@@ -1 +1 @@\n{hunk}");
        let mut files = parse::files(&diff);
        paint(&mut files);
        let lines = &files[0].lines[1..];
        for line in lines.iter().filter(|line| !line.spans.is_empty()) {
            assert_eq!(String::from_iter(line.spans.iter().map(|span| span.text)), line.text);
        }
        lines.iter().map(|line| line.spans.iter().filter_map(|it| it.class).collect()).collect()
    }

    #[test]
    fn a_removed_line_that_opens_a_comment_does_not_colour_the_new_version() {
        let found = classes("src/a.rs", "-/* café\n-return\n+return \"é\"\n");
        assert_eq!(found, [&["comment"][..], &["comment"], &["keyword", "string"]]);
    }

    #[test]
    fn a_very_long_line_and_an_unknown_language_stay_plain() {
        let hunk = format!("+{}\n+1\n", "1,".repeat(LONGEST_LINE_BYTES));
        assert_eq!(classes("a.js", &hunk), [&[][..], &["constant"]]);
        assert!(classes("a.unheard-of", "+return 1\n")[0].is_empty());
    }
}
