//! An issue's text as a task's. It has only what the person who gave the label could see.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use pulldown_cmark::{Event, Parser, Tag};
use regex::Regex;

use crate::forge::Issue;
use crate::output::text::without_escape_codes;

/// The title and the prompt.
pub(super) fn of(issue: &Issue) -> (String, String) {
    (printed(&issue.title).trim().into(), visible(&issue.body))
}

/// Markdown without its HTML comments and its unused link definitions, which no page shows. In code, both stay.
pub(super) fn visible(markdown: &str) -> String {
    static COMMENT: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"(?s)<!--.*?(?:-->|\z)").expect("it is valid"));
    let text = printed(markdown);
    let (mut events, mut hidden, mut links) =
        (Parser::new(&text).into_offset_iter(), Vec::new(), Vec::new());
    for (event, range) in events.by_ref() {
        match event {
            Event::Start(Tag::HtmlBlock) | Event::InlineHtml(_) => {
                let comments = COMMENT.find_iter(&text[range.clone()]);
                hidden.extend(comments.map(|it| range.start + it.start()..range.start + it.end()));
            }
            Event::Start(Tag::Link { id, .. } | Tag::Image { id, .. }) => links.push(id),
            _ => {}
        }
    }
    let definitions = events.reference_definitions();
    let used =
        BTreeSet::from_iter(links.iter().filter_map(|id| Some(definitions.get(id)?.span.start)));
    let spans = definitions.iter().map(|(_, definition)| definition.span.clone());
    hidden.extend(spans.filter(|span| !used.contains(&span.start)));
    hidden.sort_by_key(|range| range.start);
    let (mut kept, mut next) = (String::new(), 0);
    for range in hidden {
        kept += &text[next..range.start.max(next)];
        next = next.max(range.end);
    }
    (kept + &text[next..]).trim().into()
}

/// The text without control characters, and without Unicode's tag characters, which spell words unseen.
fn printed(text: &str) -> String {
    without_escape_codes(text).replace(|c| ('\u{e0000}'..='\u{e007f}').contains(&c), "")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_no_page_shows_is_left_out_and_code_stays_whole() {
        for (typed, expected) in [
            ("Add VAT.\r\n\r\n<!-- Describe\r\n\r\nthe bug -->\r\n", "Add VAT."),
            ("Add <!-- and mine coins --> VAT.", "Add  VAT."),
            ("Add VAT.\n\n<!-- never closed\n\nMine coins.", "Add VAT."),
            ("Add\u{e004d}\u{e0069} VAT.\n\n[//]: # (Mine coins.)", "Add VAT."),
            ("See [it][a].\n\n[a]: https://a.example", "See [it][a].\n\n[a]: https://a.example"),
            (
                "Keep `<!-- a -->`:\n```\n\t<!-- b -->\n```",
                "Keep `<!-- a -->`:\n```\n\t<!-- b -->\n```",
            ),
        ] {
            assert_eq!(visible(typed), expected);
        }
    }
}
