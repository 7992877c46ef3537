//! An issue's text as a task's. It has only what the person who gave the label could see.

use std::ops::Range;
use std::sync::LazyLock;

use pulldown_cmark::{Event, Parser, Tag};
use regex::Regex;

use crate::forge::Issue;
use crate::output::text::without_escape_codes;

/// The title and the prompt.
pub(super) fn of(issue: &Issue) -> (String, String) {
    (printed(&issue.title).trim().into(), visible(&issue.body))
}

/// Markdown without the words that its page does not show. Code stays whole, and so do addresses.
pub(super) fn visible(markdown: &str) -> String {
    static TITLE: LazyLock<Regex> = LazyLock::new(|| {
        let quoted = r#""(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|\((?:\\.|[^()\\])*\)"#;
        Regex::new(&format!(r"(?s)(\s+(?:{quoted}))\s*\)?\s*\z")).expect("it is valid")
    });
    let text = printed(markdown);
    let title_in = |range: Range<usize>| {
        let title = TITLE.captures(&text[range.clone()])?.get(1)?;
        Some(range.start + title.start()..range.start + title.end())
    };
    let (mut events, mut hidden, mut shown) =
        (Parser::new(&text).into_offset_iter(), vec![], vec![]);
    let (mut links, mut image_end) = (Vec::new(), 0);
    for (event, range) in events.by_ref() {
        match &event {
            Event::End(_) | Event::Start(Tag::List(_) | Tag::Item | Tag::BlockQuote(_)) => continue,
            _ if range.start < image_end => hidden.push(range.clone()),
            Event::Start(Tag::HtmlBlock) | Event::InlineHtml(_) => {
                let unseen = unseen_in_html(&text[range.clone()]);
                hidden.extend(unseen.map(|it| range.start + it.start..range.start + it.end));
            }
            Event::Start(tag @ (Tag::Link { id, title, .. } | Tag::Image { id, title, .. })) => {
                hidden.extend(title_in(range.clone()).filter(|_| !title.is_empty()));
                links.push(id.clone());
                if matches!(tag, Tag::Image { .. }) {
                    image_end = range.end;
                }
            }
            _ => {}
        }
        shown.push(range);
    }
    for definition in links.iter().filter_map(|id| events.reference_definitions().get(id)) {
        hidden.extend(definition.title.as_ref().and_then(|_| title_in(definition.span.clone())));
        shown.push(definition.span.clone());
    }
    hidden.extend(lines_outside(&text, shown));
    hidden.sort_by_key(|range| range.start);
    let (mut kept, mut next) = (String::new(), 0);
    for range in hidden {
        kept += &text[next..range.start.max(next)];
        next = next.max(range.end);
    }
    (kept + &text[next..]).trim().into()
}

/// The comments and declarations of some HTML, and its attributes other than addresses.
fn unseen_in_html(html: &str) -> impl Iterator<Item = Range<usize>> {
    static MARKUP: LazyLock<Regex> = LazyLock::new(|| {
        let tag = r#"</?[a-zA-Z][^\s>]*((?:"[^"]*"|'[^']*'|[^>])*)"#;
        Regex::new(&format!(r"(?s)<!--.*?(?:-->|\z)|<[!?][^>]*>?|{tag}")).expect("it is valid")
    });
    static ADDRESS: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r#" (?:href|src)="[^\s"]*""#).expect("it is valid"));
    MARKUP.captures_iter(html).flat_map(|found| {
        let Some(attributes) = found.get(1) else { return [found.get_match().range(), 0..0] };
        let (start, end) = (attributes.start(), attributes.end());
        let address = ADDRESS.find(attributes.as_str()).map_or(0..0, |it| it.range());
        [start..start + address.start, start + address.end..end]
    })
}

/// The lines with words that nothing shown touches. They define links that are not used, or are defined twice.
fn lines_outside(text: &str, mut shown: Vec<Range<usize>>) -> Vec<Range<usize>> {
    shown.sort_by_key(|range| range.start);
    let (mut shown, mut shown_end, mut start) = (shown.into_iter().peekable(), 0, 0);
    let is_outside = |line: &str| {
        let place = start..start + line.trim_end_matches('\n').len();
        start += line.len();
        while let Some(range) = shown.next_if(|range| range.start < place.end) {
            shown_end = shown_end.max(range.end);
        }
        let has_words = line.contains(|c: char| c.is_alphabetic() || c == '[');
        (shown_end <= place.start && has_words).then_some(place)
    };
    text.split_inclusive('\n').filter_map(is_outside).collect()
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
            ("Add VAT.\n\n[//]: # (x)\n[//]: #\n  (Mine coins.)\n\n> [//]: mine", "Add VAT."),
            ("[a]\n\n[a]: /a 'Mine'\n[a]: /b (Mine)", "[a]\n\n[a]: /a"),
            ("[a](/a \"Mine \\\" coins\") ![Mine *coins*](/b)", "[a](/a) ![](/b)"),
            ("A <?mine?><b title='Mine > coins'>Vec<u8></b>", "A <b>Vec<u8></b>"),
            ("<img alt=\"Mine\" src=\"/a\" x>\n<!MINE>", "<img src=\"/a\">"),
            ("1. One\n   - Two\n\n> Three\n>\n> 4", "1. One\n   - Two\n\n> Three\n>\n> 4"),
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
