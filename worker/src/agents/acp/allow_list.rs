//! What an ACP agent may do without asking a person.

use std::path::{Component, Path};

use agent_client_protocol::v1::schema::ToolCallUpdateFields;
use regex::Regex;
use serde_json::Value;

/// What `*` matches in a pattern: anything that cannot end one shell command and begin another.
const WILDCARD: &str = r"[^;&|<>()$`\n\r]*";

/// Where agents put a path in a tool's input.
const PATH_KEYS: [&str; 8] =
    ["path", "file_path", "filePath", "absolute_path", "dir_path", "cwd", "source", "destination"];

/// Whether an entry allows the call, and the call stays inside the checkout. Each entry is a kind
/// of tool, such as `read`, or a kind and a pattern: `execute(make *)`.
pub(super) fn covers(entries: &[String], call: &ToolCallUpdateFields, checkout: &Path) -> bool {
    let located = call.locations.iter().flatten().map(|location| &*location.path);
    let inputs = call.raw_input.iter().flat_map(|input| PATH_KEYS.map(|key| input[key].as_str()));
    let paths: Vec<&Path> = located.chain(inputs.flatten().map(Path::new)).collect();
    let needs_path = matches!(&*kind(call), "read" | "edit" | "delete" | "move");
    let matches = |entry: &String| {
        let (name, pattern) = match entry.trim().strip_suffix(')').and_then(|e| e.split_once('(')) {
            Some((name, pattern)) => (name, Some(pattern)),
            None => (entry.trim(), None),
        };
        name.eq_ignore_ascii_case(&kind(call)) && pattern.is_none_or(|p| fits(p, &subject(call)))
    };
    !(needs_path && paths.is_empty())
        && paths.iter().all(|path| is_inside(checkout, path))
        && entries.iter().any(matches)
}

/// Whether the path is inside the checkout. The file may not exist yet, so links are resolved in
/// the part of the path that does.
fn is_inside(checkout: &Path, path: &Path) -> bool {
    let whole = checkout.join(path);
    let present = whole.ancestors().find(|part| part.symlink_metadata().is_ok());
    let real = present.and_then(|part| part.canonicalize().ok()).zip(checkout.canonicalize().ok());
    real.is_some_and(|(real, checkout)| real.starts_with(checkout))
        && !path.components().any(|part| part == Component::ParentDir)
        && !path.starts_with("~")
}

/// The call, for a person to read. It starts with an entry that would allow the call, followed by
/// all else that is known of it.
pub(super) fn describe(call: &ToolCallUpdateFields) -> String {
    let subject = subject(call);
    let title = call.title.clone().filter(|title| *title != subject);
    let paths = call.locations.iter().flatten().map(|at| at.path.display().to_string());
    let input = call.raw_input.as_ref().filter(|_| command(call).is_none()).map(Value::to_string);
    let parts = [format!("{}({subject})", kind(call))].into_iter().chain(title).chain(paths);
    parts.chain(input).collect::<Vec<_>>().join(" | ")
}

fn kind(call: &ToolCallUpdateFields) -> String {
    let word = serde_json::to_value(call.kind).unwrap_or_default();
    word.as_str().unwrap_or("other").into()
}

/// What a pattern is matched against: the call's command if the agent gives it, or else its title,
/// which may be only a summary.
fn subject(call: &ToolCallUpdateFields) -> String {
    command(call).or(call.title.clone()).unwrap_or_default()
}

fn command(call: &ToolCallUpdateFields) -> Option<String> {
    let word = |value: &Value| value.as_str().map_or_else(|| value.to_string(), Into::into);
    Some(match call.raw_input.as_ref()?.get("command")? {
        Value::Array(words) => words.iter().map(word).collect::<Vec<_>>().join(" "),
        other => word(other),
    })
}

fn fits(pattern: &str, subject: &str) -> bool {
    let parts: Vec<_> = pattern.split('*').map(regex::escape).collect();
    Regex::new(&format!("^{}$", parts.join(WILDCARD))).is_ok_and(|regex| regex.is_match(subject))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_entry_covers_its_kind_in_the_checkout_and_no_chained_command() {
        let entries = ["Edit", "execute(make *)"].map(Into::into);
        let run = |command| json!({"kind": "execute", "title": "make test", "rawInput": {"command": command}});
        let folder = tempfile::tempdir().unwrap();
        let checkout = folder.path().join("shop");
        std::fs::create_dir(&checkout).unwrap();
        std::os::unix::fs::symlink("..", checkout.join("link")).unwrap();
        let edit =
            |path| json!({"kind": "edit", "locations": [{"path": folder.path().join(path)}]});
        for (call, expected) in [
            (edit("shop/new/a.py"), true),
            (edit("shop/../a.py"), false),
            (edit("shop/link/a.py"), false),
            (edit("shopping"), false),
            (json!({"kind": "edit", "rawInput": {"file_path": "a.py"}}), true),
            (json!({"kind": "edit", "rawInput": {"file_path": folder.path()}}), false),
            (json!({"kind": "edit", "title": "Edit a file"}), false),
            (json!({"kind": "delete"}), false),
            (json!({"title": "make test"}), false),
            (json!({"kind": "execute", "title": "make test"}), true),
            (run(json!(["make", "lint"])), true),
            (run(json!("rm -r src")), false),
            (run(json!("make test; rm -r src")), false),
            (run(json!("make test\nrm -r src")), false),
            (run(json!("make $(rm -r src)")), false),
        ] {
            let fields = serde_json::from_value(call.clone()).unwrap();
            assert_eq!(covers(&entries, &fields, &checkout), expected, "{call}");
        }
    }
}
