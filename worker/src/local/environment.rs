//! Which of the worker's variables a command gets, and which values must stay out of its output.

use std::ffi::OsString;

use crate::agents::PRESETS;

/// What every command gets: where things are, and nothing that grants access to them.
const USUAL: [&str; 19] = [
    "PATH",
    "HOME",
    "USER",
    "LOGNAME",
    "SHELL",
    "TMPDIR",
    "TZ",
    "LANG",
    "LC_*",
    "SSL_CERT_FILE",
    "SSL_CERT_DIR",
    "CARGO_HOME",
    "RUSTUP_HOME",
    "RUSTUP_TOOLCHAIN",
    "GOPATH",
    "GOROOT",
    "JAVA_HOME",
    "PYENV_ROOT",
    "VIRTUAL_ENV",
];
const SECRET_WORDS: [&str; 7] = ["KEY", "TOKEN", "SECRET", "PASS", "CREDENTIAL", "AUTH", "HEADER"];
/// Masking a shorter value, such as `1` or `true`, would garble the output.
const SHORTEST_VALUE: usize = 8;
const SHORTEST_SECRET: usize = 4;

pub(super) fn inherited<'a>(passed: impl Iterator<Item = &'a str>) -> Vec<(String, OsString)> {
    let mut patterns: Vec<&str> = passed.collect();
    patterns.extend(USUAL);
    let own = super::git::REPOSITORY_VARIABLES;
    workers().filter(|(name, _)| is_named(&patterns, name) && !own.contains(&&**name)).collect()
}

/// The values of the variables that people have named, and of the presets' keys.
pub(super) fn secrets<'a>(passed: impl Iterator<Item = &'a str>) -> Vec<String> {
    let passed: Vec<&str> = passed.collect();
    let of_presets: Vec<&str> =
        PRESETS.iter().flat_map(|preset| preset.pass_env).copied().collect();
    let mut secrets = Vec::new();
    for (name, value) in workers().filter(|(name, _)| !is_named(&USUAL, name)) {
        let sounds_secret = SECRET_WORDS.iter().any(|word| name.to_uppercase().contains(word));
        if is_named(&passed, &name) || sounds_secret && is_named(&of_presets, &name) {
            let shortest = if sounds_secret { SHORTEST_SECRET } else { SHORTEST_VALUE };
            let value = value.to_string_lossy();
            let lines = value.lines().map(str::trim).filter(|line| line.len() >= shortest);
            secrets.extend(lines.map(String::from));
        }
    }
    secrets
}

pub(super) fn is_set(pattern: &str) -> bool {
    workers().any(|(name, _)| is_named(&[pattern], &name))
}

/// Without its own settings, which say how to reach the cluster.
fn workers() -> impl Iterator<Item = (String, OsString)> {
    let all =
        std::env::vars_os().filter_map(|(name, value)| Some((name.into_string().ok()?, value)));
    all.filter(|(name, _)| !name.starts_with("GATERAFT_"))
}

fn is_named(patterns: &[&str], name: &str) -> bool {
    patterns.iter().any(|p| p.strip_suffix('*').map_or(*p == name, |start| name.starts_with(start)))
}
