//! Replays the traces in `fixtures/`, and compares what each command does with what the trace says.
//! `fixtures/README.md` explains their lines.
//!
//! Commands go in as the log's bytes, and outcomes come out under their stored names. So a trace
//! depends on the stored format and the rules, and not on Rust names or on wording that is only shown.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use gateraft_statemachine::{Entry, State};
use serde_json::{Value, json};
use xxhash_rust::xxh3::xxh3_64;

/// The traces that a release wrote. They are never rewritten.
const RELEASED: [&str; 2] = ["format-1.trace", "format-1-limits.trace"];
/// The Raft term of every entry.
const TERM: u64 = 7;
/// What starts a line that the replay writes.
const INDENT: &str = "    ";

#[test]
fn every_command_does_what_its_trace_says() {
    for path in traces() {
        let recorded = fs::read_to_string(&path).unwrap();
        let replayed = Replay::of(&recorded).text;
        let is_released = RELEASED.iter().any(|name| path.ends_with(name));
        if !is_released && std::env::var_os("UPDATE_TRACES").is_some() {
            fs::write(&path, replayed).unwrap();
        } else if let Some(difference) = first_difference(&recorded, &replayed) {
            let advice = match is_released {
                true => "A release wrote this trace, so the change belongs in a new format.",
                false => "If the change is meant, run this test with UPDATE_TRACES=1.",
            };
            panic!("{}:{difference}\n{advice}", path.display());
        }
    }
}

#[test]
fn the_trace_of_format_1_ends_in_the_snapshot_that_the_release_wrote() {
    let snapshot = fs::read(fixtures().join("format-1.snapshot")).unwrap();
    let replayed = Replay::of(&fs::read_to_string(fixtures().join("format-1.trace")).unwrap());

    assert!(replayed.state.encode() == snapshot, "the bytes differ");
    assert!(replayed.state == State::decode(&snapshot).unwrap(), "the states differ");
}

#[test]
fn every_kind_of_command_is_in_a_trace() {
    let texts: Vec<String> = traces().iter().map(|it| fs::read_to_string(it).unwrap()).collect();
    let entries = texts.iter().flat_map(|text| text.lines()).filter_map(|it| it.strip_prefix("> "));
    let commands: Vec<Value> = entries.flat_map(commands_of).collect();
    for pointer in [
        "",
        "/Client/request",
        "/Client/request/Order",
        "/RecordGateVerdict/verdict/decision",
        "/RecordMerge/result",
        "/RecordPullRequest/sighting/pull_request/state",
        "/RecordFailure/failure",
        "/Suspend/cause",
        "/Rescue/cause",
    ] {
        let values = commands.iter().filter_map(|command| command.pointer(pointer));
        let traced: BTreeSet<&str> = values.filter_map(variant_name).collect();
        for variant in variants_at(pointer) {
            assert!(traced.contains(&*variant), "no trace has a command with {pointer}/{variant}");
        }
    }
}

/// A state machine that is fed a trace's input lines, and writes the whole trace.
#[derive(Default)]
struct Replay {
    state: State,
    /// The format that entries are stamped with.
    format: u16,
    /// The time of the next entry, in milliseconds since 1970.
    clock: u64,
    text: String,
    /// Each task's status and gate state after the last line.
    tasks: BTreeMap<String, String>,
}

impl Replay {
    fn of(trace: &str) -> Self {
        let mut replay = Self::default();
        for line in trace.lines().filter(|line| !line.starts_with(INDENT)) {
            replay.take(line);
        }
        replay
    }

    fn take(&mut self, line: &str) {
        self.text += &format!("{line}\n");
        let known_events = self.state.journal().end().number;
        match line.split_once(' ').unwrap_or((line, "")) {
            ("" | "#", _) => {}
            ("format", number) => self.format = number.parse().unwrap(),
            ("clock", time) => self.clock = time.parse().unwrap(),
            ("reopen", "") => self.state = State::decode(&self.state.encode()).unwrap(),
            (">", commands) => {
                self.apply(commands).iter().for_each(|line| self.write(line));
                self.write_changes(known_events);
            }
            ("for", rest) => {
                let (range, commands) = rest.split_once(" > ").unwrap();
                let (first, last) = range.split_once(" to ").unwrap();
                let numbers = first.parse::<u64>().unwrap()..=last.parse().unwrap();
                let mut lines = Vec::new();
                for number in numbers {
                    lines = self.apply(&commands.replace("$n", &number.to_string()));
                }
                lines.iter().for_each(|line| self.write(line));
                self.tasks = self.task_summaries();
                self.write_digest();
            }
            ("restore", incarnation) => {
                let now = serde_json::from_value(self.clock.into()).unwrap();
                self.state.restore(serde_json::from_str(incarnation).unwrap(), now);
                self.write_changes(known_events);
            }
            _ => panic!("a trace cannot have this line: {line}"),
        }
    }

