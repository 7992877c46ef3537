//! Recognises JSON web tokens that give no access.

use std::sync::LazyLock;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use regex::bytes::Regex;

use crate::secret::{EXAMPLE_HOST, compile};

/// The start of 2025, in seconds since 1970. It is fixed, so that a result does not depend on the clock.
const LONG_AGO: u64 = 1_735_689_600;

/// Whether this is a JSON web token that is from a manual, or that expired long ago.
pub(crate) fn is_sample_or_expired(token: &str) -> bool {
    static SAMPLE: LazyLock<Regex> = LazyLock::new(|| {
        compile(&format!(
            r#""(?:John Doe|joe)"|"sub": ?"1234567890"|"iss": ?"(?:https?:[\\/]+)?{EXAMPLE_HOST}["/\\]"#
        ))
    });
    static EXPIRY: LazyLock<Regex> = LazyLock::new(|| compile(r#""exp": ?(\d*)"#));
    let claims = token.split('.').nth(1).filter(|_| token.starts_with("eyJ"));
    let Some(claims) = claims.and_then(decode) else { return false };
    // A small number is no date: it may be a duration, or mean "never".
    let is_past =
        |seconds: &str| seconds.parse().is_ok_and(|it| (1_000_000_000..LONG_AGO).contains(&it));
    let mut expiries = EXPIRY.captures_iter(&claims).peekable();
    SAMPLE.is_match(&claims)
        || (expiries.peek().is_some()
            && expiries.all(|it| str::from_utf8(&it[1]).is_ok_and(is_past)))
}

/// Whether this is a JSON web token that ends before its signature. `after` is the text that follows,
/// in which a token that is spread over several strings goes on.
pub(crate) fn lacks_signature(token: &str, after: &str) -> bool {
    static GOES_ON: LazyLock<Regex> =
        LazyLock::new(|| compile(r#"^[\s"'`+.,&\\]{0,200}[\w.-]{20}"#));
    let header = token.split('.').next().filter(|header| header.starts_with("eyJ"));
    header.and_then(decode).is_some_and(|header| header.windows(5).any(|it| it == br#""alg""#))
        && token.split('.').skip(2).all(str::is_empty)
        && !GOES_ON.is_match(after.as_bytes())
}

fn decode(part: &str) -> Option<Vec<u8>> {
    BASE64_URL_SAFE_NO_PAD.decode(part).ok()
}
