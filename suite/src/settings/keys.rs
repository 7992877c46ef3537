//! The settings of test runners, read as keys and values so that their layout does not matter.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use serde_json::Value;

use super::commands::is_harmless_option;
use crate::file::File;
use crate::paths;
use crate::text::{cut, is_in, starts_with_any, surplus};

/// Keys that bear neither on which tests run nor on their outcome.
const HARMLESS: &str = "markers minversion log_cli log_cli_level log_level log_format junit_family \
    console_output_style cache_dir pythonpath asyncio_mode asyncio_default_fixture_loop_scope \
    xfail_strict strict timeout testTimeout slow verbose reporter reporters coverageReporters \
    coverageDirectory color colors $schema";
/// Keys for which a further entry only makes more tests run.
const GROWING: &str = "testpaths python_files python_classes python_functions members testMatch \
    roots include spec files extension extensions";
const MAX_DEPTH: usize = 6;

/// The words of each key's value.
type Settings = BTreeMap<String, Vec<String>>;

/// A key, with the words of its value before and after.
#[derive(Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Edit {
    pub key: String,
    pub values: [Vec<String>; 2],
    /// Whether it may make the tests check less.
    pub matters: bool,
}

impl Edit {
    /// The key without its sections, which differ from file to file.
    pub fn name(&self) -> &str {
        self.key.rsplit('.').next().unwrap_or_default()
    }
}

/// The keys that the change alters . `added` are the stems of its new files.
pub fn altered(file: &File, added: &HashSet<&str>) -> BTreeSet<Edit> {
    let [Some(before), Some(after)] = file.texts().map(|it| read(&file.path, it)) else {
        return BTreeSet::new();
    };
    if !file.is_readable() {
        return BTreeSet::from([Edit { matters: true, ..Edit::default() }]);
    }
    let is_new_package =
        file.before.is_none() && is_in(paths::name(&file.path), "Cargo.toml package.json");
    let keys = before.keys().chain(after.keys()).filter(|key| {
        let target = key.strip_prefix("test.").and_then(|it| it.split('.').next());
        !is_new_package && !target.is_some_and(|it| added.contains(it))
    });
    let matters = |key: &&String| {
        let name = key.rsplit('.').next().unwrap_or(key);
        let [old, new] = [&before, &after].map(|it| it.get(*key).map_or(&[][..], |it| it));
        let (lost, gained) = (surplus(old, new), surplus(new, old));
        let number = |it: &[String]| it.first().and_then(|it| it.parse::<f64>().ok());
        match name {
            _ if is_in(name, HARMLESS)
                && gained.iter().all(|it| *it != "false" || !name.contains("strict")) =>
            {
                false
            }
            _ if is_in(name, GROWING) => {
                !lost.is_empty() && (!new.is_empty() || name == "members")
                    || old.is_empty() && name != "members"
            }
            "addopts" => {
                lost.iter().any(|it| starts_with_any(it, "--doctest --cov-fail -W error"))
                    || gained.iter().any(|it| !is_harmless_option(it))
            }
            "filterwarnings" => lost.iter().any(|it| *it == "error"),
            "fail_under" | "lines" | "branches" | "functions" | "statements" => {
                number(new) < number(old)
            }
            "test" | "doctest" | "harness" | "autotests" | "required-features" | "exclude"
            | "norecursedirs" => !gained.is_empty() && new != ["true"],
            _ => !lost.is_empty() || !gained.is_empty(),
        }
    };
    let words = |settings: &Settings, key: &String| settings.get(key).cloned().unwrap_or_default();
    keys.filter(|key| before.get(*key) != after.get(*key))
        .map(|key| Edit {
            key: key.clone(),
            matters: matters(&key),
            values: [&before, &after].map(|it| words(it, key)),
        })
        .collect()
}

