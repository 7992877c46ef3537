//! The settings of pip and uv.

use toml::{Table, Value};

use super::{Mirrors, is_among, text_of};
use crate::Account;

/// The settings that name somewhere to fetch from, or a file that is needed for it.
const SOURCES: &str = "index index-url extra-index-url default-index find-links url cert client-cert \
    proxy constraint python-install-mirror";
/// The other settings that are passed as variables.
const SWITCHES: &str = "no-index trusted-host timeout default-timeout retries offline \
    disable-pip-version-check break-system-packages index-strategy insecure-host http-timeout \
    python-downloads python-preference exclude-newer";
/// The settings that name somewhere to write.
const PLACES: &str = "cache-dir log target prefix root src publish-url";

pub(super) fn read(account: &Account, mirrors: &mut Mirrors) {
    let files = [
        (".pip/pip.conf", account.in_home(".pip/pip.conf")),
        (
            ".config/pip/pip.conf",
            account.path("PIP_CONFIG_FILE").or(account.in_config("pip/pip.conf")),
        ),
    ];
    // The system's own file is read where it is, but it may name a folder elsewhere.
    pip_settings(&text_of(Some("/etc/pip.conf".into())), mirrors);
    for (copy, file) in files {
        let text = pip_settings(&text_of(file), mirrors);
        mirrors.add_file(copy, text);
    }
    let file = account.path("UV_CONFIG_FILE").or(account.in_config("uv/uv.toml"));
    let mut settings: Table = text_of(file).parse().unwrap_or_default();
    settings.retain(|key, _| !is_among(key, PLACES));
    settings.iter().for_each(|(key, value)| note_uv_sources(key, value, mirrors));
    mirrors.add_file(".config/uv/uv.toml", settings.to_string());

    for (name, value) in account.texts() {
        let Some(key) = name.strip_prefix("PIP_").or(name.strip_prefix("UV_")) else { continue };
        let key = key.to_lowercase().replace('_', "-");
        let login = key.strip_prefix("index-").and_then(|rest| rest.rsplit_once('-'));
        match login.map(|(_, part)| part) {
            Some("password") => mirrors.note_login(value),
            Some("username") => {}
            _ if is_among(&key, SOURCES) => mirrors.note_sources(value),
            _ if is_among(&key, SWITCHES) => {}
            _ => continue,
        }
        mirrors.pass(name, value);
    }
}

/// The lines of a `pip.conf` that a command gets. An indented line continues the one before it.
fn pip_settings(text: &str, mirrors: &mut Mirrors) -> String {
    let (mut kept, mut key) = (String::new(), String::new());
    for line in text.lines().filter(|line| !line.trim_start().starts_with(['#', ';'])) {
        let mut value = line;
        if !line.starts_with([' ', '\t']) {
            let (name, rest) = line.split_once(['=', ':']).unwrap_or((line, ""));
            (key, value) = (name.trim().replace('_', "-"), rest);
        }
        if is_among(&key, SOURCES) {
            mirrors.note_sources(value);
        }
        if !is_among(&key, PLACES) {
            kept.extend([line, "\n"]);
        }
    }
    kept
}

fn note_uv_sources(key: &str, value: &Value, mirrors: &mut Mirrors) {
    match value {
        Value::String(source) if is_among(key, SOURCES) => mirrors.note_sources(source),
        Value::Array(values) => values.iter().for_each(|it| note_uv_sources(key, it, mirrors)),
        Value::Table(table) => table.iter().for_each(|(key, it)| note_uv_sources(key, it, mirrors)),
        _ => {}
    }
}
