//! The files that people write. Every error gives the file, the line and the cause.

pub mod backlog;
pub mod config;
pub mod write;

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use gateraft_proto::money::parse_budget;
use gateraft_proto::v1::Budget;
use serde::de::DeserializeOwned;
use toml::de::{DeTable, DeValue};

const FILE_BYTES: u64 = 4 * 1024 * 1024;

/// An error in a file: a key's path, such as `gate.1.check.0.run`, and what is wrong with that key.
type KeyError = (String, String);

fn key_error<T>(path: impl Into<String>, cause: impl Into<String>) -> Result<T, KeyError> {
    Err((path.into(), cause.into()))
}

/// Reads a budget, which is a number of dollars or "unlimited".
fn budget(key: &str, value: Option<toml::Value>) -> Result<Option<Budget>, KeyError> {
    let text = value.map(|value| value.as_str().map_or_else(|| value.to_string(), Into::into));
    text.map(|text| parse_budget(&text).or_else(|cause| key_error(key, cause))).transpose()
}

/// Reads a text file in UTF-8, or in UTF-16 with a byte-order mark, and turns CRLF into LF. `-` is
/// standard input.
pub fn read_text(path: &Path) -> Result<String> {
    let source = if path == Path::new("-") { Path::new("/dev/stdin") } else { path };
    let mut bytes = Vec::new();
    let read =
        File::open(source).and_then(|file| file.take(FILE_BYTES + 1).read_to_end(&mut bytes));
    let size = read.with_context(|| format!("cannot read {}", path.display()))?;
    ensure!(size as u64 <= FILE_BYTES, "{} is over the limit of 4 MiB", path.display());
    let (text, _, malformed) = encoding_rs::UTF_8.decode(&bytes);
    ensure!(!malformed, "{} is not UTF-8; save it as that", path.display());
    Ok(text.replace("\r\n", "\n"))
}

/// The text of a flag such as `--prompt`, or else of the file that its `--prompt-file` names.
pub fn text_or_file(text: Option<String>, file: Option<PathBuf>) -> Result<Option<String>> {
    file.map_or(Ok(text), |file| read_text(&file).map(Some))
}

/// Reads a TOML file. `convert` takes the parsed file, and the folder that its relative paths start
/// from.
fn load<F: DeserializeOwned, T>(
    path: &Path,
    convert: impl FnOnce(F, &Path) -> Result<T, KeyError>,
) -> Result<T> {
    let folder = std::path::absolute(path)?.with_file_name("");
    parse(&read_text(path)?, |file| convert(file, &folder))
        .map_err(|(line, cause)| anyhow!("{}, line {line}: {cause}", path.display()))
}

fn parse<F: DeserializeOwned, T>(
    text: &str,
    convert: impl FnOnce(F) -> Result<T, KeyError>,
) -> Result<T, (usize, String)> {
    let line_at =
        |offset: usize| text.bytes().take(offset).filter(|byte| *byte == b'\n').count() + 1;
    let parsed = toml::from_str(text).map_err(|error| {
        let line = line_at(error.span().unwrap_or_default().start);
        let pasted = pasting_hint(text.lines().nth(line - 1).unwrap_or_default());
        (line, with_hint(error.message()) + pasted)
    })?;
    convert(parsed).map_err(|(path, cause)| {
        let keys: Vec<&str> = path.split('.').filter(|key| key.parse::<usize>().is_err()).collect();
        (line_at(offset_of(text, &path)), format!("{}: {cause}", keys.join(".")))
    })
}

/// Adds a hint to those of the parser's messages that a user may not understand.
fn with_hint(message: &str) -> String {
    let hints = [
        ("expected a duration", ", such as \"10m\""),
        ("expected i32", ": a whole number"),
        ("expected u32", ": a whole number, 0 or more"),
        (
            "map, expected a sequence",
            "; gates, checks and tasks take double brackets, as in [[gate]]",
        ),
        ("expected a sequence", ", such as [\"a\", \"b\"]"),
        (
            "duplicate key",
            "; if it is a gate, a check or a task, each takes double brackets, as in [[gate]]",
        ),
    ];
    let hint = hints.into_iter().find(|(ending, _)| message.ends_with(ending));
    format!("{message}{}", hint.map_or("", |(_, hint)| hint))
}

/// A hint about characters that come from pasting out of a web page, a chat or a word processor.
/// They are hard to see in an editor.
fn pasting_hint(line: &str) -> &'static str {
    let outside_text = line.split(['"', '\'', '#']).next().unwrap_or_default();
    match () {
        () if outside_text.contains('\u{a0}') => "; this line has a no-break space",
        () if outside_text.contains(['“', '„', '‘']) => "; this line has curly quotes",
        () if outside_text.starts_with("```") => "; take the Markdown fence away",
        () => "",
    }
}

/// The byte offset of the key or, if the key is missing, of the table that lacks it.
fn offset_of(text: &str, path: &str) -> usize {
    let root =
        DeValue::Table(DeTable::parse(text).map(toml::Spanned::into_inner).unwrap_or_default());
    let (mut value, mut offset) = (&root, 0);
    for key in path.split('.') {
        let Some(inner) =
            key.parse::<usize>().map_or_else(|_| value.get(key), |index| value.get(index))
        else {
            break;
        };
        (value, offset) = (inner.get_ref(), inner.span().start);
    }
    offset
}
