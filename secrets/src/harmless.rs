//! Recognises random values that stand where a secret would, and are none.

use std::ops::Range;
use std::sync::LazyLock;

use base64::prelude::{BASE64_STANDARD_NO_PAD, Engine};
use regex::bytes::Regex;

use crate::appearance::{counts_up, is_description, is_placeholder, spells_secret};
use crate::secret::{EXAMPLE_HOST, compile};
use crate::web_token::is_sample_or_expired;

/// Words that make a "token" a bookmark, a request's id or a version, as in `NextToken`.
const NOT_CREDENTIALS: &str = "next page pagination paging continuation continue cursor marker \
    start starting skip delta sync resume forward backward previous prev sequence idempotency \
    idempotence request creation change update lock status cancel cancellation correlation dedup \
    csrf xsrf forgery";

/// How the sample credentials of OAuth's RFCs begin (5849, 6749, 6750 and 7591). Manuals and tests
/// copy them.
const RFC_SAMPLES: &str = "2YotnFZF tGzv3JOk mF_9.B5f 7Fjfp0ZB 8xLOxBtZ cf136dc3 kkk9d7dh j49sk3j2 \
    dh893hda kd94hf93 nnch734d pfkkdhi9 hh5s93j4 hdhd0244 ad180jjd";

/// How much of the text before a name is read.
const CONTEXT_BYTES: usize = 96;

/// Whether the value is a checksum, a password's hash, the name of a file or a type, or an example, whatever it is called.
pub(crate) fn is_harmless_value(value: &str) -> bool {
    static HASH: LazyLock<Regex> = LazyLock::new(|| {
        compile(concat!(
            r"^(?:(?i:sha-?(?:1|224|256|384|512)|md5|h1|blake\w+)[-:=$]",
            // A line of an `htpasswd` file has the user's name first.
            r"|(?:[\w.-]+:)?\$(?:[1567y]|2[abxy]?|[PH]|apr1|argon2\w+|scrypt|pbkdf2[\w-]*)\$",
            r"|(?:pbkdf2|bcrypt|argon2|scrypt)\w*[$:]|\{S?SHA\d*\})",
        ))
    });
    static NAME: LazyLock<Regex> = LazyLock::new(|| {
        compile(r"(?:\.(?:json|ya?ml|txt|pem|key|js|css|html|png|svg)|PrivateKey)$")
    });
    HASH.is_match(value.as_bytes())
        || NAME.is_match(value.as_bytes())
        || is_placeholder(value)
        || counts_up(value)
        || spells_secret(value)
        || encodes_description(value)
        || is_sample_or_expired(value)
        || value.contains("...")
        || RFC_SAMPLES.split_whitespace().any(|start| value.starts_with(start))
}

/// Whether the value is a description in base64, which a test uses where a secret must be base64.
fn encodes_description(value: &str) -> bool {
    let decoded = BASE64_STANDARD_NO_PAD.decode(value.trim_end_matches('='));
    decoded.is_ok_and(|bytes| str::from_utf8(&bytes).is_ok_and(is_description))
}

/// Whether the text after a password goes on with a host that exists only in examples.
pub(crate) fn precedes_example_host(after: &str) -> bool {
    static HOST: LazyLock<Regex> =
        LazyLock::new(|| compile(&format!(r"^@{EXAMPLE_HOST}(?:[^\w.@-]|$)")));
    after.starts_with('@') && HOST.is_match(after.as_bytes())
}

/// Whether the name says that its value is no secret. `keyword` is the end of the name, such as
/// `token`, and `before` is all the text before that.
pub(crate) fn is_harmless_name(before: &[u8], keyword: &[u8], value: &str) -> bool {
    static CONTEXT: LazyLock<Regex> = LazyLock::new(|| {
        // A made-up value, a .NET assembly's public key, a secret's name in AWS, or a README's badge.
        compile(
            r"(?:(?i:(?:fake|dummy|example)\w*|public[_-]?key[_-]?)|\barn:[\w:-]*:|\.svg\?[\w=&;-]*)$",
        )
    });
    static LAST_WORD: LazyLock<Regex> = LazyLock::new(|| compile("([A-Z]?[a-z]+|[A-Z]+)[_-]?$"));
    static UUID: LazyLock<Regex> =
        LazyLock::new(|| compile("^[[:xdigit:]]{8}(?:-[[:xdigit:]]{4}){3}-[[:xdigit:]]{12}$"));
    let before = &before[before.len().saturating_sub(CONTEXT_BYTES)..];
    let word = LAST_WORD.captures(before).map(|it| it[1].to_ascii_lowercase()).unwrap_or_default();
    let is_no_credential = NOT_CREDENTIALS.split_whitespace().any(|it| it.as_bytes() == word)
        // In AWS's APIs this is a request's id. In Vault's it is a credential, of another form.
        || (word == b"client" && UUID.is_match(value.as_bytes()));
    CONTEXT.is_match(before) || (keyword.eq_ignore_ascii_case(b"token") && is_no_credential)
}

/// The parts of the text, in order, whose heading says that they hold no secrets: the checksums in
/// CocoaPods' lock file, and the examples that an Ansible module or an OpenAPI document declares.
pub(crate) fn harmless_sections(text: &str) -> Vec<Range<usize>> {
    static SECTION: LazyLock<Regex> = LazyLock::new(|| {
        compile(concat!(
            r"SPEC CHECKSUMS:(?:\r?\n  \S+: [[:xdigit:]]{40})+",
            r#"|\n(?:EXAMPLES|RETURN) = r?(?s:'''.*?'''|""".*?""")"#,
        ))
    });
    static OPEN_API: LazyLock<Regex> =
        LazyLock::new(|| compile(r#"(?m)^(?:openapi|swagger): ["']?\d"#));
    match OPEN_API.is_match(text.as_bytes()) {
        true => yaml_examples(text),
        false => SECTION.find_iter(text.as_bytes()).map(|section| section.range()).collect(),
    }
}

/// Each key `example` or `examples` of a YAML text, with the lines that are indented under it.
fn yaml_examples(text: &str) -> Vec<Range<usize>> {
    let (mut sections, mut open_depth, mut end) = (Vec::<Range<usize>>::new(), None, 0);
    for line in text.split_inclusive('\n') {
        let content = line.trim_start();
        let depth = line.len() - content.len();
        end += line.len();
        if let (Some(open), Some(section)) = (open_depth, sections.last_mut())
            && (depth > open || content.is_empty())
        {
            section.end = end;
        } else if content.starts_with("example:") || content.starts_with("examples:") {
            open_depth = Some(depth);
            sections.push(end - line.len()..end);
        } else {
            open_depth = None;
        }
    }
    sections
}
