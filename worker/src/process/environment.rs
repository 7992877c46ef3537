//! Which of the worker's variables a command gets, and which values must stay out of its output.

use std::ffi::OsString;
use std::path::PathBuf;

use percent_encoding::percent_decode_str;

/// What every command gets: where things are, and nothing that grants access to them.
const USUAL: [&str; 17] = [
    "PATH",
    "HOME",
    "USER",
    "LOGNAME",
    "SHELL",
    "TMPDIR",
    "TZ",
    "LANG",
    "LC_*",
    "CARGO_HOME",
    "RUSTUP_HOME",
    "RUSTUP_TOOLCHAIN",
    "GOPATH",
    "GOROOT",
    "JAVA_HOME",
    "PYENV_ROOT",
    "VIRTUAL_ENV",
];
/// The proxy settings, which every command gets too. Tools differ in the letter case that they
/// read.
const PROXIES: [&str; 10] = [
    "HTTP_PROXY",
    "HTTPS_PROXY",
    "ALL_PROXY",
    "FTP_PROXY",
    "NO_PROXY",
    "http_proxy",
    "https_proxy",
    "all_proxy",
    "ftp_proxy",
    "no_proxy",
];
/// The paths of the certificate authorities to trust, under each tool's name for them.
const AUTHORITIES: [&str; 19] = [
    "SSL_CERT_FILE",
    "SSL_CERT_DIR",
    "AWS_CA_BUNDLE",
    "BUNDLE_SSL_CA_CERT",
    "CARGO_HTTP_CAINFO",
    "CLOUDSDK_CORE_CUSTOM_CA_CERTS_FILE",
    "CODEX_CA_CERTIFICATE",
    "CURL_CA_BUNDLE",
    "DENO_CERT",
    "GIT_SSL_CAINFO",
    "GIT_SSL_CAPATH",
    "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH",
    "HTTPLIB2_CA_CERTS",
    "NIX_SSL_CERT_FILE",
    "NODE_EXTRA_CA_CERTS",
    "NPM_CONFIG_CAFILE",
    "npm_config_cafile",
    "PIP_CERT",
    "REQUESTS_CA_BUNDLE",
];
/// The variables that make a tool use the proxies and authorities above, or the system's
/// authorities.
const NETWORK_SWITCHES: [&str; 4] =
    ["NODE_USE_ENV_PROXY", "NODE_USE_SYSTEM_CA", "UV_NATIVE_TLS", "UV_SYSTEM_CERTS"];
/// The variables that would point git at another repository, if the worker was started from a git
/// hook.
pub(crate) const GIT_REPOSITORY_VARIABLES: [&str; 7] = [
    "GIT_DIR",
    "GIT_WORK_TREE",
    "GIT_COMMON_DIR",
    "GIT_INDEX_FILE",
    "GIT_OBJECT_DIRECTORY",
    "GIT_ALTERNATE_OBJECT_DIRECTORIES",
    "GIT_NAMESPACE",
];
const SECRET_WORDS: [&str; 7] = ["KEY", "TOKEN", "SECRET", "PASS", "CREDENTIAL", "AUTH", "HEADER"];
/// The shortest value that is masked. Masking one such as `1` or `true` would garble the output.
const SHORTEST_VALUE: usize = 8;
/// The same, for a variable whose name sounds secret.
const SHORTEST_SECRET: usize = 4;

/// The worker's variables that every command gets, and those that match a `passed` pattern.
pub(crate) fn inherited<'a>(passed: impl Iterator<Item = &'a str>) -> Vec<(String, OsString)> {
    let mut patterns: Vec<&str> = passed.collect();
    patterns.extend(for_every_command());
    of_worker()
        .filter(|(name, _)| {
            is_named(&patterns, name) && !GIT_REPOSITORY_VARIABLES.contains(&&**name)
        })
        .collect()
}