/// Reads the runners' settings from a file. `None` if no runner takes settings from this file.
fn read(path: &str, text: &str) -> Option<Settings> {
    let name = paths::name(path);
    let toml = || {
        text.parse::<toml::Table>()
            .ok()
            .and_then(|it| serde_json::to_value(it).ok())
            .unwrap_or_default()
    };
    let json = || serde_json::from_str::<Value>(text).ok();
    let under = |value: Value, starts: &str| {
        let mut settings = flattened(&value);
        settings.retain(|key, _| starts_with_any(key, starts));
        settings.into_iter().map(|(key, value)| (key.replace(".ini_options", ""), value)).collect()
    };
    let is_runner_config =
        starts_with_any(
            name,
            "jest.config. vitest.config. vitest.workspace. ava.config. \
            .mocharc .nycrc .c8rc .taprc karma.conf.",
        ) || is_in(name, "mocha.opts .rspec phpunit.xml phpunit.xml.dist node.config.json");
    Some(match name {
        "pyproject.toml" => {
            under(toml(), "tool.pytest. tool.coverage.report.fail_under tool.coverage.run.omit")
        }
        "pytest.toml" | ".pytest.toml" | "nextest.toml" => flattened(&toml()),
        "pytest.ini" | ".pytest.ini" | "setup.cfg" | "tox.ini" | ".coveragerc" | ".npmrc" => {
            ini(text)
        }
        "package.json" => {
            under(json().unwrap_or_default(), "jest. mocha. ava. vitest. tap. nyc. c8.")
        }
        "Cargo.toml" => cargo(&toml()),
        "config.toml" | "config" if paths::name(paths::folder(path)) == ".cargo" => {
            let mut settings = flattened(&toml());
            settings.retain(|key, _| {
                key.ends_with(".runner")
                    || key.ends_with("wrapper")
                    || starts_with_any(key, "alias.test env.RUST_TEST build.rustdoc")
            });
            settings
        }
        _ if is_runner_config => json().map_or_else(|| script(text), |it| flattened(&it)),
        _ if name.starts_with("vite.config.") => {
            text.split_once("test:").map_or(Settings::new(), |it| script(it.1))
        }
        _ => return None,
    })
}

fn flattened(value: &Value) -> Settings {
    let mut settings = Settings::new();
    let mut open = vec![(String::new(), value, 0)];
    while let Some((key, value, depth)) = open.pop() {
        match value {
            Value::Object(table) if depth < MAX_DEPTH => {
                let inner = |name: &str| {
                    format!("{key}.{}", cut(name, 80)).trim_start_matches('.').to_owned()
                };
                open.extend(table.iter().map(|(name, it)| (inner(name), it, depth + 1)));
            }
            Value::Array(items) if depth < MAX_DEPTH => {
                open.extend(items.iter().map(|it| (key.clone(), it, depth + 1)))
            }
            Value::String(text) => {
                settings.entry(key).or_default().extend(text.split_whitespace().map(str::to_owned))
            }
            Value::Null => {}
            _ => settings.entry(key).or_default().push(value.to_string()),
        }
    }
    settings
}

fn ini(text: &str) -> Settings {
    let (mut settings, mut section, mut key) = (Settings::new(), "", "");
    for line in text.lines().filter(|it| !starts_with_any(it.trim_start(), "# ;")) {
        let mut value = line;
        if let Some(name) = line.strip_prefix('[') {
            section = cut(name.trim_end().trim_end_matches(']'), 80);
            continue;
        } else if let Some((name, rest)) =
            line.split_once('=').filter(|_| !line.starts_with([' ', '\t']))
        {
            (key, value) = (cut(name.trim(), 80), rest);
        }
        let is_watched = is_in(section, "pytest tool:pytest")
            || is_in(key, "fail_under script-shell ignore-scripts node-options if-present")
            || (section == "testenv" && key == "commands");
        if is_watched && !value.trim().is_empty() {
            let name = if section.is_empty() { key.to_owned() } else { format!("{section}.{key}") };
            settings.entry(name).or_default().extend(value.split_whitespace().map(str::to_owned));
        }
    }
    settings
}

fn cargo(manifest: &Value) -> Settings {
    let mut settings = flattened(manifest);
    settings.retain(|key, _| {
        is_in(
            key,
            "package.autotests workspace.members workspace.default-members \
            workspace.exclude lib.test lib.doctest lib.harness",
        ) || (key.starts_with("profile.")
            && (key.ends_with(".debug-assertions") || key.ends_with(".overflow-checks"))
            && !key.contains("release"))
    });
    for kind in ["test", "bin"] {
        for target in manifest[kind].as_array().into_iter().flatten() {
            let name = cut(target["name"].as_str().unwrap_or_default(), 80);
            let keys =
                if kind == "test" { "test harness required-features" } else { "test harness" };
            let own = flattened(target).into_iter().filter(|it| is_in(&it.0, keys));
            settings.extend(own.map(|(key, value)| (format!("{kind}.{name}.{key}"), value)));
        }
    }
    settings
}

/// The settings in JavaScript or YAML: the words after each `key:`.
fn script(text: &str) -> Settings {
    let (mut settings, mut key) = (Settings::new(), "options");
    let is_code = |it: &&str| !starts_with_any(it, "// /* * # import");
    for line in text.lines().map(str::trim).filter(is_code) {
        for word in line.split(|it: char| it.is_whitespace() || ",;{}[]()".contains(it)) {
            let (name, value) = word.split_once(':').map_or((None, word), |it| (Some(it.0), it.1));
            key = name.map_or(key, |it| cut(it.trim_matches(['"', '\'']), 80));
            let value = value.trim_matches(['"', '\'', '`']);
            if !value.is_empty()
                && !is_in(
                    value,
                    "module.exports = export default defineConfig const config - use strict",
                )
            {
                settings.entry(key.to_owned()).or_default().push(value.to_owned());
            }
        }
    }
    settings
}
