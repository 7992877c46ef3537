//! What a secret looks like.

use std::ops::Range;
use std::sync::LazyLock;

use regex::bytes::{Captures, Regex, RegexBuilder};

/// Tokens whose issuers give them a form of their own. The group that matches is the secret.
const ISSUED: [(&str, &str); 14] = [
    ("an AWS access key id", r"\b((?:AKIA|ASIA)[A-Z0-9]{16})\b"),
    ("a GitHub token", r"\b(gh[pousr]_[A-Za-z0-9]{36,}|github_pat_\w{22,})"),
    ("a GitLab token", r"\b(glpat-[\w-]{20,})"),
    ("a Slack token", r"\b(xox[abprs]-[0-9]+-[A-Za-z0-9-]{10,})"),
    ("a Slack webhook", r"hooks\.slack\.com/services/(T\w+/B\w+/\w{20,})"),
    ("a Stripe key", r"\b((?:[sr]k_live|whsec)_[A-Za-z0-9]{16,})"),
    ("a Google key", r"\b(AIza[\w-]{35}|GOCSPX-[\w-]{24,})"),
    ("an Anthropic or OpenAI key", r"\b(sk-(?:ant|proj|svcacct)-[\w-]{20,}|sk-[A-Za-z0-9]{40,})"),
    ("a Hugging Face token", r"\b(hf_[A-Za-z0-9]{34,})"),
    ("an npm token", r"\b(npm_[A-Za-z0-9]{36,})"),
    ("a PyPI token", r"\b(pypi-Ag[\w-]{50,})"),
    ("a SendGrid key", r"\b(SG\.[\w-]{22}\.[\w-]{43})"),
    ("a signed JSON web token", r"\b(eyJ[\w-]{10,}\.eyJ[\w-]{10,}\.[\w-]{20,})"),
    // The header alone is no secret: code that parses keys holds it too. A body follows it
    // directly, or after the punctuation that joins strings or continues a comment.
    (
        "a private key",
        concat!(
            r"-----BEGIN [A-Z ]*PRIVATE KEY(?: BLOCK)?-----(?:",
            r"((?:\s|\\[rn])*[A-Za-z0-9+/]{4}(?:[\w+/=:,\s]|\\[rn]|-\w)*)|",
            r#"((?:[\s"'`+.,;#*/\\]|\\[rn])*[A-Za-z0-9+/]{40}(?:[\w\s"'`+.,#*/=\\])*))"#,
        ),
    ),
];

