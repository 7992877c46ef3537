//! How the API's values are shown to people, wherever that is.

/// The colour class of a status, an outcome or a kind of event: good, bad, warn, busy or plain.
pub fn tone(word: &str) -> &'static str {
    match word {
        "awaiting_user" | "approved" | "accepted" | "done" | "merged" | "allowed" | "ok" => "good",
        "blocked" | "failed" | "halted" | "problem" => "bad",
        "agent_crashed" | "conflict" | "denied" => "bad",
        "changes_requested" | "superseded" | "warning" => "warn",
        "sent_back" | "rescued" | "suspended" | "question" => "warn",
        "concerns" | "red_base" | "flaky" | "fails_on_base" | "no_verdict" => "warn",
        "passed" | "candidate_passed" => "good",
        "candidate_failed" | "suspected" | "left_line" | "clash" | "landed_late" => "warn",
        "working" | "running" | "publishing" | "merging" | "gating" | "landing" => "busy",
        _ if word.starts_with("awaiting_") => "busy",
        _ => "plain",
    }
}

/// The first ten digits of a commit's id.
pub fn short(commit: &str) -> &str {
    commit.get(..10).unwrap_or(commit)
}

/// A time as text, such as `2026-01-31T09:30:00Z`.
pub fn time(unix_ms: u64) -> String {
    // Later years do not fit the format, and a wrong clock on the leader can name one.
    const END_OF_9999_MS: u64 = 253_402_300_799_000;
    let at = std::time::UNIX_EPOCH + std::time::Duration::from_millis(unix_ms.min(END_OF_9999_MS));
    humantime::format_rfc3339_seconds(at).to_string()
}

/// A length of time in its two largest units, such as `2.1 s` or `3 h 20 min`.
pub fn duration(ms: u64) -> String {
    match ms / 1000 {
        0..60 => format!("{:.1} s", ms as f64 / 1000.0),
        seconds @ 60..3_600 => format!("{} min {} s", seconds / 60, seconds % 60),
        seconds @ 3_600..172_800 => format!("{} h {} min", seconds / 3_600, seconds / 60 % 60),
        seconds => format!("{} d {} h", seconds / 86_400, seconds / 3_600 % 24),
    }
}

/// A part of a whole in percent, rounded. It is 0 if the whole is.
pub fn percent(part: u64, whole: u64) -> u64 {
    (part as f64 * 100.0 / whole.max(1) as f64).round() as u64
}
