//! Reads the output of test runners. Each line is offered to each runner's reader in turn.

mod cargo;
mod go;
mod javascript;
mod python;
mod tap;

use std::collections::HashMap;

use crate::run::{MAX_ID_BYTES, MAX_TESTS, Outcome, TestRun};
use crate::text::{cut, hash};

/// The most that is read of a line.
const MAX_LINE_BYTES: usize = 4096;
/// The deepest nesting of suites that shows in an id.
const MAX_SUITES: usize = 32;

/// Reads a command's output as it comes.
#[derive(Default)]
pub struct OutputReader {
    run: TestRun,
    cargo: cargo::Reader,
    go: go::Reader,
    unittest: python::Unittest,
    tap: tap::Reader,
    javascript: javascript::Reader,
}

impl OutputReader {
    /// Takes whole lines, without escape codes.
    pub fn add(&mut self, lines: &str) {
        for line in lines.lines() {
            let line = cut(line, MAX_LINE_BYTES).trim_end();
            let text = line.trim_start();
            if text.is_empty() {
                continue;
            }
            let line = Line { text, indent: line.len() - text.len() };
            let run = &mut self.run;
            let _ = self.tap.read(line, run)
                || self.cargo.read(line, run)
                || self.go.read(line, run)
                || self.unittest.read(line, run)
                || python::read_pytest(line, run)
                || self.javascript.read(line, run);
        }
    }

    pub fn finish(mut self) -> TestRun {
        self.cargo.name_doc_tests(&mut self.run);
        self.go.end_package("", &mut self.run);
        self.tap.finish(&mut self.run);
        if self.run.counts.is_none() {
            // The runner ended before its summary.
            let outcomes: Vec<_> = self.run.tests.values().map(|it| it.outcome).collect();
            outcomes.into_iter().for_each(|it| self.run.count(it, 1));
        }
        self.run
    }
}

#[derive(Clone, Copy)]
struct Line<'a> {
    /// It is trimmed, and not empty.
    text: &'a str,
    indent: usize,
}

/// Adds the counts of a summary such as `2 passed, 1 failed`, and tells whether it had any.
fn count_summary(summary: &str, run: &mut TestRun) -> bool {
    let (mut number, mut found) = (None, false);
    for word in summary.split([' ', ',', ';', '|']) {
        let outcome = match word {
            "passed" | "passing" => Some(Outcome::Passed),
            "failed" | "failing" | "error" | "errors" | "timed" => Some(Outcome::Failed),
            "skipped" | "ignored" | "pending" | "todo" | "xfailed" | "xpassed" | "deselected"
            | "known" => Some(Outcome::Skipped),
            "test" | "tests" => continue,
            _ => None,
        };
        if let (Some(outcome), Some(number)) = (outcome, number) {
            run.count(outcome, number);
            found = true;
        }
        number = word.parse().ok();
    }
    found
}

/// The suites that enclose a line, with the indent of each.
#[derive(Default)]
struct Suites(Vec<(usize, String)>);

impl Suites {
    fn leave(&mut self, indent: usize) {
        self.0.retain(|it| it.0 < indent);
    }

    fn enter(&mut self, indent: usize, name: &str) {
        self.leave(indent);
        if self.0.len() < MAX_SUITES {
            self.0.push((indent, cut(name, MAX_ID_BYTES / 4).to_owned()));
        }
    }

    fn id(&self, indent: usize, name: &str) -> String {
        let outer = self.0.iter().filter(|it| it.0 < indent).map(|it| &*it.1);
        outer.chain([name]).collect::<Vec<_>>().join(" > ")
    }
}

/// Numbers the tests that share a title, as JavaScript allows.
#[derive(Default)]
struct Repeats(HashMap<u64, u32>);

impl Repeats {
    fn number(&mut self, id: String) -> String {
        if self.0.len() >= MAX_TESTS {
            return id;
        }
        let count = self.0.entry(hash(&id)).or_default();
        *count = count.saturating_add(1);
        if *count == 1 { id } else { format!("{id} #{count}") }
    }
}

/// Names a test of node:test. A file without tests is reported as one, by a path that differs
/// from run to run.
fn name_node_test(id: String, outcome: Outcome, repeats: &mut Repeats, run: &mut TestRun) {
    if !id.contains(' ') && crate::paths::language(&id).is_some() {
        let name = crate::paths::name(&id);
        run.name(name, outcome, Some(name));
    } else {
        run.name(&repeats.number(id), outcome, None);
    }
}
