//! The settings of npm, pnpm and both lines of Yarn.

use super::{Mirrors, is_among, mirror_host, text_of, unquoted};
use crate::Account;

/// The settings that name a file or a proxy that is needed for fetching.
const SOURCES: &str =
    "cafile certfile keyfile proxy https-proxy httpProxy httpsProxy httpsCaFilePath";
/// The settings that name somewhere to write, or that only publishing needs.
const LEFT_OUT: &str = "cache prefix tmp logs-dir userconfig globalconfig store-dir cache-dir state-dir \
    global-dir global-bin-dir cache-folder global-folder cacheFolder globalFolder otp key";
const LOGINS: &str = "_authToken _auth _password npmAuthToken npmAuthIdent";
/// The variables that are passed, in lower case.
const VARIABLES: &str = "npm_config_proxy npm_config_https_proxy npm_config_noproxy npm_config_offline \
    npm_config_strict_ssl npm_config_audit npm_config_fund npm_config_update_notifier \
    yarn_http_proxy yarn_https_proxy yarn_enable_network yarn_enable_telemetry";
const REGISTRY_VARIABLES: &str =
    "npm_config_registry yarn_registry yarn_npm_registry_server corepack_npm_registry";

pub(super) fn read(account: &Account, mirrors: &mut Mirrors) {
    for (name, value) in account.texts() {
        let is = |list| is_among(&name.to_lowercase(), list);
        if is(REGISTRY_VARIABLES) || is(VARIABLES) {
            mirrors.note_sources(value);
            mirrors.pass(name, value);
        }
    }
    let npmrc = account.path("NPM_CONFIG_USERCONFIG").or(account.path("npm_config_userconfig"));
    for (copy, file, separator) in [
        (".npmrc", npmrc.or(account.in_home(".npmrc")), '='),
        (".config/pnpm/rc", account.in_config("pnpm/rc"), '='),
        (".yarnrc", account.in_home(".yarnrc"), ' '),
    ] {
        let text = flat_settings(&with_variables(&text_of(file), account), separator, mirrors);
        mirrors.add_file(copy, text);
    }
    let text = with_variables(&text_of(account.in_home(".yarnrc.yml")), account);
    let text = nested_settings(&text, mirrors);
    mirrors.add_file(".yarnrc.yml", text);
}

/// The lines that a command gets of a file with one setting on each. A login's key starts with the
/// address that it is for, unless it is for the default registry.
fn flat_settings(text: &str, separator: char, mirrors: &mut Mirrors) -> String {
    let lines = text.lines().filter(|line| !line.trim_start().starts_with(['#', ';']));
    let settings = lines.filter_map(|line| {
        let (key, value) = line.trim().split_once(separator)?;
        let (scope, name) = unquoted(key).rsplit_once(':').unwrap_or(("", unquoted(key)));
        Some((line, scope, name, value))
    });
    let mut default_host = None;
    for (_, scope, _, value) in settings.clone().filter(|(_, _, name, _)| *name == "registry") {
        mirrors.note_sources(value);
        default_host = if scope.is_empty() { mirror_host(value) } else { default_host };
    }
    let mut kept = String::new();
    for (line, scope, name, value) in settings {
        let is_login = is_among(name, LOGINS);
        let host = if scope.is_empty() { default_host.clone() } else { mirror_host(scope) };
        let is_for_mirror = host.is_some_and(|host| mirrors.hosts.contains(&host));
        if is_left_out(name) || (is_login || scope.starts_with("//")) && !is_for_mirror {
            continue;
        }
        note_value(name, value, mirrors);
        kept.extend([line, "\n"]);
    }
    kept
}

/// The lines that a command gets of a `.yarnrc.yml`. A login is for the registry that stands beside
/// it, or else for the one that heads its block.
fn nested_settings(text: &str, mirrors: &mut Mirrors) -> String {
    let is_setting = |line: &&str| !line.trim().is_empty() && !line.trim_start().starts_with('#');
    let lines: Vec<_> = text.lines().filter(is_setting).collect();
    let depth = |line: &str| line.len() - line.trim_start().len();
    let registry = |line: &str| line.trim().strip_prefix("npmRegistryServer:").map(String::from);
    lines.iter().filter_map(|line| registry(line)).for_each(|it| mirrors.note_sources(&it));
    let mut kept = String::new();
    for (number, line) in lines.iter().enumerate() {
        let (name, value) = line.trim().split_once(':').unwrap_or_default();
        // A block that is written on one line is not taken apart, so it must hold no login.
        if is_left_out(name) || LOGINS.split(' ').any(|login| value.contains(login)) {
            continue;
        }
        if is_among(name, LOGINS) {
            let head = lines[..number].iter().rposition(|other| depth(other) < depth(line));
            let block = lines[head.map_or(0, |head| head + 1)..].iter();
            let block = block.take_while(|other| depth(other) >= depth(line));
            let beside = block.filter(|it| depth(it) == depth(line)).find_map(|it| registry(it));
            let address = beside.or(head.map(|head| lines[head].trim_end_matches(':').into()));
            let host = address.as_deref().and_then(mirror_host);
            if !host.is_some_and(|host| mirrors.hosts.contains(&host)) {
                kept += &format!("{}{name}: null\n", &line[..depth(line)]);
                continue;
            }
        }
        note_value(name, value, mirrors);
        kept.extend([line, "\n"]);
    }
    kept
}

/// Whether no command gets the setting. That takes in a secret for anything but a registry.
fn is_left_out(name: &str) -> bool {
    let lower = name.to_lowercase();
    let is_secret =
        ["token", "secret", "password", "_key", "-key"].iter().any(|it| lower.contains(it));
    is_among(name, LEFT_OUT) || is_secret && !is_among(name, LOGINS)
}

fn note_value(name: &str, value: &str, mirrors: &mut Mirrors) {
    if is_among(name, LOGINS) {
        mirrors.note_login(value);
    } else if is_among(name, SOURCES) {
        mirrors.note_sources(value);
    }
}

/// Fills in each `${NAME}` that the account has, since a command does not get that variable.
fn with_variables(text: &str, account: &Account) -> String {
    let fill = |text: String, (name, value)| text.replace(&format!("${{{name}}}"), value);
    account.texts().fold(text.into(), fill)
}
