//! What is reported, what is passed over, and what is masked.

use std::time::{Duration, Instant};

use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD, Engine};
use gateraft_secrets::{mask, scan_change};

const NAMED: &str = "a random value given to a secret's name";

/// Samples are made in pieces, so that this file does not trip a scanner itself.
fn random(length: usize) -> String {
    "q7Zr2Lx9Kd".chars().cycle().take(length).collect()
}

fn hex(length: usize) -> String {
    "7f3a9c0e5b".chars().cycle().take(length).collect()
}

fn uuid() -> String {
    [8, 4, 4, 4, 12].map(hex).join("-")
}

fn pem(body: &str) -> String {
    format!("-----BEGIN RSA PRIVATE {0}-----\r\n{body}\r\n-----END RSA PRIVATE {0}-----", "KEY")
}

fn kinds(text: &str) -> Vec<&'static str> {
    scan_change(b"", text.as_bytes()).into_iter().map(|(_, kind)| kind).collect()
}

#[test]
fn a_secret_is_reported_once_under_its_most_exact_kind() {
    for (text, kind) in [
        (format!("id = 'AKIA{}'", random(16).to_uppercase()), "an AWS access key id"),
        (format!("token: ghp_{}", random(36)), "a GitHub token"),
        (format!("next_token: ghp_{}", random(36)), "a GitHub token"),
        (format!("glpat-{}", random(20)), "a GitLab token"),
        (format!("xoxb-1234-{}", random(24)), "a Slack token"),
        (format!("https://hooks.slack.com/services/T01/B02/{}", random(24)), "a Slack webhook"),
        (format!("sk_{}_0000madeUpForTheDemo0000", "live"), "a Stripe key"),
        (format!("AIza{}", random(35)), "a Google key"),
        (format!("sk-ant-{}", random(60)), "an Anthropic or OpenAI key"),
        (format!("GROQ_API_KEY=gsk_{}", random(52)), "a Groq key"),
        (format!("Bearer sk-or-v1-{}", hex(64)), "an OpenRouter key"),
        (format!("xai-{}", random(80)), "an xAI key"),
        (format!("hf_{}", random(34)), "a Hugging Face token"),
        (format!("npm_{}", random(36)), "an npm token"),
        (format!("pypi-Ag{}", random(60)), "a PyPI token"),
        (format!("SG.{}.{}", random(22), random(43)), "a SendGrid key"),
        (format!("eyJ{0}.eyJ{0}.{0}", random(30)), "a signed JSON web token"),
        (pem(&random(64)), "a private key"),
        (pem(&format!("Comment: ada@example.com\n\n{}", random(64))), "a private key"),
        (BASE64_STANDARD.encode(pem(&random(64))), "a private key"),
        (format!("AWS_SECRET_ACCESS_KEY={}", random(40)), NAMED),
        (format!("client_token = '{}'", random(24)), NAMED),
        (format!("EXCHANGE_TOKEN={}", uuid()), NAMED),
        (format!("\nEXAMPLES = '''\n'''\ntoken: {}", random(24)), NAMED),
        (format!("NEXT_SECRET={}", random(24)), NAMED),
        (format!("postgres://app:{}@db/shop", random(16)), "a password in a URL"),
        (format!("Authorization: Bearer {}", random(30)), "a bearer token"),
    ] {
        assert_eq!(kinds(&text), [kind], "{text}");
    }
}

#[test]
fn the_whole_secret_is_found_however_a_language_writes_it() {
    let (plain, with_symbols, body) = (random(16), format!("{0}#(!.{0}", random(6)), random(64));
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
        assert_eq!(kinds(&text).len(), 1, "{text}");
        let masked = mask(&text);
        assert!(!masked.contains(&value[..6]) && !masked.contains(&value[9..]), "{masked}");
    }
}

#[test]
fn ordinary_code_is_neither_reported_nor_masked() {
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
        "sk-ant-put-your-own-key-here-please",
        "glpat-REPLACE_WITH_YOUR_OWN_TOKEN",
        "npm_configurationForTheDefaultRegistryMirror",
        &format!("task-{}", hex(32)),
        &format!("checksum = \"{value}\""),
        &format!("\"js-tokens\": \"{value}\", token_id = \"{value}\""),
    ] {
        assert!(kinds(line).is_empty() && mask(line) == line, "{line}");
    }
}

#[test]
fn placeholders_checksums_and_bookmarks_are_masked_but_not_reported() {
    let claims = BASE64_URL_SAFE_NO_PAD.encode(r#"{"name":"John Doe"}"#);
    for text in [
        format!("System, Version=4.0.0.0, Culture=neutral, PublicKeyToken={}", hex(16)),
        format!("<assemblyIdentity publicKeyToken=\"{}\"/>", hex(16)),
        format!("\"jsonwebtoken\": \"sha512-{}==\"", random(86)),
        format!("SPEC CHECKSUMS:\n  Alamofire: {0}\n  JSONWebToken: {0}\n", hex(40)),
        format!("password: '$2b$12${}'", random(53)),
        format!("\"NextToken\": \"{}\"", random(40)),
        format!("?page_token={}", random(40)),
        format!("\"ClientToken\": \"{}\"", uuid()),
        format!("arn:aws:secretsmanager:eu-west-1:7:secret:{}", random(16)),
        format!("\"Secret\": \"{}.json\"", hex(16)),
        format!("![](https://ci.test/badge.svg?token={})", random(16)),
        format!("\nEXAMPLES = r'''\n- name: Log in\n  api_token: {}\n'''", uuid()),
        format!("FAKE_API_KEY={}", random(24)),
        format!("token = '{}...'", random(24)),
        format!("token = '{}'", "a1b2c3d4e5f6"),
        format!("access_token=2YotnFZF{}", random(14)),
        format!("AKIA{}EXAMPLE", random(9).to_uppercase()),
        format!("ghp_{}", "x".repeat(36)),
        format!("ghp_{}", "1234567890".repeat(4)),
        format!("eyJ{0}.{claims}.{0}", random(30)),
        pem("MIIE"),
        pem(&format!("{}...", random(64))),
    ] {
        assert!(kinds(&text).is_empty() && mask(&text) != text, "{text}");
    }
}

#[test]
fn text_that_keeps_starting_a_secret_is_scanned_in_linear_time() {
    let header = format!("-----BEGIN PRIVATE {}-----", "KEY");
    for piece in ["eyJ-", "sk-ant-", "Ask-ant-", "token=", "token1", "://a:", "EAAB", "7", &header]
    {
        let (text, start) = (format!("- {}", piece.repeat(500_000 / piece.len())), Instant::now());
        kinds(&text);
        // Reading on to the end from each piece would take minutes.
        assert!(start.elapsed() < Duration::from_secs(10), "{piece}");
    }
}

#[test]
fn a_character_of_several_bytes_survives_wherever_it_cuts_a_secret() {
    let (token, key) = (format!("ghp_{}", random(36)), pem(&random(64)));
    let text = format!("{token} password = '{0}' a://b:{0}@c\n{key}", random(16));
    for at in 0..text.len() {
        let cut = format!("{}é{}", &text[..at], &text[at..]);
        assert!(kinds(&cut).len() >= 3 && mask(&cut).contains('é'), "{cut}");
    }
}
