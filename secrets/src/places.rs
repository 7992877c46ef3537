//! Finds random values in the places where a secret would stand.

use std::cell::LazyCell;
use std::sync::LazyLock;

use regex::bytes::Regex;

use crate::appearance::looks_random;
use crate::harmless::{
    harmless_sections, is_harmless_name, is_harmless_value, precedes_example_host,
};
use crate::secret::{Secret, compile, search};
use crate::web_token::lacks_signature;

/// What to call the secret, and its place. The last group that matches is the value.
const PLACES: [(&str, &str); 3] = [
    (
        "a random value given to a secret's name",
        concat!(
            r"(?<keyword>(?i:(?:secret|token|passw(?:or)?d|(?:api|access|account|private)[_-]?key)",
            r"(?:[_-]?(?:key|base|value|prod|live|\d+)){0,4}))",
            // The end of a quoted name, and then perhaps a type.
            r#"["'\]]*(?::[ \t]*&?(?:'static )?\w{1,12}|[ \t]+string)?[ \t]*(?:"#,
            r#"(?::=|=>|[:=,])[ \t]*[bru]?["'`]([!#-&(-_a-~]{12,})["'`]|"#,
            // A bare value is not one if it is called.
            r"(?::=|[:=>])[ \t]*([\w+/=.~-]{16,})(?:[^\w+/=.~(-]|$))",
        ),
    ),
    ("a password in a URL", r"://[\w.%-]*:([\w.%+!*~=-]{10,})@"),
    ("a bearer token", r"\bBearer ([\w+/=.~-]{20,})"),
];

pub(crate) fn find(text: &str) -> Vec<Secret> {
    static REGEXES: LazyLock<[(&str, Regex); 3]> =
        LazyLock::new(|| PLACES.map(|(kind, pattern)| (kind, compile(pattern))));
    let sections = LazyCell::new(|| harmless_sections(text));
    let is_in_section = |at: usize| {
        let next = sections.partition_point(|section| section.end <= at);
        sections.get(next).is_some_and(|section| section.contains(&at))
    };
    let find_in = |(kind, regex): &(&'static str, Regex)| {
        search(regex, text, |groups| {
            let at = groups.iter().flatten().last()?.range();
            let (value, after) = (&text[at.clone()], &text[at.end..]);
            (!is_code(value) && looks_random(value)).then(|| {
                let is_harmless = is_harmless_value(value)
                    || lacks_signature(value, after)
                    || precedes_example_host(after)
                    || is_in_section(at.start)
                    || groups.name("keyword").is_some_and(|keyword| {
                        let before = &text.as_bytes()[..keyword.start()];
                        is_harmless_name(before, keyword.as_bytes(), value)
                    });
                Secret { kind, at, is_harmless }
            })
        })
    };
    REGEXES.iter().flat_map(find_in).collect()
}

/// Whether the value is a template, an address or a regular expression.
fn is_code(value: &str) -> bool {
    ["${", "$(", "{{", "://", "a-z", "A-Z", "\\"].iter().any(|mark| value.contains(mark))
}
