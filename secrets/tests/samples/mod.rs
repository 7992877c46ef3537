//! Makes files that each hold one random token, for the recall test and the benchmark.

use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD, Engine};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

/// Where a token stands: a name for the place, and a line with `@@` for the token. No line has a
/// secret's name in it, so only the token's form can give it away.
const PLACES: [(&str, &str); 22] = [
    ("call argument", "client = Client(\"@@\")"),
    ("JSON", "{\"id\":7,\"value\":\"@@\"}"),
    ("YAML", "  - @@"),
    (".env", "SERVICE=@@"),
    ("URL query", "https://shop.test/v1?k=@@&page=2"),
    ("URL user", "https://@@@shop.test/repo.git"),
    ("URL path", "https://shop.test/hook/@@/send"),
    ("header", "X-Auth: @@\r"),
    ("comment", "// Use @@."),
    ("Markdown", "| `@@` | live |"),
    ("shell", "deploy --with @@ --yes"),
    ("shell default", "run \"${SERVICE:-@@}\""),
    ("XML", "<string>@@</string>"),
    ("CSV", "7,ada,@@,true"),
    ("alone", "@@"),
    ("Chinese text", "请使用@@登录"),
    ("after \\n", "\"first\\n@@\\nlast\""),
    ("after \\u0022", "\"\\u0022@@\\u0022\""),
    ("after %20", "q=use%20@@%20now"),
    ("after %3D", "next=%2Fv1%3Fk%3D@@%26page"),
    ("after a colour", "\u{1b}[1;32m@@\u{1b}[0m"),
    ("binary", "\u{7f}ELF\0\u{1}\0@@\0\0"),
];

/// A file with a token on its second line.
pub struct Sample {
    pub provider: &'static str,
    pub place: &'static str,
    pub file: Vec<u8>,
}

impl Sample {
    pub fn is_found(&self) -> bool {
        gateraft_secrets::scan_change(b"", &self.file).iter().any(|(line, _)| *line == 2)
    }
}

/// A new token of each template, in each place.
pub fn samples(seed: u64) -> Vec<Sample> {
    let (mut rng, mut samples) = (StdRng::seed_from_u64(seed), Vec::new());
    for (provider, template) in templates() {
        let mut file = |line: &str| {
            format!("The first line\n{}\n", line.replacen("@@", &fill(template, &mut rng), 1))
        };
        let mut add = |place, file| samples.push(Sample { provider, place, file });
        for (place, line) in PLACES {
            add(place, file(line).into());
        }
        let marked = format!("\u{feff}{}", file("Client(\"@@\")"));
        add("UTF-16", marked.encode_utf16().flat_map(u16::to_le_bytes).collect());
        add("UTF-16 unmarked", file("@@").encode_utf16().flat_map(u16::to_be_bytes).collect());
        add("base64", format!("data:\n  value: {}\n", BASE64_STANDARD.encode(file("@@"))).into());
    }
    samples
}

/// Each provider, with each of its templates.
fn templates() -> impl Iterator<Item = (&'static str, &'static str)> {
    let lines = include_str!("tokens.txt").lines().filter(|line| !line.starts_with('#'));
    lines.flat_map(|line| {
        let (provider, templates) = line.split_once("  ").expect("a line has two columns");
        templates.split_whitespace().map(move |template| (provider, template))
    })
}

/// Fills in a template, as `tokens.txt` describes.
pub fn fill(template: &str, rng: &mut StdRng) -> String {
    const ALL: &str = "+/ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_";
    let Some((start, rest)) = template.split_once('{') else { return template.into() };
    let (part, rest) = rest.split_once('}').expect("the brace is closed");
    let filled = match part.split_at(1) {
        ("g", _) => fill("{h8}-{h4}-4{h3}-a{h3}-{h12}", rng),
        ("j", _) => BASE64_URL_SAFE_NO_PAD.encode(format!(r#"{{"u":"{}"}}"#, fill("{l25}", rng))),
        (name, length) => {
            let belongs = |c: &char| match name {
                "a" => c.is_alphanumeric(),
                "A" => c.is_alphabetic(),
                "l" => c.is_lowercase() || c.is_numeric(),
                "U" => c.is_uppercase() || c.is_numeric(),
                "d" => c.is_numeric(),
                "h" => c.is_ascii_hexdigit() && !c.is_uppercase(),
                "m" => !"-_".contains(*c),
                "u" => !"+/".contains(*c),
                _ => panic!("no alphabet is called {name}"),
            };
            let alphabet: Vec<_> = ALL.chars().filter(belongs).collect();
            let length = length.parse().expect("a length follows the alphabet");
            (0..length).map(|_| alphabet[rng.random_range(0..alphabet.len())]).collect()
        }
    };
    [start, &filled, &fill(rest, rng)].concat()
}
