//! Writing to standard output and standard error. Titles, findings and logs come from users and
//! agents, so their control characters are escaped.

use std::io::{self, Write};
use std::time::Duration;

use clap::builder::styling::{AnsiColor, Style};
pub use gateraft_proto::time;
use tabwriter::TabWriter;

/// The form in which a command prints its result.
#[derive(Clone, Copy, PartialEq)]
pub enum Format {
    Text,
    Json,
}

impl Format {
    /// Prints a command's one-line answer.
    pub fn print(self, text: &str, value: serde_json::Value) -> io::Result<()> {
        match self {
            Self::Text => line(text),
            Self::Json => json(&value),
        }
    }
}

/// Whether this is a control character, or one that changes the direction of text.
fn affects_terminal(c: char) -> bool {
    c.is_control() || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

fn replace_controls(text: &str, keep: &[char], shown: impl Fn(char) -> String) -> String {
    let mut safe = String::with_capacity(text.len());
    for c in text.chars() {
        if affects_terminal(c) && !keep.contains(&c) {
            safe.push_str(&shown(c))
        } else {
            safe.push(c)
        }
    }
    safe
}

fn escape(text: &str, keep: &[char]) -> String {
    replace_controls(text, keep, |c| c.escape_default().collect())
}

pub fn one_line(text: &str) -> String {
    escape(text, &[])
}

pub fn print(text: &str) -> io::Result<()> {
    let mut stdout = io::stdout().lock();
    stdout.write_all(escape(text, &['\n', '\t']).as_bytes())?;
    stdout.flush()
}

pub fn line(text: &str) -> io::Result<()> {
    print(&format!("{text}\n"))
}

/// A line on standard error.
pub fn warn(text: &str) {
    writeln!(io::stderr(), "{}", escape(text, &['\n', '\t'])).ok();
}

pub fn error(text: &str) {
    let (red, text) = (AnsiColor::Red.on_default().bold(), escape(text, &['\n', '\t']));
    writeln!(anstream::stderr(), "{red}error:{red:#} {text}").ok();
}

pub fn json(value: &serde_json::Value) -> io::Result<()> {
    print_json(&format!("{value:#}"))
}

pub fn json_line(value: &serde_json::Value) -> io::Result<()> {
    print_json(&value.to_string())
}

/// Prints JSON, with the control characters escaped that serde_json leaves as they are. They occur
/// only inside strings, where an escape means the same.
fn print_json(text: &str) -> io::Result<()> {
    writeln!(
        io::stdout(),
        "{}",
        replace_controls(text, &['\n'], |c| format!("\\u{:04x}", c as u32))
    )
}

/// Prints rows in aligned columns. A first row in capitals is a header. Colour goes only to a
/// terminal, and not if `NO_COLOR` is set.
pub fn table<const N: usize>(rows: impl IntoIterator<Item = [String; N]>) -> io::Result<()> {
    let mut table = TabWriter::new(anstream::stdout()).ansi(true);
    let mut status_column = None;
    for (number, row) in rows.into_iter().enumerate() {
        let is_header = number == 0 && !row.concat().contains(char::is_lowercase);
        if is_header {
            status_column = row.iter().position(|name| name == "STATUS" || name == "RESULT");
        }
        let cells = row.iter().enumerate().map(|(column, cell)| {
            let style = match column {
                _ if is_header => Style::new().bold(),
                _ if status_column == Some(column) || row[0] == "Status" => style_of(cell),
                _ => Style::new(),
            };
            format!("{style}{}{style:#}", one_line(cell))
        });
        writeln!(table, "{}", cells.collect::<Vec<_>>().join("\t").trim_end())?;
    }
    table.flush()
}

/// Prints a [`table`] whose first row is the header.
pub fn table_with_header<const N: usize>(
    header: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
) -> io::Result<()> {
    table([header.map(Into::into)].into_iter().chain(rows))
}

/// Prints the items as a JSON array or as a table.
pub fn print_list<T, const N: usize>(
    items: Vec<T>,
    format: Format,
    to_json: impl Fn(T) -> serde_json::Value,
    header: [&str; N],
    to_row: impl Fn(T) -> [String; N],
) -> io::Result<()> {
    match format {
        Format::Json => json(&items.into_iter().map(to_json).collect()),
        Format::Text => table_with_header(header, items.into_iter().map(to_row)),
    }
}

fn style_of(status: &str) -> Style {
    match gateraft_proto::tone(status) {
        "good" => AnsiColor::Green.on_default(),
        "bad" => AnsiColor::Red.on_default(),
        "warn" => AnsiColor::Yellow.on_default(),
        "busy" => AnsiColor::Cyan.on_default(),
        _ => Style::new(),
    }
}

pub fn indent(text: &str, by: usize) -> String {
    text.lines().map(|line| format!("{:by$}{line}\n", "")).collect()
}

/// An event on one line, with who acted.
pub fn event_line(message: &str, by: &Option<String>) -> String {
    let first = message.lines().next().unwrap_or_default().trim_end_matches(':');
    by.as_ref().map_or(first.into(), |by| format!("{first}  [{by}]"))
}

pub fn age(ms: u64) -> String {
    humantime::format_duration(Duration::from_secs(ms / 1000)).to_string()
}
