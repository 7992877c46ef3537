//! The API's values in the words and colours of the page. Templates call these.

use std::borrow::Borrow;
use std::time::{SystemTime, UNIX_EPOCH};

pub(crate) use gateraft_proto::{duration, short, tone};

pub(crate) fn gate(name: &str) -> &str {
    match name {
        "qa" => "QA",
        "secops" => "SecOps",
        other => other,
    }
}

pub(crate) fn status(status: &str) -> String {
    match (status, status.strip_prefix("awaiting_")) {
        ("todo", _) => "Queued".into(),
        ("awaiting_user", _) => "Ready to merge".into(),
        (_, Some(name)) => format!("In {}", gate(name)),
        _ => words(status),
    }
}

pub(crate) fn step(step: &str) -> String {
    match (step.strip_prefix("run_"), step.strip_prefix("gate_candidate_")) {
        (Some(name), _) => gate(name).into(),
        (_, Some(name)) => format!("{} on a candidate", gate(name)),
        _ => words(step),
    }
}

/// A name such as `test_removed`, in words.
pub(crate) fn words(name: &str) -> String {
    sentence(&name.replace('_', " "))
}

pub(crate) fn sentence(text: &str) -> String {
    let mut letters = text.chars();
    letters.next().into_iter().flat_map(char::to_uppercase).chain(letters).collect()
}

pub(crate) fn age(ms: impl Borrow<u64>) -> String {
    match ms.borrow() / 1000 {
        seconds @ 0..60 => format!("{seconds}s"),
        seconds @ 60..3_600 => format!("{}m", seconds / 60),
        seconds @ 3_600..172_800 => format!("{}h", seconds / 3_600),
        seconds => format!("{}d", seconds / 86_400),
    }
}

pub(crate) fn since(unix_ms: impl Borrow<u64>) -> String {
    let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
    age((now.as_millis() as u64).saturating_sub(*unix_ms.borrow()))
}

pub(crate) fn time(unix_ms: impl Borrow<u64>) -> String {
    gateraft_proto::time(*unix_ms.borrow())
}

pub(crate) fn usd(micros: impl Borrow<u64>) -> String {
    gateraft_proto::money::usd(*micros.borrow())
}
