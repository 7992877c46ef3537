//! The settings of Cargo.

use std::path::Path;

use toml::{Table, Value};

use super::{Mirrors, is_among, text_of};
use crate::Account;

/// The tables that a command gets. Others name places to write, or may hold any secret.
const TABLES: &str = "source registries registry http net alias build target profile resolver term";
/// The keys that are taken out of those tables. A wrapper such as sccache builds outside the sandbox.
const LEFT_OUT: &str =
    "token secret-key target-dir build-dir rustc-wrapper rustc-workspace-wrapper";
/// The keys that hold an address to fetch from.
const ADDRESSES: &str = "registry index git proxy";
/// The keys whose paths count from the folder above Cargo's own.
const PATHS: &str = "directory local-registry cainfo";

pub(super) fn read(account: &Account, mirrors: &mut Mirrors) {
    let Some(folder) = account.path_or("CARGO_HOME", ".cargo") else { return };
    let table = |name: &str| -> Table {
        let files = [folder.join(name), folder.join(name).with_extension("toml")];
        text_of(files.into_iter().find(|file| file.is_file())).parse().unwrap_or_default()
    };
    let (original, credentials) = (table("config"), table("credentials"));
    let mut settings = original.clone();
    settings.retain(|key, _| is_among(key, TABLES));
    adapt(&mut settings, folder.parent().unwrap_or(&folder), mirrors);
    // A named registry is one that the account fetches from. The default one's token only publishes.
    let registries = settings.get_mut("registries").and_then(Value::as_table_mut);
    for (name, registry) in registries.into_iter().flatten() {
        let token_in = |table: &Table| {
            table.get("registries")?.get(name)?.get("token")?.as_str().map(String::from)
        };
        let variable = format!("CARGO_REGISTRIES_{}_TOKEN", name.to_uppercase().replace('-', "_"));
        let token = account.text(&variable).map(String::from);
        let token = token.or(token_in(&credentials)).or(token_in(&original));
        if let Some((registry, token)) = registry.as_table_mut().zip(token)
            && registry.contains_key("index")
        {
            mirrors.note_login(&token);
            registry.insert("token".into(), token.into());
        }
    }
    mirrors.add_file(".cargo/config.toml", settings.to_string());

    for (name, value) in account.texts() {
        let is_of_registry = name.starts_with("CARGO_REGISTRIES_")
            && (name.ends_with("_INDEX") || name.ends_with("_PROTOCOL"));
        if is_of_registry || name.starts_with("CARGO_HTTP_") || name.starts_with("CARGO_NET_") {
            mirrors.note_sources(value);
            mirrors.pass(name, value);
        }
    }
}

fn adapt(table: &mut Table, base: &Path, mirrors: &mut Mirrors) {
    table.retain(|key, _| !is_among(key, LEFT_OUT));
    for (key, value) in table.iter_mut() {
        match value {
            Value::Table(inner) => adapt(inner, base, mirrors),
            Value::String(path) if is_among(key, PATHS) => {
                *path = base.join(&path).to_string_lossy().into();
                mirrors.note_sources(path);
            }
            Value::String(address) if is_among(key, ADDRESSES) => mirrors.note_sources(address),
            _ => {}
        }
    }
}