/// Places where a secret would stand. What stands there counts only if it looks random.
const PLACES: [(&str, &str); 3] = [
    (
        "a random value given to a secret's name",
        concat!(
            r"(?i:(?:secret|token|passw(?:or)?d|(?:api|access|account|private)[_-]?key)",
            r"(?:[_-]?(?:key|base|value|prod|live|\d+))*)",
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

/// The longest harmless value that is searched again for a secret inside it. This bounds how often
/// one byte is read.
const REREAD_BYTES: usize = 1024;

struct Pattern {
    kind: &'static str,
    regex: Regex,
    must_look_random: bool,
}

static PATTERNS: LazyLock<Vec<Pattern>> = LazyLock::new(|| {
    let compile = |(kind, source): (&'static str, &str), must_look_random| {
        let regex =
            RegexBuilder::new(source).unicode(false).build().expect("the patterns are valid");
        Pattern { kind, regex, must_look_random }
    };
    let issued = ISSUED.into_iter().map(|pattern| compile(pattern, false));
    issued.chain(PLACES.into_iter().map(|pattern| compile(pattern, true))).collect()
});

pub(super) struct Secret {
    pub kind: &'static str,
    /// Where it is. Its characters are ASCII, so this can index the text.
    pub at: Range<usize>,
}

/// The secrets in the text, in order and without overlaps.
pub(super) fn find(text: &str) -> Vec<Secret> {
    let mut secrets = Vec::new();
    for Pattern { kind, regex, must_look_random } in &*PATTERNS {
        let place = |groups: Captures| Some(groups.iter().skip(1).flatten().next()?.range());
        let mut from = 0;
        while let Some(at) = regex.captures_at(text.as_bytes(), from).and_then(place) {
            let is_secret = !must_look_random || looks_random(&text[at.clone()]);
            // A value that is no secret may hold one, as a connection string does.
            from = if is_secret || at.len() > REREAD_BYTES { at.end } else { at.start };
            secrets.extend(is_secret.then_some(Secret { kind, at }));
        }
    }
    secrets.sort_by_key(|secret| secret.at.start);
    secrets.dedup_by(|later, earlier| {
        let overlaps = later.at.start < earlier.at.end;
        if overlaps {
            earlier.at.end = earlier.at.end.max(later.at.end);
        }
        overlaps
    });
    secrets
}

/// Whether the value looks random. Such text switches between digits, lower case and upper case far
/// more often than names do, and little of it reads as words.
fn looks_random(value: &str) -> bool {
    static WORD: LazyLock<Regex> =
        LazyLock::new(|| Regex::new("[A-Z][a-z]{2,}|[a-z]{3,}").expect("it is valid"));
    let is_code =
        ["${", "$(", "{{", "://", "a-z", "A-Z", "\\"].iter().any(|mark| value.contains(mark));
    let classes: Vec<_> = value
        .bytes()
        .filter(u8::is_ascii_alphanumeric)
        .map(|byte| (byte.is_ascii_digit(), byte.is_ascii_uppercase()))
        .collect();
    let switches = classes.windows(2).filter(|pair| pair[0] != pair[1]).count();
    let in_words: usize = WORD.find_iter(value.as_bytes()).map(|word| word.len()).sum();
    !is_code
        && classes.len() >= 10
        && switches * 10 >= classes.len() * 3
        && in_words * 3 < classes.len() * 2
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Samples are made in pieces, so that this file does not trip a scanner itself.
    fn random(length: usize) -> String {
        "q7Zr2Lx9Kd".chars().cycle().take(length).collect()
    }

    #[test]
    fn each_kind_is_found_once() {
        let samples = [
            format!("id = 'AKIA{}'", random(16).to_uppercase()),
            format!("token: ghp_{}", random(36)),
            format!("glpat-{}", random(20)),
            format!("xoxb-1234-{}", random(24)),
            format!("https://hooks.slack.com/services/T01/B02/{}", random(24)),
            format!("sk_live_{}", random(24)),
            format!("AIza{}", random(35)),
            format!("sk-ant-{}", random(60)),
            format!("hf_{}", random(34)),
            format!("npm_{}", random(36)),
            format!("pypi-Ag{}", random(60)),
            format!("SG.{}.{}", random(22), random(43)),
            format!("eyJ{0}.eyJ{0}.{0}", random(30)),
            format!("-----BEGIN RSA PRIVATE {}-----\r\n{}\r\n-----END", "KEY", random(64)),
            format!("AWS_SECRET_ACCESS_KEY={}", random(40)),
            format!("postgres://app:{}@db/shop", random(16)),
            format!("Authorization: Bearer {}", random(30)),
        ];
        let kinds: Vec<_> =
            samples.iter().flat_map(|sample| find(sample)).map(|s| s.kind).collect();
        assert_eq!(kinds, PATTERNS.iter().map(|pattern| pattern.kind).collect::<Vec<_>>());
    }

    #[test]
    fn the_whole_secret_is_found_however_a_language_writes_it() {
        let (plain, with_symbols, body) =
            (random(16), format!("{0}#(!.{0}", random(6)), random(64));
        for (form, value) in [
            ("const token: string = \"@\";", &plain),
            ("const API_TOKEN: &str = \"@\";", &plain),
            ("var apiKey string = \"@\"", &plain),
            ("os.environ[\"API_KEY\"] = '@'", &plain),
            ("os.getenv(\"JWT_SECRET\", \"@\")", &plain),
            ("User Id=sa;Password=@;", &plain),
            ("secret = \"https://h/x?api_key=@\"", &plain),
            ("<password>@</password>", &plain),
            ("SECRET_KEY_BASE: @\r\n", &plain),
            ("password = \"@\"", &with_symbols),
            ("\"-----BEGIN PRIVATE KEY-----\\n\" +\n  \"@\\n\" +\n  \"-----END", &body),
            ("# -----BEGIN PRIVATE KEY-----\n# @\n# -----END", &body),
        ] {
            let text = form.replace('@', value);
            let found = find(&text);
            assert!(
                found.len() == 1 && text[found[0].at.clone()].contains(value.as_str()),
                "{text}"
            );
        }
    }

    #[test]
    fn ordinary_code_is_left_alone() {
        let value = random(24);
        for line in [
            "token = parse_oauth2_access_token_from_header(request)",
            "const apiKey = loadApiKeyV2FromTheEnvironment();",
            "token = base64UrlEncodeSha256Digest",
            "password: ${DATABASE_PASSWORD_FOR_STAGING}",
            "secret = 'replace-this-with-your-own-secret'",
            "TOKEN = r'[a-zA-Z][a-zA-Z0-9]*'",
            "postgres://postgres:postgres123@localhost/test",
            "if line == \"-----BEGIN PRIVATE KEY-----\" {",
            &format!("checksum = \"{value}\""),
            &format!("\"js-tokens\": \"{value}\", token_id = \"{value}\""),
        ] {
            assert!(find(line).is_empty(), "{line}");
        }
    }
}
