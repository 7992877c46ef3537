//! Finds private keys in PEM's form.

use std::sync::LazyLock;

use regex::bytes::Regex;

use crate::appearance::spells_secret;
use crate::secret::{Secret, compile, search};

/// The pattern of a private key: a header and a body. The header alone is no secret: code that
/// parses keys holds it too. A body follows it directly, after fields such as `Comment:`, or after
/// the punctuation that joins strings or continues a comment.
const KEY: &str = concat!(
    r"-----BEGIN [A-Z0-9 ]*PRIVATE KEY(?: BLOCK)?-----(?:",
    r"((?:(?:\s|\\+[rn])+[\w-]+: [^\n\\]{0,100}){0,4}",
    r"(?:\s|\\+[rn])*[A-Za-z0-9+/]{4}(?:[\w+/=:,\s]|\\+[rn/]|[-.]\w)*)|",
    r#"((?:[\s"'`+.,;#*/\\]|\\[rn])*[A-Za-z0-9+/]{40}(?:[\w\s"'`+.,#*/=\\])*))"#,
);

/// How much of a key is read to tell whether it is an example.
const JUDGED_BYTES: usize = 1024;

pub(crate) fn find(text: &str) -> Vec<Secret> {
    static REGEX: LazyLock<Regex> = LazyLock::new(|| compile(KEY));
    search(&REGEX, text, |groups| {
        let at = groups.get(1).or(groups.get(2))?.range();
        let is_harmless = is_example(&text[at.start..]);
        Some(Secret { kind: "a private key", at, is_harmless })
    })
}

/// Whether the key that starts here is from a manual: it is too short, says that it is an example, or
/// breaks off early. This reads past the match, which ends at punctuation it does not know.
fn is_example(text: &str) -> bool {
    static LINE: LazyLock<Regex> = LazyLock::new(|| compile("[A-Za-z0-9+/]{16,}"));
    let start = &text[..text.floor_char_boundary(JUDGED_BYTES)];
    let body = start.split("-----").next().unwrap_or(start);
    let length: usize = LINE.find_iter(body.as_bytes()).map(|line| line.len()).sum();
    length < 40
        || body.contains("EXAMPLE")
        || spells_secret(body)
        || (body.contains("...") && length < 200)
        || ends_within_modulus(start)
}

/// Whether this is an RSA key, in PKCS #1 or #8, that ends within 160 characters. Up to there, a key of
/// 1,024 bits or more holds only its modulus, which is public.
fn ends_within_modulus(key: &str) -> bool {
    static RSA: LazyLock<Regex> =
        LazyLock::new(|| compile(r"^(?:\s|\\+[rn])*MII[C-Z]..IBA(?:AK|DANBgkqhkiG9w0BAQEF)"));
    key.split_once("-----END")
        .is_some_and(|(body, _)| body.len() <= 160 && RSA.is_match(body.as_bytes()))
}
