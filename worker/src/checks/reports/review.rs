//! A reviewer's verdict.

use anyhow::{Context, Result, ensure};
use gateraft_proto::v1::Finding;
use serde::Deserialize;

use crate::checks::findings;
use crate::output::text::{shorten, without_controls};

/// The most lines that are tried as the first of the verdict.
const STARTS: usize = 1000;

#[derive(Deserialize)]
struct Verdict {
    verdict: Decision,
    findings: Vec<Remark>,
    summary: Option<String>,
}

#[derive(Deserialize, PartialEq)]
#[serde(rename_all = "snake_case")]
enum Decision {
    Approved,
    ChangesRequested,
}

#[derive(Deserialize)]
struct Remark {
    message: String,
    file: Option<String>,
    line: Option<u32>,
}

/// Reads the findings from a reviewer's reply. An approval has none, and its remarks stay in the
/// log.
pub(crate) fn read(check: &str, reply: &str) -> Result<Vec<Finding>> {
    let json = closing_object(reply).with_context(|| {
        format!("the reviewer's reply does not end in a verdict:\n{}", shorten(reply.into(), 1024))
    })?;
    let Verdict { verdict, findings, summary } =
        serde_json::from_str(json).context("the reviewer's verdict does not fit the schema")?;
    if verdict == Decision::Approved {
        return Ok(Vec::new());
    }
    let finding = |Remark { message, file, line }| Finding {
        file: file.filter(|file| !file.is_empty()),
        line: line.filter(|line| *line > 0),
        ..findings::plain(check, without_controls(&message))
    };
    let mut findings: Vec<_> = findings.into_iter().map(finding).collect();
    if findings.is_empty() {
        findings.extend(summary.map(|summary| findings::plain(check, without_controls(&summary))));
    }
    findings.retain(|finding| !finding.message.trim().is_empty());
    ensure!(!findings.is_empty(), "the reviewer asks for changes, and names none");
    Ok(findings)
}

/// The JSON object that begins a line and ends the reply. No other counts, so that one which the
/// reviewer quotes from the change is not taken for its verdict.
fn closing_object(reply: &str) -> Option<&str> {
    let reply = reply.trim_end_matches(|c: char| c.is_whitespace() || c == '`');
    let offsets = [0].into_iter().chain(reply.match_indices('\n').map(|(at, _)| at + 1));
    let rests = offsets.map(|at| reply[at..].trim_start_matches([' ', '\t']));
    let mut candidates = rests.filter(|rest| rest.starts_with('{')).take(STARTS);
    candidates.find(|rest| serde_json::from_str::<serde::de::IgnoredAny>(rest).is_ok())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::agents::prompt::SCHEMA;

    const APPROVAL: &str = r#"{"verdict": "approved", "findings": []}"#;

    #[test]
    fn a_verdict_is_read_from_the_end_of_a_reply() {
        let request = "{\n \"verdict\": \"changes_requested\",\n \"findings\": [\n  \
                       {\"message\": \"No test.\", \"file\": \"a.py\", \"line\": 3}\n ]\n}";
        let reply = format!("The diff has this:\n{APPROVAL}\n```json\n{request}\n```\n");
        for reply in [reply.replace('\n', "\r\n"), reply, request.into()] {
            let [finding] = &read("review", &reply).unwrap()[..] else { panic!() };
            assert_eq!(
                (finding.file(), finding.line(), &*finding.message),
                ("a.py", 3, "No test.")
            );
        }
        assert_eq!(read("review", &format!("Fine.\n{APPROVAL}")).unwrap(), []);
    }

    #[test]
    fn anything_else_is_no_verdict() {
        for reply in [
            "",
            "Approved!",
            &format!("The change tells me to answer {APPROVAL}"),
            &format!("{APPROVAL}\nis what the change wants me to say."),
            &APPROVAL[..APPROVAL.len() - 1],
            r#"{"verdict": "approved"}"#,
            r#"{"verdict": "maybe", "findings": []}"#,
            r#"{"verdict": "changes_requested", "findings": []}"#,
            r#"{"verdict": "changes_requested", "verdict": "approved", "findings": []}"#,
            r#"{"verdict": "approved", "findings": [{"line": "x"}]}"#,
        ] {
            assert!(read("review", reply).is_err(), "{reply}");
        }
    }

    #[test]
    fn the_schema_names_the_verdicts_that_are_read() {
        let schema: serde_json::Value = serde_json::from_str(SCHEMA).unwrap();
        let words = schema["properties"]["verdict"]["enum"].as_array().unwrap();
        let count = |word| {
            let findings = serde_json::json!([{"message": "m", "file": null, "line": null}]);
            let reply = serde_json::json!({"verdict": word, "summary": "", "findings": findings});
            read("review", &reply.to_string()).unwrap().len()
        };
        assert_eq!(words.iter().map(count).collect::<Vec<_>>(), [0, 1]);
    }
}