/// The values to mask in output: those of the `passed` variables, the presets' keys, and the
/// password in any address that a command may get.
pub(crate) fn secrets<'a>(
    passed: impl Iterator<Item = &'a str>,
    of_presets: &[&str],
) -> Vec<String> {
    let passed: Vec<&str> = passed.collect();
    let (common, mut secrets) = (for_every_command(), Vec::new());
    for (name, value) in of_worker() {
        let value = value.to_string_lossy();
        let [is_common, is_passed, is_of_preset] =
            [&common[..], &passed, of_presets].map(|patterns| is_named(patterns, &name));
        // A proxy's address may lack its scheme.
        if is_named(&PROXIES, &name) || (is_passed || is_of_preset) && value.contains("://") {
            secrets.extend(password_forms(&value));
        }
        let sounds_secret = SECRET_WORDS.iter().any(|word| name.to_uppercase().contains(word));
        if !is_common && (is_passed || sounds_secret && is_of_preset) {
            let shortest = if sounds_secret { SHORTEST_SECRET } else { SHORTEST_VALUE };
            let lines = value.lines().map(str::trim).filter(|line| line.len() >= shortest);
            secrets.extend(lines.filter(|line| !is_switch(line)).map(String::from));
        }
    }
    secrets
}

/// The ways in which a tool may print the password of an address. A user with no password may be a
/// token.
pub(crate) fn password_forms(address: &str) -> Vec<String> {
    let rest = address.split_once("://").map_or(address, |(_, rest)| rest);
    let Some((login, _)) = rest.rsplit_once('@') else { return Vec::new() };
    let (user, password) = login.split_once(':').unwrap_or((login, ""));
    let secret = match password.len() {
        0 if user.len() >= SHORTEST_VALUE => user,
        0 => return Vec::new(),
        // Alone, it would also match ordinary text.
        1..SHORTEST_SECRET => login,
        _ => password,
    };
    vec![secret.into(), percent_decode_str(secret).decode_utf8_lossy().into()]
}

/// Whether the value is only true or false. A name such as `CLAUDE_CODE_SKIP_BEDROCK_AUTH` sounds
/// secret, but its value is a common word.
fn is_switch(value: &str) -> bool {
    ["true", "false"].iter().any(|word| value.eq_ignore_ascii_case(word))
}

fn for_every_command() -> Vec<&'static str> {
    [&USUAL[..], &PROXIES, &AUTHORITIES, &NETWORK_SWITCHES].concat()
}

/// The files and folders of certificate authorities that the worker's variables name.
pub(crate) fn authority_files() -> impl Iterator<Item = PathBuf> {
    let paths = AUTHORITIES.into_iter().filter_map(std::env::var_os).map(PathBuf::from);
    paths.filter(|path| path.is_absolute())
}

/// Whether the variable tells the loader or the C library of any program where to find code or data.
pub(crate) fn loads_code(name: &str) -> bool {
    is_named(&["LD_*", "GCONV_PATH", "GLIBC_TUNABLES", "LOCPATH", "NLSPATH"], name)
}

pub(crate) fn is_set(pattern: &str) -> bool {
    of_worker().any(|(name, _)| is_named(&[pattern], &name))
}

/// The worker's variables, without its own `GATERAFT_` settings, which say how to reach the
/// cluster.
pub(crate) fn of_worker() -> impl Iterator<Item = (String, OsString)> {
    let all =
        std::env::vars_os().filter_map(|(name, value)| Some((name.into_string().ok()?, value)));
    all.filter(|(name, _)| !name.starts_with("GATERAFT_"))
}

pub(crate) fn is_named(patterns: &[&str], name: &str) -> bool {
    patterns.iter().any(|p| p.strip_suffix('*').map_or(*p == name, |start| name.starts_with(start)))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::secrets::KnownSecrets;

    #[test]
    fn the_password_of_an_address_is_hidden_however_it_is_written() {
        for (address, printed, expected) in [
            ("http://ada:sesame@proxy:3128", "ada:sesame@proxy", "ada:[secret]@proxy"),
            ("ada:sesame@proxy:3128", "tried sesame", "tried [secret]"),
            ("socks5://ada:p%40ss%2F1@proxy", "p%40ss%2F1 p@ss/1", "[secret] [secret]"),
            ("http://ada:p@ss/1@proxy", "ada:p@ss/1@proxy", "ada:[secret]@proxy"),
            ("http://ada:pw@proxy", "pwd ada:pw@proxy", "pwd [secret]@proxy"),
            ("http://long-token:@proxy", "long-token:@proxy", "[secret]:@proxy"),
            ("http://ada@proxy", "ada@proxy", "ada@proxy"),
            ("http://proxy:3128", "proxy:3128", "proxy:3128"),
        ] {
            assert_eq!(
                KnownSecrets::new(password_forms(address)).hide(printed),
                expected,
                "{address}"
            );
        }
    }
}
