//! Reading what commands print as JSON.

use serde_json::Value;

#[track_caller]
pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("{value} is no string"))
}

#[track_caller]
pub fn items(array: &Value) -> std::slice::Iter<'_, Value> {
    array.as_array().unwrap_or_else(|| panic!("{array} is no array")).iter()
}

/// A task's verdicts, oldest first, as in `["qa approved"]`.
pub fn verdicts(task: &Value) -> Vec<String> {
    let words = |v: &Value| format!("{} {}", text(&v["gate"]), text(&v["verdict"]));
    items(&task["verdicts"]).map(words).collect()
}

/// The findings that name a file, each as in `a.py:3 no-eval`.
pub fn findings(verdict: &Value) -> Vec<String> {
    let placed = items(&verdict["findings"]).filter(|f| f["file"].is_string());
    let words = |f: &Value| {
        let (line, rule) = (f["line"].as_u64().unwrap_or(0), f["rule"].as_str());
        format!("{}:{line} {}", text(&f["file"]), rule.unwrap_or(text(&f["check"])))
    };
    placed.map(words).collect()
}

/// The messages of the task's events of one kind.
pub fn events(task: &Value, kind: &str) -> Vec<String> {
    let of_kind = items(&task["events"]).filter(|event| event["kind"] == kind);
    of_kind.map(|event| text(&event["message"]).into()).collect()
}
