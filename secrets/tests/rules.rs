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

/// Asserts that `harmless` is masked but not reported, and that its look-alike `real` is reported.
#[track_caller]
fn assert_told_apart(harmless: &str, real: &str) {
    assert!(kinds(harmless).is_empty() && mask(harmless) != harmless, "{harmless}");
    assert_eq!(kinds(real).len(), 1, "{real}");
}

fn named(value: &str) -> String {
    format!("secret = \"{value}\"\n")
}

fn web_token(claims: &str, signature: &str) -> String {
    let [header, claims] =
        [r#"{"alg":"HS256"}"#, claims].map(|it| BASE64_URL_SAFE_NO_PAD.encode(it));
    format!("{header}.{claims}.{signature}")
}

#[test]
fn base64_of_a_description_is_no_secret_but_base64_of_a_password_is() {
    for (description, password) in [
        ("nothing real here", "lamp otter violin march".into()),
        ("shop:42-login-token", format!("shop:{}-token", hex(12))),
        ("my secret value\n", format!("my secret {}", random(8))),
        ("test:password", "test:swordfish1".into()),
        ("the second token", "token x7#Lq!2Z$r9".into()),
    ] {
        let [harmless, real] =
            [description, &password].map(|it| named(&BASE64_STANDARD.encode(it)));
        assert_told_apart(&harmless, &real);
    }
}

#[test]
fn a_value_that_spells_secret_is_none_unless_more_follows() {
    let words = ["t3st", "S3cr3t", "p4$$w0rd"].join("_");
    assert_told_apart(&named(&words), &named(&format!("{words}{}", random(12))));
    assert_told_apart(&pem(&"s3cr3tk3y".repeat(7)), &pem(&format!("s3cr3tk3y{}", random(55))));
}

#[test]
fn a_web_token_that_is_a_sample_or_long_expired_is_no_secret() {
    for (harmless, real) in [
        (r#"{"sub":"1234567890"}"#, r#"{"sub":"12345678901"}"#),
        (r#"{"iss":"https://id.example.com/"}"#, r#"{"iss":"https://example.com.shop.test/"}"#),
        (r#"{"iss":"example.org"}"#, r#"{"iss":"shop","email":"ada@example.org"}"#),
        (r#"{"exp":1735689599}"#, r#"{"exp":1735689600}"#),
        (r#"{"exp": 1500000000.5}"#, r#"{"exp":1500000000000}"#),
        (r#"{"u":7,"exp":1500000000}"#, r#"{"u":7,"exp":0}"#),
        (r#"{"iat":1,"exp":1500000000}"#, r#"{"trial":{"exp":1500000000},"exp":4000000000}"#),
    ] {
        let [harmless, real] = [harmless, real].map(|claims| web_token(claims, &random(43)));
        assert_told_apart(&harmless, &real);
        assert_told_apart(&named(&harmless), &named(&real));
    }
}

#[test]
fn a_web_token_with_no_signature_is_no_secret_unless_it_goes_on() {
    let unsigned = named(&web_token(r#"{"sub":"ada"}"#, ""));
    assert_told_apart(&unsigned, &format!("{unsigned}  + \"{}\"", random(43)));
    // An encrypted token has five parts, of which the second may be empty.
    assert_told_apart(&unsigned, &named(&web_token("", &[16, 40, 22].map(random).join("."))));
}

#[test]
fn a_password_for_an_example_host_is_no_secret() {
    let url = |host| format!("postgres://app:{}@{host}/shop", random(16));
    assert_told_apart(&url("db.example.com:5432"), &url("example.com.shop.test"));
    assert_told_apart(&url("example.org"), &url("myexample.org"));
    assert_told_apart(&url("db.invalid"), &url("localhost"));
    assert_told_apart(&url("db.example"), &format!("https://a:ghp_{}@example.com", random(36)));
}

#[test]
fn a_hash_after_a_name_is_no_secret() {
    let line = |value| format!("htpasswd: \"ada:{value}{}\"", random(53));
    assert_told_apart(&line("$2y$05$"), &line(""));
}

#[test]
fn an_rsa_key_that_ends_within_its_modulus_is_no_secret() {
    for start in ["MIIEpAIBAAKCAQEA", "MIIEvQIBADANBgkqhkiG9w0BAQEFAASC"] {
        let key = |length| pem(&format!("{start}{}", random(length)));
        assert_told_apart(&key(64), &key(1600));
        // A whole Ed25519 key is as short.
        assert_told_apart(&key(32), &pem(&format!("MC4CAQAwBQYDK2VwBCIEI{}", random(43))));
    }
}

#[test]
fn a_declared_example_holds_no_secret_but_a_token_or_key() {
    let (value, token) = (random(24), format!("ghp_{}", random(36)));
    let module = |value: &str| format!("\nRETURN = r\"\"\"\nsample:\n  token: {value}\n\"\"\"\n");
    assert_told_apart(&module(&value), &module(&token));
    assert_told_apart(&module(&value), &module(&pem(&random(64))));

    let yaml = |value: &str| format!("login:\n  example:\n    id: 7\n\n    token: {value}\n");
    let api = |value: &str| format!("openapi: 3.1.0\n{}", yaml(value));
    assert_told_apart(&api(&value), &api(&token));
    assert_told_apart(&api(&value), &yaml(&value));
    assert_told_apart(&api(&value), &format!("{}  token: {value}\n", api("none")));
}

#[test]
fn text_that_keeps_starting_a_secret_is_scanned_in_linear_time() {
    let header = format!("-----BEGIN PRIVATE {}-----", "KEY");
    let (unsigned, url) = (named(&web_token("{}", "")), format!("://a:{}@a.", random(16)));
    let pieces = ["eyJ-", "sk-ant-", "Ask-ant-", "token=", "token1", "://a:", "EAAB", "7"];
    for piece in pieces.into_iter().chain([&*header, &unsigned, &url]) {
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