    /// Applies one entry. Returns the lines that give its hash and its outcomes.
    fn apply(&mut self, commands: &str) -> Vec<String> {
        let bytes = entry_bytes(self.format, self.clock, commands_of(commands));
        let entry = Entry::decode(&bytes).unwrap_or_else(|error| panic!("{commands}: {error}"));
        self.clock += 1000;
        let hash = format!("entry {:016x}", xxh3_64(&entry.encode()));
        let outcomes = self.state.apply(TERM, entry).into_iter().map(|outcome| match outcome {
            Ok(reply) => format!("answer {}", json!(reply)),
            Err(rejection) => format!("refusal {}", json!(rejection)),
        });
        [hash].into_iter().chain(outcomes).collect()
    }

    /// Writes the new events, each task whose status or gate state has changed, and the digest.
    fn write_changes(&mut self, known_events: u64) {
        let events = self.state.journal().after(known_events).map(|it| json!(it)["what"].take());
        for event in events.collect::<Vec<Value>>() {
            self.write(&match event.get("Task") {
                Some(it) => format!("event {} {}", it["key"]["task"].as_str().unwrap(), it["kind"]),
                None => format!("event {event}"),
            });
        }
        let (before, tasks) = (std::mem::take(&mut self.tasks), self.task_summaries());
        for key in before.keys().filter(|key| !tasks.contains_key(*key)) {
            self.write(&format!("task {key} is gone"));
        }
        for (key, summary) in tasks.iter().filter(|(key, now)| before.get(*key) != Some(now)) {
            self.write(&format!("task {key} is {summary}"));
        }
        self.tasks = tasks;
        self.write_digest();
    }

    fn task_summaries(&self) -> BTreeMap<String, String> {
        let summaries = self.state.all_tasks().map(|task| {
            let gate = self.state.gate_state(&task.key).map(|row| json!(row));
            let gate = gate.map(|row| format!(", gate {} {}", row["gate"], row["step"]));
            (task.key.to_string(), format!("{}{}", task.status(), gate.unwrap_or_default()))
        });
        summaries.collect()
    }

    fn write_digest(&mut self) {
        self.state.check_invariants().unwrap();
        self.write(&format!("state {:016x}", xxh3_64(&self.state.encode())));
    }

    fn write(&mut self, line: &str) {
        self.text += &format!("{INDENT}{line}\n");
    }
}

fn fixtures() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures")
}

/// The released traces, whether or not they are there, and all others in the folder.
fn traces() -> BTreeSet<PathBuf> {
    let files = fs::read_dir(fixtures()).unwrap().map(|file| file.unwrap().path());
    let found = files.filter(|path| path.extension().is_some_and(|it| it == "trace"));
    found.chain(RELEASED.map(|name| fixtures().join(name))).collect()
}

/// The commands of one entry, which a trace gives as a list if there are several.
fn commands_of(text: &str) -> Vec<Value> {
    match serde_json::from_str(text).unwrap_or_else(|error| panic!("{text}: {error}")) {
        Value::Array(commands) => commands,
        command => vec![command],
    }
}

fn entry_bytes(format: u16, time: u64, commands: Vec<Value>) -> Vec<u8> {
    [format.to_be_bytes().to_vec(), rmp_serde::to_vec(&(time, commands)).unwrap()].concat()
}

fn variant_name(value: &Value) -> Option<&str> {
    value.as_str().or_else(|| value.as_object()?.keys().next().map(String::as_str))
}

/// The variants of the enum at a JSON pointer into a command. serde lists them when it meets another.
fn variants_at(pointer: &str) -> Vec<String> {
    let fields = pointer.rsplit('/').filter(|field| !field.is_empty());
    let command = fields.fold(json!("?"), |inner, field| json!({ field: inner }));
    let error = Entry::decode(&entry_bytes(1, 0, vec![command])).unwrap_err().to_string();
    let (_, list) = error.split_once("unknown variant `?`, expected").expect(&error);
    list.split('`').skip(1).step_by(2).map(String::from).collect()
}

/// The first line that differs, with its number and the input line that it belongs to.
fn first_difference(recorded: &str, replayed: &str) -> Option<String> {
    let [recorded, replayed] =
        [recorded, replayed].map(|text| Vec::from_iter(text.lines().chain(["(the end)"])));
    let index = recorded.iter().zip(&replayed).position(|(a, b)| a != b)?;
    let input = recorded[..index].iter().rfind(|line| !line.starts_with(INDENT)).unwrap_or(&"");
    let (was, is) = (recorded[index].trim(), replayed[index].trim());
    Some(format!("{}: after\n{input}\nthe trace has: {was}\nthe code gives: {is}", index + 1))
}
